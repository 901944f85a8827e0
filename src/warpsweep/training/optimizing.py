"""A config's optimizer, with the warm-up, schedule and clipping that go around any of them."""

import math
from inspect import Parameter
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from warpsweep.config import Config, OptimizerConfig
from warpsweep.errors import InputError
from warpsweep.models.build import leaves_by_name, name_of


def refuse_shadowed_keys(config: OptimizerConfig) -> None:
    for name in config.parameters().keys() & {"warmup", "clip_norm"}:
        if getattr(config, name):
            raise InputError(
                f"optimizer.{name} is applied around every optimizer, so it would not reach the "
                f"parameter of that name in {config.reference}. Rename the parameter"
            )


def scored_params(state: Any, params: Any) -> Any:
    """A schedule-free optimizer takes its gradients at other weights than those that it yields."""
    free = [one for one in _parts(state, "z") if isinstance(one, optax.contrib.ScheduleFreeState)]
    return optax.contrib.schedule_free_eval_params(free[0], params) if free else params


def _parts(state: Any, field: str) -> list[Any]:
    nodes = jax.tree.leaves(state, lambda node: hasattr(node, field))
    return [node for node in nodes if hasattr(node, field)]


def _hidden_axes(params: Any, num_classes: int) -> Any:
    """A dense layer with an output for each class is the last, unless `output` beside it is too."""
    as_wide = {
        name
        for name, array in leaves_by_name(params).items()
        if array.shape[-1:] == (num_classes,) and math.prod(array.shape[:-2]) == 1  # Or 1x1.
    }

    def axis(path: Any, array: Any) -> int | None:
        name = name_of(path)
        sibling = "/".join([*name.split("/")[:-2], "output", "kernel"])
        is_last = name in as_wide and (name == sibling or sibling not in as_wide)
        return None if array.ndim < 2 or is_last else array.ndim - 1

    return jax.tree.map_with_path(axis, params)


class Optimizer(NamedTuple):
    """The transformation is made anew at each step's learning rate, as `inject_hyperparams` does.

    So a user's function gets a number, whether or not it could take a schedule.
    """

    config: OptimizerConfig
    steps: int
    epochs: int
    hidden_axes: Any  # Like the parameters: the axis of a hidden kernel's outputs, or else None.

    @classmethod
    def of(cls, config: Config, steps_per_epoch: int, params: Any, num_classes: int) -> Self:
        epochs, axes = config.train.epochs, _hidden_axes(params, num_classes)
        return cls(config.optimizer, steps_per_epoch * epochs, epochs, axes)

    def init(self, params: Any) -> Any:
        with self.config.blamed():
            return self._transformation(1.0).init(params)

    def step(self, step: ArrayLike, grads: Any, state: Any, params: Any) -> tuple[Any, Any, Any]:
        """The new parameters and state, and the learning rate that it took."""
        if self.config.clip_norm is not None:
            grads, _ = optax.clip_by_global_norm(self.config.clip_norm).update(grads, None)
        factor = self.factor(step)
        with self.config.blamed():
            transformation = self._transformation(factor)
            if _parts(state, "hyperparams"):  # `inject_hyperparams` would keep its first rate.
                state = jax.tree.map(
                    lambda own, fresh: (
                        own._replace(hyperparams=fresh.hyperparams)
                        if hasattr(own, "hyperparams")
                        else own
                    ),
                    state,
                    transformation.init(params),
                    is_leaf=lambda node: hasattr(node, "hyperparams"),
                )
            updates, state = transformation.update(grads, state, params)
            return optax.apply_updates(params, updates), state, self.config.lr * factor

    def factor(self, step: ArrayLike) -> Any:
        """As in Optax's warm-up schedules, the rate rises from 0 and only then starts its decay."""
        config, progress = self.config, jnp.divide(step, self.steps)
        # The optimizer's keys for schedules fill in only what a function requires.
        wanted, given = config.schedule.parameters(), config.schedule.arguments()
        shared = {
            name: getattr(config, name)
            for name in ("step_epochs", "step_factor", "time_decay")
            if name in wanted and wanted[name].default is Parameter.empty and name not in given
        }
        with config.schedule.blamed():
            schedule = config.schedule.bind(
                "progress", step=step, steps=self.steps, epochs=self.epochs, **shared
            )
            factor = schedule(jnp.maximum(progress - config.warmup, 0) / (1 - config.warmup))
        config.schedule.expect(factor, (), "one number")
        rise = progress / jnp.maximum(config.warmup, 1e-12)
        return jnp.where(progress < config.warmup, rise, 1) * factor

    def _transformation(self, factor: ArrayLike) -> Any:
        make = self.config.bind(
            "learning_rate", schedule_factor=factor, hidden_axes=self.hidden_axes
        )
        made = make(self.config.lr * factor)
        if not (hasattr(made, "init") and hasattr(made, "update")):  # As `optax.MultiSteps` has.
            raise InputError(
                f"{self.config.mention} must return an optax.GradientTransformation, "
                f"not {type(made).__name__}"
            )
        return made
