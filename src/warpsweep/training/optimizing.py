"""A config's optimizer, with the warm-up, schedule and clipping that go around any of them."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from warpsweep.config import Config, OptimizerConfig
from warpsweep.errors import InputError
from warpsweep.models.build import Kernels, map_kernels


class Optimizer(NamedTuple):
    """The transformation is made anew at each step's learning rate, as `inject_hyperparams` does.

    So a user's function gets a number, whether or not it could take a schedule.
    """

    config: OptimizerConfig
    steps: int
    epochs: int
    hidden_axes: Any  # Like the parameters: the axis of a hidden kernel's outputs, or else None.

    @classmethod
    def of(cls, config: Config, steps_per_epoch: int, params: Any, kernels: Kernels) -> Self:
        axes = map_kernels(
            lambda _, axis, is_last: None if is_last else axis, {"params": params}, kernels
        )
        epochs = config.train.epochs
        return cls(config.optimizer, steps_per_epoch * epochs, epochs, axes["params"])

    def init(self, params: Any) -> Any:
        with self.config.blamed():
            return self._transformation(1.0).init(params)

    def step(self, step: ArrayLike, grads: Any, state: Any, params: Any) -> tuple[Any, Any, Any]:
        """The new parameters and state, and the learning rate that it took."""
        if self.config.clip_norm is not None:
            grads, _ = optax.clip_by_global_norm(self.config.clip_norm).update(grads, None)
        factor = self.factor(step)
        with self.config.blamed():
            updates, state = self._transformation(factor).update(grads, state, params)
            return optax.apply_updates(params, updates), state, self.config.lr * factor

    def factor(self, step: ArrayLike) -> Any:
        """As in Optax's warm-up schedules, the rate rises from 0 and only then starts its decay."""
        config, progress = self.config, jnp.divide(step, self.steps)
        with config.schedule.blamed():
            schedule = config.schedule.bind(
                "progress",
                step=step,
                steps=self.steps,
                epochs=self.epochs,
                step_epochs=config.step_epochs,
                step_factor=config.step_factor,
                time_decay=config.time_decay,
            )
            factor = schedule(jnp.maximum(progress - config.warmup, 0) / (1 - config.warmup))
        config.schedule.expect(factor, (), "one number")
        rise = progress / jnp.maximum(config.warmup, 1e-12)
        return jnp.where(progress < config.warmup, rise, 1) * factor

    def _transformation(self, factor: ArrayLike) -> optax.GradientTransformation:
        make = self.config.bind(
            "learning_rate", schedule_factor=factor, hidden_axes=self.hidden_axes
        )
        made = make(self.config.lr * factor)
        if not isinstance(made, optax.GradientTransformation):
            raise InputError(
                f"{self.config.mention} must return an optax.GradientTransformation, "
                f"not {type(made).__name__}"
            )
        return made
