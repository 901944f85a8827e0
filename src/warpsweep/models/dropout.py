"""Flax's `Dropout` with a rate that may be traced, so that a sweep over it compiles once."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from warpsweep.randomness import narrow_bits

_LEVELS = 2**16


def drop(
    x: jax.Array, rate: Any, broadcast_dims: Sequence[int], next_key: Callable[[], jax.Array]
) -> jax.Array:
    """Rates step by 1/65,536.

    >>> drop(jnp.ones(2), jnp.float32(1), (), lambda: jax.random.key(0)).tolist()
    [0.0, 0.0]
    """
    if isinstance(rate, int | float) and rate == 0:
        return x
    shape = list(x.shape)
    for axis in broadcast_dims:
        shape[axis] = 1
    # The first and last axes change places, since the fast kernels keep the batch last.
    order = [x.ndim - 1, *range(1, x.ndim - 1), 0][: x.ndim]
    bits = narrow_bits(next_key(), tuple(shape[axis] for axis in order), jnp.uint16)
    dropped = jnp.floor(jnp.float32(rate) * _LEVELS)
    scale = _LEVELS / jnp.where(dropped < _LEVELS, _LEVELS - dropped, _LEVELS)
    return jnp.where(bits.transpose(order) >= dropped, x * scale.astype(x.dtype), 0)


def traceable_dropout() -> AbstractContextManager[None]:
    """Within it, `drop` stands in for Linen's own method. One that overrides it runs as written."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if is_call_of(nn.Dropout, context):
            return _linen_dropout(context.module, *args, **kwargs)
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)


def is_call_of(module: type[nn.Module], context: Any) -> bool:
    """Whether the intercepted method is the `__call__` that this very class defines."""
    return context.orig_method.func is inspect.unwrap(module.__call__)


def _linen_dropout(
    layer: nn.Dropout, inputs: jax.Array, deterministic: bool | None = None, rng: Any = None
) -> jax.Array:
    def next_key() -> Any:
        return layer.make_rng(layer.rng_collection) if rng is None else rng

    if nn.merge_param("deterministic", layer.deterministic, deterministic):
        return inputs
    return drop(inputs, layer.rate, layer.broadcast_dims, next_key)
