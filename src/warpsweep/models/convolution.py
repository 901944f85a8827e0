"""Unpadded convolution by matrix products, on (channels, height, width, batch) arrays.

XLA's own CPU convolution is 3 to 65 times slower inside `scan` or `vmap` than outside. Matrix
products have no such cliff.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

# Below these, the transforms cost more than the multiplications that they save.
_FOURIER_MIN_CHANNELS = 16
_FOURIER_MIN_BATCH = 5


def convolve(
    x: Float[Array, "inputs _height _width batch"],
    kernel: Float[Array, "outputs size size inputs"],
    stride: int,
    extend: tuple[int, int] = (0, 0),
) -> Float[Array, "outputs _ _ batch"]:
    """Cross-correlate with an (out, size, size, in) kernel.

    `extend` is how many more times the last row and the last column are read.
    """
    pays = min(len(kernel), len(x)) >= _FOURIER_MIN_CHANNELS and x.shape[-1] >= _FOURIER_MIN_BATCH
    if pays and stride == 1 and not any(extend):
        return convolve_by_fourier(x, kernel)
    return convolve_by_patches(x, kernel, stride, extend)


def convolve_by_patches(
    x: jax.Array, kernel: jax.Array, stride: int, extend: tuple[int, int]
) -> jax.Array:
    """Gather every patch, and multiply them all by the kernel at once."""
    features, size, _, _ = kernel.shape
    channels, height, width, batch = x.shape
    pixels = np.arange(channels * height * width, dtype=np.int32).reshape(channels, height, width)
    pixels = np.pad(pixels, [(0, 0), (0, extend[0]), (0, extend[1])], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (size, size), axis=(1, 2))
    rows = windows[:, ::stride, ::stride].transpose(3, 4, 0, 1, 2)

    patches = _take_rows(x.reshape(-1, batch), rows)
    taps = size * size * channels
    # A product is at half speed if its result's width is just past a multiple of 16, as 50 is.
    product = jnp.matmul if features > 16 and features % 16 else _wide_product
    out = product(kernel.reshape(features, taps), patches.reshape(taps, -1))
    return out.reshape(features, *patches.shape[3:])


def _take_rows(table: jax.Array, indices: NDArray[np.int32]) -> jax.Array:
    """`table[indices]`, copied a whole row at a time.

    XLA would fuse a lone gather with the next reshape, and then look up every element by itself,
    which takes five times as long. A stack keeps the two apart. The gradient stays one scatter.
    """

    def gather(table: jax.Array, indices: NDArray[np.int32]) -> jax.Array:
        return table.at[indices].get(mode="promise_in_bounds")

    def take(table: jax.Array) -> tuple[jax.Array, Callable[[jax.Array], jax.Array]]:
        scatter = jax.linear_transpose(partial(gather, indices=indices), table)
        return jnp.stack([gather(table, part) for part in indices]), lambda rows: scatter(rows)[0]

    taken: jax.Array = jax.custom_gradient(take)(table)
    return taken


@jax.custom_vjp
def _wide_product(kernel: jax.Array, patches: jax.Array) -> jax.Array:
    """`kernel @ patches`, whose gradient keeps the large matrix on the left.

    XLA repacks the right side of a product, and autodiff would put the patches there.
    """
    return kernel @ patches


def _wide_product_backward(
    saved: tuple[jax.Array, jax.Array], out_gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    kernel, patches = saved
    # Without the barrier, XLA would remove the transpose by swapping the sides back.
    transposed = jax.lax.optimization_barrier(jnp.inner(patches, out_gradient))
    return transposed.T, kernel.T @ out_gradient


_wide_product.defvjp(lambda *sides: (sides[0] @ sides[1], sides), _wide_product_backward)


def convolve_by_fourier(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Multiply spectra, which takes under half the arithmetic at 5x5 and 32 channels.

    The transforms are products with small DFT matrices. Complex numbers are pairs of reals, since
    XLA has fast products for reals only. Real input needs only half the vertical frequencies.
    """
    features, size, _, _ = kernel.shape
    channels, height, width, batch = x.shape
    out_height, out_width = height - size + 1, width - size + 1
    down, across = _dft(height)[: height // 2 + 1], _dft(width)
    bands, frequencies = len(down), len(down) * width

    x = times_constant(_split_rows(down), _transpose_rows(x, (1, 2, 0)).reshape(height, -1))
    x = times_constant(_as_real(across).transpose(1, 0, 2, 3), x.reshape(bands, 2 * width, -1))

    # Conjugated, because a CNN correlates rather than convolves.
    taps = np.einsum("ui,vj->uvij", down[:, :size], across[:, :size]).conj()
    weights = kernel.transpose(1, 2, 0, 3).reshape(size * size, -1)
    spectrum = times_constant(_split_rows(taps.reshape(frequencies, -1)), weights)
    real, imaginary = jnp.unstack(spectrum.reshape(frequencies, 2, features, channels), axis=1)
    y = jnp.block([[real, -imaginary], [imaginary, real]]) @ x.reshape(frequencies, -1, batch)

    back_across = _as_real(across[:out_width].conj() / width).transpose(0, 1, 3, 2)
    y = times_constant(back_across, y.reshape(bands, 2 * width, -1))
    # Each band stands for its missing mirror image too, unless it is its own.
    copies = np.where(2 * np.arange(bands) % height == 0, 1, 2)[:, None]
    back_down = _split_rows(down[:, :out_height] * copies / height).T
    y = times_constant(back_down, y.reshape(2 * bands, -1))
    return _transpose_rows(y.reshape(out_height, out_width, features, batch), (2, 0, 1))


def _transpose_rows(x: jax.Array, order: tuple[int, int, int]) -> jax.Array:
    """Reorder all axes but the batch. In halves, for the reason that `_take_rows` stacks."""
    halves = jnp.array_split(x, 2, axis=order[0])
    return jnp.concatenate([half.transpose(*order, 3) for half in halves])


def _dft(size: int) -> NDArray[np.complex128]:
    return np.fft.fft(np.eye(size))


def _split_rows(matrix: NDArray[np.complex128]) -> NDArray[np.float64]:
    """Each row as two: its real part, then its imaginary part."""
    return np.stack([matrix.real, matrix.imag], axis=1).reshape(2 * len(matrix), -1)


def _as_real(matrix: NDArray[np.complex128]) -> NDArray[np.float64]:
    """A complex map as a real one, with axes (output part, row, input part, column)."""
    real, imaginary = matrix.real, matrix.imag
    return np.stack([np.stack([real, -imaginary], axis=1), np.stack([imaginary, real], axis=1)])


def times_constant(constant: NDArray[np.float64], x: jax.Array) -> jax.Array:
    """`constant @ x`, with the constant flattened to a matrix and repeated over a stack of `x`."""
    matrix = jnp.asarray(constant.reshape(-1, x.shape[-2]), x.dtype)
    # Left implicit, the repetition would become one product over a transposed copy of x.
    stacked = jnp.broadcast_to(matrix, (*x.shape[:-2], *matrix.shape))
    return jnp.matmul(stacked, x, precision="highest")
