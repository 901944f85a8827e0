"""A small BatchNorm net for any image size, after Jordan's airbench (arXiv 2404.00498)."""

import math
from functools import partial
from typing import Annotated, Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from pydantic import Field, StrictBool

from warpsweep.config.types import Count
from warpsweep.errors import InputError
from warpsweep.models.layers import activation, filter_by_filter, small_normal
from warpsweep.models.whitening import PatchWhitening

# Short runs move the weights quickly, so old batches must soon be forgotten.
_STATISTICS_MOMENTUM = 0.8


class ModernCNN(nn.Module):
    """Whitened patches; groups of two convolutions, each at half the last one's size; a maximum."""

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

        conv = partial(nn.Conv, use_bias=False, kernel_init=filter_by_filter(_partial_identity))
        norm = partial(nn.BatchNorm, not train, momentum=momentum, use_scale=False)
        components = math.ceil(self.channels[0] / 2) if self.whiten else None
        x = act(PatchWhitening(self.patch, self.stride, components, name="whitening")(x))
        for group, width in enumerate(self.channels, 1):
            x = conv(width, (3, 3), name=f"conv{group}a")(x)
            if group > 1 or self.stride == 1:  # A stride has shrunk the first group already.
                x = _halve(x)
            x = act(norm(name=f"norm{group}a")(x))
            x = conv(width, (3, 3), name=f"conv{group}b")(x)
            x = act(norm(name=f"norm{group}b")(x))
        x = nn.Dropout(self.dropout, deterministic=not train)(x.max(axis=(1, 2)))
        # Scaled so that the rate which suits BatchNorm's biases suits this layer too.
        x /= math.sqrt(x.shape[-1])
        return nn.Dense(self.num_classes, kernel_init=small_normal(), name="output")(x)

    def _check_settings(self) -> None:
        if not self.channels:
            raise InputError("model.channels needs a width for each group, such as [32,64,128]")
        if self.stride > self.patch:
            raise InputError(
                f"model.stride={self.stride} would skip pixels between patches of "
                f"model.patch={self.patch}. Make the patch at least as large"
            )


def _partial_identity(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """A widening layer starts by passing its input on, beside random filters for the rest."""
    features, _, _, channels = shape
    random = jax.random.normal(key, shape) / math.sqrt(3 * 9 * channels)
    if features < channels:
        return random
    return random.at[:channels].set(0).at[:channels, 1, 1].set(jnp.eye(channels))


def _halve(x: jax.Array) -> jax.Array:
    """A side of one pixel stays as it is."""
    window = tuple(min(side, 2) for side in x.shape[1:3])
    pooled: jax.Array = nn.max_pool(x, window, window)  # type: ignore[no-untyped-call]
    return pooled
