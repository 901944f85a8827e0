"""Layers on (channels, height, width, batch) arrays.

With the batch last, every pixel is a contiguous row, so gathers copy whole rows. Kernels have
their outputs first, since XLA's fast matrix product does not take a transposed left side.
"""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import linen as nn

from warpsweep.errors import InputError
from warpsweep.models.convolution import convolve
from warpsweep.randomness import narrow_bits

Initializer = Callable[[jax.Array, tuple[int, ...]], jax.Array]
_small_normal = nn.initializers.normal(0.05)  # Both sources' choice.


class Conv(nn.Module):
    """An unpadded square convolution."""

    features: int
    size: int
    stride: int = 1
    extend: tuple[int, int] = (0, 0)  # Repeats of the last row and column.
    kernel_init: Initializer = _small_normal

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.features, self.size, self.size, x.shape[0])
        kernel = self.param("kernel", self.kernel_init, shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return convolve(x, kernel, self.stride, self.extend) + bias[:, None, None, None]


class Dense(nn.Module):
    """A fully connected layer over every axis but the batch."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs = math.prod(x.shape[:-1])
        kernel = self.param("kernel", _small_normal, (self.features, inputs))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return kernel @ x.reshape(inputs, -1) + bias[:, None]


class Dropout(nn.Module):
    """Inverted dropout whose rate may be traced, which Flax's cannot. Rates step by 1/65,536."""

    rate: float

    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        if not train:
            return x
        levels = 2**16
        dropped_levels = jnp.floor(self.rate * levels)
        kept = narrow_bits(self.make_rng("dropout"), x.shape, jnp.uint16) >= dropped_levels
        return jnp.where(kept, x * (levels / (levels - dropped_levels)), 0)


def max_pool(x: jax.Array) -> jax.Array:
    """2x2 pooling, as a reduction: the gradient of `reduce_window` is slow on the CPU.

    Tied maxima share the gradient equally.
    """
    channels, height, width, batch = x.shape
    whole_cells = x[:, : height // 2 * 2, : width // 2 * 2]
    return whole_cells.reshape(channels, height // 2, 2, width // 2, 2, batch).max(axis=(2, 4))


def batch_last(images: jax.Array) -> jax.Array:
    return jnp.swapaxes(images, 0, 3)


def activation(name: str) -> Callable[[jax.Array], jax.Array]:
    function: Callable[[jax.Array], jax.Array] = getattr(nn, name)
    return function


def check_fit(
    images: jax.Array, channels: Sequence[int], *, convolutions: int, smallest_side: int
) -> None:
    if len(channels) != convolutions:
        raise InputError(
            f"model.channels needs {convolutions} widths, one a convolution, not {list(channels)}"
        )
    _, height, width, _ = images.shape
    if min(height, width) < smallest_side:
        raise InputError(
            f"the {height}x{width} images are too small for this model, which needs at least "
            f"{smallest_side}x{smallest_side}. Enlarge them with data.size, or use model=simard_mlp"
        )
