"""Optimizers and learning-rate schedules. Traced fields of the config may be JAX tracers."""

import math
from functools import partial
from typing import Any

import jax
import optax

from warpsweep.config import OptimizerConfig

# As in airbench. On a CPU at small batches, the usual five would be a tenth of the whole step.
_NEWTON_SCHULZ_STEPS = 3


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
        case "linear":
            return lambda step: config.lr * (1 - step / (steps_per_epoch * epochs))


def make_optimizer(
    config: OptimizerConfig, schedule: optax.Schedule, is_built_in: bool, num_classes: int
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
        case "muon":
            return optax.contrib.muon(
                schedule,
                ns_steps=_NEWTON_SCHULZ_STEPS,
                beta=config.momentum,
                weight_decay=config.weight_decay,
                nesterov=config.nesterov,
                adam_learning_rate=lambda step: schedule(step) / config.lr * config.adam_lr,
                muon_weight_dimension_numbers=partial(
                    jax.tree.map_with_path, partial(_as_matrix, is_built_in, num_classes)
                ),
            )


def _as_matrix(
    is_built_in: bool, num_classes: int, path: tuple[Any, ...], array: jax.Array
) -> optax.contrib.MuonDimensionNumbers | None:
    """How Muon is to flatten a kernel. None leaves a bias or the output layer to Adam."""
    if array.ndim < 2:
        return None
    axes = list(range(array.ndim))
    if is_built_in:
        is_output, outputs = path[0].key == "output", axes.pop(0)
    else:
        is_dense = math.prod(array.shape[:-2]) == 1  # Or a 1x1 convolution.
        is_output, outputs = is_dense and array.shape[-1] == num_classes, axes.pop()
    return None if is_output else optax.contrib.MuonDimensionNumbers(axes, outputs)


def _kernels(params: optax.Params) -> optax.Params:
    """Weight decay spares the biases."""
    return jax.tree.map(lambda array: array.ndim > 1, params)
