"""Each takes the progress of training, from 0 to 1, and gives a factor on the learning rate."""

from typing import Any

import optax
from jax.typing import ArrayLike


def constant(progress: ArrayLike) -> Any:
    return optax.constant_schedule(1.0)(progress)


def cosine(progress: ArrayLike) -> Any:
    """
    >>> [round(float(cosine(progress)), 3) for progress in (0.0, 0.5, 1.0)]
    [1.0, 0.5, 0.0]
    """
    return optax.cosine_decay_schedule(1.0, 1)(progress)


def linear(progress: ArrayLike) -> Any:
    return optax.linear_schedule(1.0, 0.0, 1)(progress)


def step(
    progress: ArrayLike, step: Any, steps: int, epochs: int, step_epochs: int, step_factor: float
) -> Any:
    # By whole epochs, since a float's rounding could move a drop by a step.
    drops = step // (steps // epochs) // step_epochs
    return optax.exponential_decay(1.0, 1, step_factor)(drops)


def inverse_time(progress: ArrayLike, step: Any, time_decay: float) -> Any:
    """Keras's decay of 2015, which Optax lacks."""
    return 1 / (1 + time_decay * step)
