"""Optimizers and learning-rate schedules. Traced fields of the config may be JAX tracers."""

import jax
import optax

from warpsweep.config import OptimizerConfig


def make_schedule(config: OptimizerConfig, steps_per_epoch: int, epochs: int) -> optax.Schedule:
    match config.schedule:
        case "constant":
            return lambda step: config.lr
        case "step":
            every = config.step_epochs
            return lambda step: config.lr * config.step_factor ** (step // steps_per_epoch // every)
        case "inverse_time":
            return lambda step: config.lr / (1 + config.time_decay * step)
        case "cosine":
            return optax.cosine_decay_schedule(config.lr, steps_per_epoch * epochs)


def make_optimizer(
    config: OptimizerConfig, schedule: optax.Schedule
) -> optax.GradientTransformation:
    match config.kind:
        case "sgd":
            return optax.chain(
                optax.add_decayed_weights(config.weight_decay, mask=_kernels),
                optax.sgd(schedule, config.momentum, config.nesterov),
            )
        case "adamw":
            return optax.adamw(
                schedule,
                b1=config.momentum,
                weight_decay=config.weight_decay,
                mask=_kernels,
                nesterov=config.nesterov,
            )


def _kernels(params: optax.Params) -> optax.Params:
    """Weight decay spares the biases."""
    return jax.tree.map(lambda array: array.ndim > 1, params)
