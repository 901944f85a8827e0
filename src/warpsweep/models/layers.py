"""Layers on (channels, height, width, batch) arrays.

With the batch last, every pixel is a contiguous row, so gathers copy whole rows. Kernels have
their outputs first, since XLA's fast matrix product does not take a transposed left side.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from warpsweep.errors import InputError
from warpsweep.models.convolution import convolve
from warpsweep.randomness import narrow_bits

Initializer = Callable[[jax.Array, tuple[int, ...]], jax.Array]
_small_normal = nn.initializers.normal(0.05)  # Both sources' choice.
# A kernel names the axis of its outputs where that is not the last, as it is in Flax's layers.
OUTPUTS, CLASSES = "outputs", "classes"

Maps = Float[Array, "_channels _height _width batch"]


def outputs_first(init: Initializer, name: str = OUTPUTS) -> Callable[..., Any]:
    def boxed(key: jax.Array, shape: tuple[int, ...]) -> Any:
        return nn.Partitioned(init(key, shape), (name, *[None] * (len(shape) - 1)))

    return boxed


class Conv(nn.Module):
    """An unpadded square convolution."""

    features: int
    size: int
    stride: int = 1
    extend: tuple[int, int] = (0, 0)  # Repeats of the last row and column.
    kernel_init: Initializer = _small_normal

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        shape = (self.features, self.size, self.size, x.shape[0])
        kernel = self.param("kernel", outputs_first(self.kernel_init), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return convolve(x, kernel, self.stride, self.extend) + bias[:, None, None, None]


class Dense(nn.Module):
    """A fully connected layer over every axis but the batch."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs = math.prod(x.shape[:-1])
        init = outputs_first(_small_normal, CLASSES if self.name == "output" else OUTPUTS)
        kernel = self.param("kernel", init, (self.features, inputs))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        out: jax.Array = kernel @ x.reshape(inputs, -1) + bias[:, None]
        return out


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


def max_pool(x: Maps) -> Maps:
    """2x2 pooling of the two middle axes, which leaves a side of one pixel as it is.

    The gradient of `reduce_window` is slow on the CPU. This one keeps only where each maximum was.
    """
    channels, height, width, batch = x.shape
    tall, wide = min(height, 2), min(width, 2)

    def pool(cells: jax.Array) -> tuple[jax.Array, Callable[[jax.Array], jax.Array]]:
        corners = [cells[:, :, row, :, column] for row in range(tall) for column in range(wide)]
        largest = reduce(jnp.maximum, corners)
        winner = jnp.zeros(largest.shape, jnp.uint8)
        for number, corner in enumerate(corners[1:], 1):
            winner = jnp.where(corner == largest, number, winner)

        def backward(gradient: jax.Array) -> jax.Array:
            numbers = jnp.arange(tall * wide, dtype=jnp.uint8).reshape(tall, 1, wide, 1)
            won = jnp.expand_dims(winner, (2, 4)) == numbers
            return jnp.where(won, jnp.expand_dims(gradient, (2, 4)), 0)

        return largest, backward

    rows, columns = height // tall, width // wide
    cells = x[:, : rows * tall, : columns * wide].reshape(
        channels, rows, tall, columns, wide, batch
    )
    pooled: jax.Array = jax.custom_gradient(pool)(cells)
    return pooled


def batch_last(images: Float[Array, "n height width c"]) -> Float[Array, "c height width n"]:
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
