"""Biases and normalisation: small arrays spread over large ones, whose gradients are sums."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from warpsweep.fast.fusion import apart

_LARGE = 2**16  # Values. Fewer stay in the cache, however they are summed.
_MOST_FOLDS = 8

Shape = tuple[int, ...]


def sum_to(x: jax.Array, shape: Shape) -> jax.Array:
    """Over the axes where `shape` has a 1.

    XLA writes out all that it is to sum, but adds slices in the loop that computes them. So the
    array is first folded up along one axis.
    """
    axes = [axis for axis, side in enumerate(shape) if side != x.shape[axis]]
    choices = [
        (axis < x.ndim - 1, parts, -axis)
        for axis in axes
        for parts in range(2, _MOST_FOLDS + 1)
        if x.shape[axis] % parts == 0
    ]
    if not choices or x.size < _LARGE:
        return lax.reduce_sum(x, axes).reshape(shape)
    _, parts, axis = max(choices)
    step = x.shape[-axis] // parts
    slices = (lax.slice_in_dim(x, n * step, (n + 1) * step, 1, -axis) for n in range(parts))
    total: jax.Array = apart(partial(lax.reduce_sum, axes=tuple(axes)), reduce(jnp.add, slices))
    return total.reshape(shape)


def is_spread(x: Any, shape: Sequence[int]) -> bool:
    """Whether it is worth these functions' while."""
    is_large = math.prod(shape) >= max(_LARGE, 2 * np.size(x))
    return is_large and np.ndim(x) > 0 and x.dtype == jnp.float32


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def broadcast(x: jax.Array, before: Shape, after: Shape) -> jax.Array:
    return jnp.broadcast_to(x, after)


broadcast.defvjp(
    lambda x, before, after: (jnp.broadcast_to(x, after), None),
    lambda before, after, _, gradient: (sum_to(gradient, before),),
)


@jax.custom_vjp
def normalise(x: jax.Array, mean: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
    """Its gradient takes two sums over the large array, where autodiff's takes three."""
    return (x - mean) * scale + bias


def _normalise_backward(saved: tuple[jax.Array, ...], gradient: jax.Array) -> tuple[jax.Array, ...]:
    x, mean, scale, bias = saved
    shape = jnp.broadcast_shapes(mean.shape, scale.shape, bias.shape)
    plain, weighted = sum_to(gradient, shape), sum_to(gradient * (x - mean), shape)
    of_mean = sum_to(-scale * plain, mean.shape)
    return gradient * scale, of_mean, sum_to(weighted, scale.shape), sum_to(plain, bias.shape)


normalise.defvjp(lambda *arrays: (normalise(*arrays), arrays), _normalise_backward)
