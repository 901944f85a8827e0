"""Padded 3x3 convolution by Winograd's method, on (height, width, channels, batch) arrays.

Along each axis, a tile of m outputs takes m + 2 multiplications rather than 3m, so an 8x8 tile
takes under a fifth of the usual number. Every stage is a matrix product.
"""

import math
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from warpsweep.models.convolution import times_constant

# Rounding errors grow quickly with the tile. At 8 they average 2e-5 of a typical output.
_LARGEST_TILE = 8
# Up to this many pixels, one product transforms both axes faster than two would.
_PIXELS_AT_ONCE = 16

Matrix = NDArray[Any]


class _Axis(NamedTuple):
    """The transforms along one axis. A point and a tile share an index, the point first."""

    of_input: Matrix  # (points x tiles, side)
    of_kernel: Matrix  # (points, 3)
    to_output: Matrix  # (side, points x tiles)
    tiles: int


def convolve_by_winograd(
    x: Float[Array, "height width inputs batch"], kernel: Float[Array, "outputs 3 3 inputs"]
) -> Float[Array, "height width outputs batch"]:
    """Cross-correlate with an (out, 3, 3, in) kernel, with zeros beyond the edges."""
    height, width, channels, batch = x.shape
    down, across = _axis(height), _axis(width)
    points = len(down.of_input), len(across.of_input)
    at_once = height * width <= _PIXELS_AT_ONCE

    if at_once:
        x = _times(np.kron(down.of_input, across.of_input), x.reshape(height * width, -1))
    else:
        x = _times(across.of_input, x.reshape(height, width, -1))
        x = _times(down.of_input, x.reshape(height, -1))
    y = _mix_tiles(down, across, kernel, x.reshape(-1, channels, batch))
    if at_once:
        y = _times(np.kron(down.to_output, across.to_output), y.reshape(math.prod(points), -1))
    else:
        y = _times(down.to_output, y.reshape(points[0], -1))
        y = _times(across.to_output, y.reshape(height, points[1], -1))
    return y.reshape(height, width, -1, batch)


def _mix_tiles(down: _Axis, across: _Axis, kernel: jax.Array, x: jax.Array) -> jax.Array:
    """Copy the kernel for each tile, or move the tiles into the batch: whichever copies less."""
    _, channels, batch = x.shape
    if len(kernel) <= 2 * batch:
        copies = (axis.of_kernel.repeat(axis.tiles, axis=0) for axis in (down, across))
        return _mix_channels(np.kron(*copies), kernel, x)
    points, tiles = (len(down.of_kernel), len(across.of_kernel)), (down.tiles, across.tiles)
    x = x.reshape(points[0], tiles[0], points[1], tiles[1], channels, batch)
    x = x.transpose(0, 2, 4, 1, 3, 5).reshape(math.prod(points), channels, -1)
    y = _mix_channels(np.kron(down.of_kernel, across.of_kernel), kernel, x)
    return y.reshape(*points, len(kernel), *tiles, batch).transpose(0, 3, 1, 4, 2, 5)


@cache
def _axis(side: int) -> _Axis:
    tiles = math.ceil(side / _LARGEST_TILE)
    tile = math.ceil(side / tiles)
    points = tile + 2
    # Evenly spaced angles, as points of the projective line, keep the inverse well conditioned.
    angles = np.pi * np.arange(points)[:, None] / points

    def evaluation(terms: int) -> Matrix:
        powers = np.arange(terms)
        return np.asarray(np.sin(angles) ** powers * np.cos(angles) ** powers[::-1])

    of_input = np.zeros((points, tiles, tiles * tile + 2))
    to_output = np.zeros((tiles * tile, points, tiles))
    for index, first in enumerate(range(0, tiles * tile, tile)):
        of_input[:, index, first : first + points] = np.linalg.inv(evaluation(points)).T
        to_output[first : first + tile, :, index] = evaluation(tile).T
    unpadded = of_input[..., 1 : side + 1].reshape(-1, side)
    return _Axis(unpadded, evaluation(3), to_output[:side].reshape(side, -1), tiles)


# XLA's fast product does not take a transposed left side, which is what autodiff would give it.
# So these two write out their gradients.


def _times(constant: Matrix, x: jax.Array) -> jax.Array:
    product: jax.Array = jax.custom_gradient(
        lambda x: (times_constant(constant, x), partial(times_constant, constant.T))
    )(x)
    return product


def _mix_channels(of_kernel: Matrix, kernel: jax.Array, x: jax.Array) -> jax.Array:
    """At each point, the transformed kernel times the (channels, batch) matrix of `x`."""

    def transformed(taps: jax.Array) -> jax.Array:
        return times_constant(of_kernel, taps.reshape(9, -1)).reshape(-1, *taps.shape[2:])

    def mix(taps: jax.Array, x: jax.Array) -> tuple[jax.Array, Any]:
        def backward(back: jax.Array) -> tuple[jax.Array, jax.Array]:
            of_taps = times_constant(of_kernel.T, (back @ x.mT).reshape(len(x), -1))
            return of_taps.reshape(taps.shape), transformed(taps.mT) @ back

        return transformed(taps) @ x, backward

    mixed: jax.Array = jax.custom_gradient(mix)(kernel.transpose(1, 2, 0, 3), x)
    return mixed
