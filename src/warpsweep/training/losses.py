"""Each gives a loss an example, from logits and rows of target probabilities."""

from typing import Annotated

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float
from pydantic import Field

Rows = Float[Array, "batch classes"]
Losses = Float[Array, " batch"]


def cross_entropy(logits: Rows, targets: Rows) -> Losses:
    return jnp.asarray(optax.softmax_cross_entropy(logits, targets))


def squared_error(logits: Rows, targets: Rows) -> Losses:
    """Half the squared distance from the softmax output to the target."""
    return jnp.sum(optax.l2_loss(jax.nn.softmax(logits), targets), axis=-1)


def focal(
    logits: Rows, targets: Rows, gamma: Annotated[float | Array, Field(ge=0)] = 2.0
) -> Losses:
    """Lin et al.'s loss, which discounts easy examples. Optax has it only for a sigmoid.

    >>> round(float(focal(jnp.zeros((1, 2)), jnp.array([[1.0, 0.0]]))[0]), 4)  # ln(2) / 4
    0.1733
    """
    log_p = jax.nn.log_softmax(logits)
    # At a probability of exactly 1, a gamma below 1 would give an infinite gradient.
    miss = jnp.maximum(-jnp.expm1(log_p), 1e-12)
    return -jnp.sum(targets * miss**gamma * log_p, axis=-1)
