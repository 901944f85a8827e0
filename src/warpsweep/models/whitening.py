"""A frozen first layer that decorrelates patches, on (height, width, channels, batch) arrays."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from warpsweep.models.layers import OUTPUTS

# Added to each direction's variance, as a share of their mean, so that noise is not blown up.
_VARIANCE_FLOOR = 5e-4


class PatchWhitening(nn.Module):
    """Each patch's leading principal components at unit variance, and their negatives.

    Both signs are given so that the activation that follows loses nothing. The layer is fitted to
    the images that the net is initialised with.
    """

    size: int
    stride: int
    components: int | None  # At most so many. None passes on the bare patches.

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        patches = _patches(x, self.size, self.stride)
        if self.components is None:
            return jnp.concatenate([patches, -patches], axis=2)
        fitted = self.variable("frozen", "projection", self._fit, patches).value
        filters = fitted["kernel"].reshape(-1, patches.shape[2])
        stacked = jnp.broadcast_to(filters, (*patches.shape[:2], *filters.shape))
        whitened: jax.Array = stacked @ patches + fitted["bias"][:, None]
        return whitened

    def _fit(self, patches: jax.Array) -> dict[str, Any]:
        rows = patches.mT.reshape(-1, patches.shape[2])
        mean = rows.mean(axis=0)
        covariance = jnp.matmul((rows - mean).T, rows - mean, precision="highest") / len(rows)
        variances, directions = jnp.linalg.eigh(covariance)
        floor = _VARIANCE_FLOOR * variances.mean() + 1e-12  # Blank images have no variance at all.
        scaled = directions / jnp.sqrt(jnp.maximum(variances, 0) + floor)
        leading = scaled.T[::-1][: self.components]
        filters = jnp.vstack([leading, -leading])
        kernel = filters.reshape(len(filters), self.size, self.size, -1)
        return {
            "kernel": nn.Partitioned(kernel, (OUTPUTS, None, None, None)),
            "bias": -filters @ mean,
        }


def _patches(x: jax.Array, size: int, stride: int) -> jax.Array:
    """One patch for every `stride` pixels, with the edges repeated as far as that takes."""
    counts = [math.ceil(side / stride) for side in x.shape[:2]]
    height, width = spans = [(count - 1) * stride + 1 for count in counts]
    extra = [span + size - 1 - side for span, side in zip(spans, x.shape, strict=False)]
    x = jnp.pad(x, [*((n // 2, n - n // 2) for n in extra), (0, 0), (0, 0)], "edge")
    rows = jnp.concatenate([x[:, at : at + width : stride] for at in range(size)], axis=2)
    return jnp.concatenate([rows[at : at + height : stride] for at in range(size)], axis=2)
