"""Pooling as sums and maxima of slices. The gradient of XLA's own is its slowest operation."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from warpsweep.fast.layout import Laid, Rule, Step, has_floats
from warpsweep.fast.windows import Window, Windows, padded, spread, taps

_TAPS_AT_ONCE = 9  # A larger window is taken an axis at a time.
_MOST_TAPS = 127  # Along an axis, since a byte records the winner.


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum_pool(windows: Windows, x: jax.Array) -> jax.Array:
    return reduce(jnp.add, taps(padded(x, windows), windows))


def _sum_backward(windows: Windows, _: None, gradient: jax.Array) -> tuple[jax.Array]:
    return (spread(lambda tap, own: jnp.where(tap >= 0, own, 0), [gradient], windows),)


_sum_pool.defvjp(lambda windows, x: (_sum_pool(windows, x), None), _sum_backward)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _max_pool(windows: Windows, x: jax.Array) -> jax.Array:
    return _max_forward(windows, x)[0]


def _max_forward(windows: Windows, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """It keeps only which tap won: the first of equals, as in XLA."""
    candidates = list(taps(padded(x, windows, -math.inf), windows))
    largest = reduce(jnp.maximum, candidates)
    winner = jnp.zeros(largest.shape, jnp.int8)
    for number, candidate in reversed(list(enumerate(candidates))):
        winner = jnp.where(candidate == largest, number, winner)
    return largest, winner


def _max_backward(windows: Windows, winner: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    def share(tap: Any, gradient: jax.Array, winner: jax.Array) -> jax.Array:
        return jnp.where(tap.astype(jnp.int8) == winner, gradient, 0)

    return (spread(share, [gradient, winner], windows),)


_max_pool.defvjp(_max_forward, _max_backward)


def _pool(
    pool: Callable[[Windows, jax.Array], jax.Array], step: Step, _: DTypeLike, x: Laid
) -> Laid | None:
    given = step.params
    sizes = given["window_dimensions"]
    if set(given["base_dilation"]) != {1} or max(sizes) > _MOST_TAPS or not has_floats(step):
        return None
    columns = x.shape, sizes, given["window_strides"], given["window_dilation"]
    windows = [
        Window(*own) for own in zip(*columns, *zip(*given["padding"], strict=True), strict=True)
    ]
    x = x.astype(jnp.float32)  # A sum in 16 bits would round at every tap.
    if math.prod(sizes) <= _TAPS_AT_ONCE:
        x = Laid(pool(x.by_place(windows), x.array), x.order)
    else:  # The last axis goes first, so that the first of equals still wins.
        for axis, window in reversed(list(enumerate(windows))):
            alone = [window if n == axis else Window(side) for n, side in enumerate(x.shape)]
            if window != Window(window.side):
                x = Laid(pool(x.by_place(alone), x.array), x.order)
    return x.astype(step.outvars[0].aval.dtype)


RULES: dict[str, Rule] = {
    "reduce_window_sum": partial(_pool, _sum_pool),
    "reduce_window_max": partial(_pool, _max_pool),
    "reduce_window_min": partial(_pool, lambda windows, x: -_max_pool(windows, -x)),
}
