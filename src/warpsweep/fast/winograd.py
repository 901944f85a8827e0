"""Convolution at stride 1 by Winograd's method.

Along each axis, a tile of m outputs takes m + k - 1 multiplications for k taps, rather than mk.
So an 8x8 tile of a 3x3 convolution takes under a fifth. Every stage is a matrix product, and one
tile goes through them all at a time, while it is in the cache.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from numpy.typing import NDArray

from warpsweep.fast.fusion import kernel, rounded
from warpsweep.fast.layout import HWCN, Laid
from warpsweep.fast.products import inner, matmul, transposed
from warpsweep.fast.windows import Window

# Along an axis. Rounding errors grow quickly with the points: at 10 they average 3e-5 of a typical
# output in float32, and at 6 they average 1e-2 in bfloat16. More would drown the output.
_MOST_POINTS = 10
_MOST_SHORT_POINTS = 6
_WIDE = 128  # Channels, from which small tiles in bfloat16 beat large ones in float32.
_FEWEST_INPUTS = 4  # Fewer are the images, which need no gradient, and patches do better.
_PIXELS_AT_ONCE = 16  # Up to this many, one product transforms both axes faster than two would.
_ZERO = np.int32(0)  # Of the same type as the other indices, even with 64 bits enabled.


class _Tiling(NamedTuple):
    """Along one axis."""

    window: Window
    tile: int

    @classmethod
    def evenly(cls, window: Window, most_points: int) -> "_Tiling":
        count = math.ceil(window.outputs / (most_points - window.taps + 1))
        return cls(window, math.ceil(window.outputs / count))

    @property
    def points(self) -> int:
        return self.tile + self.window.taps - 1

    @property
    def tiles(self) -> int:
        return math.ceil(self.window.outputs / self.tile)


def pays(down: Window, across: Window, inputs: int, outputs: int, groups: int) -> bool:
    """Beside gathered patches. Costs are in multiplications, as measured in float32."""
    if inputs < _FEWEST_INPUTS or any(
        w.stride > 1 or w.dilation > 1 or w.taps > _MOST_POINTS - 2 for w in (down, across)
    ):
        return False
    tilings = [_Tiling.evenly(w, _MOST_POINTS) for w in (down, across)]
    points = math.prod(own.points * own.tiles for own in tilings)
    taps = math.prod(w.taps * w.outputs for w in (down, across))
    mixing = inputs * outputs / groups
    return points * (mixing + 24 * (inputs + outputs)) < taps * (mixing + 24 * inputs)


def convolve(x: Laid, weights: jax.Array, down: Window, across: Window, dtype: DTypeLike) -> Laid:
    """`x` is NHWC, and `weights` is (height, width, a group's inputs, outputs)."""
    groups = x.shape[3] // weights.shape[2]
    if min(weights.shape[2], weights.shape[3] // groups) < _WIDE or max(weights.shape[:2]) > 3:
        dtype = jnp.float32
    most = _MOST_POINTS if dtype == jnp.float32 else _MOST_SHORT_POINTS

    def by_group(weights: jax.Array) -> jax.Array:
        return weights.reshape(*weights.shape[:3], groups, -1).swapaxes(2, 3)

    def forward(x: jax.Array, weights: jax.Array) -> tuple[jax.Array]:
        tilings = [_Tiling.evenly(w, most) for w in (down, across)]
        return (_correlate(tilings, x, transposed(by_group(weights)), None, dtype)[0],)

    def backward(gradient: jax.Array, x: jax.Array, weights: jax.Array) -> Any:
        """The gradient is a convolution too, from the outputs to the inputs."""
        tilings = [
            _Tiling.evenly(
                Window(w.outputs, w.taps, 1, 1, w.taps - 1 - w.before, w.taps - 1 - w.after), most
            )
            for w in (down, across)
        ]
        of_x, of_weights = _correlate(tilings, gradient, by_group(weights)[::-1, ::-1], x, dtype)
        return of_x, of_weights[::-1, ::-1].swapaxes(2, 3).reshape(weights.shape)

    return Laid(kernel(forward, backward)(x.in_order(HWCN), weights), HWCN)


def _correlate(
    tilings: list[_Tiling], x: jax.Array, weights: jax.Array, factors: Any, dtype: DTypeLike
) -> tuple[jax.Array, Any]:
    """Arrays are (height, width, channels, batch); `weights` (height, width, groups, out, in).

    Given `factors` for the outputs, it also finds the gradient of their weighted sum in `weights`.
    That needs the same transform of `x`, so the forward pass has nothing to keep for it.
    """
    batch, (groups, features, channels) = x.shape[3], weights.shape[2:]
    of_taps = np.kron(*(_evaluation(own.points, own.window.taps) for own in tilings)).astype(
        "float32"
    )
    mixers = matmul(of_taps, weights.reshape(of_taps.shape[1], -1))
    mixers = rounded(mixers.reshape(-1, features, channels), dtype)
    # XLA copies slowly where a slice and a reshape change the last axis between them.
    x, factors = jax.tree.map(lambda own: own.reshape(*own.shape[:2], -1), (x, factors))

    def step(carried: Any, place: list[_Tile]) -> tuple[Any, None]:
        out, total = carried
        tile = _Tile(*zip(*place, strict=True))
        inputs = _transform(tile.of_input, _part(x, tile.start, tile.of_input))
        points = rounded(inputs.reshape(-1, channels, batch), dtype)
        mixed = matmul(mixers, points)
        outputs = _transform(tile.to_output, mixed.reshape(*inputs.shape[:2], -1))
        out = lax.dynamic_update_slice(
            out, outputs, (*tile.first, _ZERO), allow_negative_indices=False
        )
        if factors is not None:
            own = _transform(tile.of_output, _part(factors, tile.first, tile.of_output))
            own = inner(rounded(own.reshape(mixed.shape), dtype), points)
            total = total + own if len(numbers[0]) > 1 else own
        return (out, total), None

    numbers = np.indices([own.tiles for own in tilings]).reshape(2, -1)
    places = [
        _Tile(*(part[chosen] for part in _tiles(own)))
        for own, chosen in zip(tilings, numbers, strict=True)
    ]
    sides = [own.window.outputs for own in tilings]
    out = jnp.zeros((*sides, groups * features * batch), jnp.float32)
    start = out, None if factors is None else jnp.zeros(mixers.shape, jnp.float32)
    if len(numbers[0]) > 1:
        (out, total), _ = lax.scan(step, start, places)
    else:
        (out, total), _ = step(start, jax.tree.map(lambda own: own[0], places))
    if total is not None:
        total = matmul(of_taps.T, total.reshape(len(of_taps), -1)).reshape(weights.shape)
    return out.reshape(*out.shape[:2], -1, batch), total


class _Tile(NamedTuple):
    """Along one axis. Padding is folded into the matrices, so no tile reaches past the edge."""

    start: Any  # Its first input,
    first: Any  # and its first output. The last tile may overlap the one before.
    of_input: Any  # (points, inputs)
    to_output: Any  # (outputs, points)
    of_output: Any  # Its transpose, less the outputs that the tile before has counted.


@cache
def _tiles(tiling: _Tiling) -> _Tile:
    """A stack of them."""
    (window, tile), points = tiling, tiling.points
    of_input = np.linalg.inv(_evaluation(points, points)).T
    of_output, read = _evaluation(points, tile), min(points, window.side)
    tiles = []
    for fresh in range(0, window.outputs, tile):
        first = min(fresh, window.outputs - tile)
        start = np.clip(first - window.before, 0, window.side - read)
        shifted = of_input @ np.eye(points, read, first - window.before - start)
        is_fresh = first + np.arange(tile) >= fresh
        tiles.append((start, first, shifted, of_output.T, of_output * is_fresh))
    kinds = np.int32, np.int32, np.float32, np.float32, np.float32
    return _Tile(*map(np.array, zip(*tiles, strict=True), kinds))


def _evaluation(points: int, terms: int) -> NDArray[np.float64]:
    """Of a polynomial. Evenly spaced angles on the projective line keep the inverse stable."""
    angles, powers = np.pi * np.arange(points)[:, None] / points, np.arange(terms)
    return np.asarray(np.sin(angles) ** powers * np.cos(angles) ** powers[::-1])


def _part(x: jax.Array, starts: Any, matrices: Any) -> jax.Array:
    sides = *(matrix.shape[1] for matrix in matrices), x.shape[2]
    return lax.dynamic_slice(x, (*starts, _ZERO), sides, allow_negative_indices=False)


def _transform(matrices: Any, x: jax.Array) -> jax.Array:
    (down, across), (height, width, _) = matrices, x.shape
    if min(height * width, len(down) * len(across)) <= _PIXELS_AT_ONCE:
        x = matmul(jnp.kron(down, across), x.reshape(height * width, -1))
    elif len(down) >= height:
        x = matmul(down, matmul(across, x).reshape(height, -1))
    else:
        x = matmul(across, matmul(down, x.reshape(height, -1)).reshape(len(down), width, -1))
    return x.reshape(len(down), len(across), -1)
