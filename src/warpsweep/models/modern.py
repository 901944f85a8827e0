"""A small BatchNorm net for any image size, after Jordan's airbench (arXiv 2404.00498)."""

import math
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from pydantic import Field, StrictBool

from warpsweep.config.types import Count
from warpsweep.errors import InputError
from warpsweep.models.layers import Dense, Dropout, activation, max_pool, outputs_first
from warpsweep.models.whitening import PatchWhitening
from warpsweep.models.winograd import convolve_by_winograd

# Short runs move the weights quickly, so old batches must soon be forgotten.
_STATISTICS_MOMENTUM = 0.8


class ModernCNN(nn.Module):
    """Whitened patches; groups of two convolutions, each at half the last one's size; a maximum.

    Arrays are (height, width, channels, batch).
    """

    num_classes: int
    channels: tuple[Count, ...] = (32, 64, 128)
    patch: Annotated[Count, Field(le=16)] = 4
    stride: Count = 2
    whiten: StrictBool = True
    activation: str = "gelu"
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        self._check_settings()
        act = activation(self.activation)

        # Lower at first, so that even a run of a few steps forgets the initial statistics.
        steps = self.variable("batch_stats", "steps", jnp.zeros, ())
        momentum: Any = jnp.minimum(steps.value / (steps.value + 4), _STATISTICS_MOMENTUM)
        if train:
            steps.value += 1

        def norm(x: jax.Array, name: str) -> jax.Array:
            layer = nn.BatchNorm(not train, axis=2, momentum=momentum, use_scale=False, name=name)
            normalised: jax.Array = layer(x)
            return normalised

        x = x.transpose(1, 2, 3, 0)
        components = math.ceil(self.channels[0] / 2) if self.whiten else None
        x = act(PatchWhitening(self.patch, self.stride, components, name="whitening")(x))
        for group, width in enumerate(self.channels, 1):
            x = _Conv3x3(width, name=f"conv{group}a")(x)
            if group > 1 or self.stride == 1:  # A stride has shrunk the first group already.
                x = _halve(x)
            x = act(norm(x, f"norm{group}a"))
            x = act(norm(_Conv3x3(width, name=f"conv{group}b")(x), f"norm{group}b"))
        x = Dropout(self.dropout)(x.max(axis=(0, 1)), train=train)
        # Scaled so that the rate which suits BatchNorm's biases suits this layer too.
        return Dense(self.num_classes, name="output")(x / math.sqrt(len(x))).T

    def _check_settings(self) -> None:
        if not self.channels:
            raise InputError("model.channels needs a width for each group, such as [32,64,128]")
        if self.stride > self.patch:
            raise InputError(
                f"model.stride={self.stride} would skip pixels between patches of "
                f"model.patch={self.patch}. Make the patch at least as large"
            )


class _Conv3x3(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param(
            "kernel", outputs_first(_partial_identity), (self.features, 3, 3, x.shape[2])
        )
        if jax.default_backend() == "cpu":
            return convolve_by_winograd(x, kernel)
        # An accelerator's library chooses its own method, and its short floats would not do here.
        layout = "HWCN", "OHWI", "HWCN"
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)


def _partial_identity(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """A widening layer starts by passing its input on, beside random filters for the rest."""
    features, _, _, channels = shape
    random = jax.random.normal(key, shape) / math.sqrt(3 * 9 * channels)
    if features < channels:
        return random
    return random.at[:channels].set(0).at[:channels, 1, 1].set(jnp.eye(channels))


def _halve(x: jax.Array) -> jax.Array:
    pooled = max_pool(x.reshape(1, *x.shape[:2], -1))
    return pooled.reshape(*pooled.shape[1:3], *x.shape[2:])
