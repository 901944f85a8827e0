"""A frozen first convolution that decorrelates patches."""

import jax
import jax.numpy as jnp
from flax import linen as nn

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
        window, strides = (self.size, self.size), (self.stride, self.stride)
        edges = jax.lax.padtype_to_pads(x.shape[1:3], window, strides, "SAME")
        x = jnp.pad(x, [(0, 0), *edges, (0, 0)], mode="edge")
        if self.components is None:
            patches = self._patches(x)
            return jnp.concatenate([patches, -patches], axis=-1)
        fitted = self.variable("frozen", "projection", self._fit, x).value
        whitened: jax.Array = self._convolve(x, fitted["kernel"]) + fitted["bias"]
        return whitened

    def _convolve(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        strides, layout = (self.stride, self.stride), ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, strides, "VALID", dimension_numbers=layout)

    def _patches(self, x: jax.Array) -> jax.Array:
        identity = jnp.eye(self.size**2 * x.shape[-1], dtype=x.dtype)
        return self._convolve(x, identity.reshape(self.size, self.size, x.shape[-1], -1))

    def _fit(self, x: jax.Array) -> dict[str, jax.Array]:
        rows = jax.lax.collapse(self._patches(x), 0, 3)
        mean = rows.mean(axis=0)
        covariance = jnp.matmul((rows - mean).T, rows - mean, precision="highest") / len(rows)
        variances, directions = jnp.linalg.eigh(covariance)
        floor = _VARIANCE_FLOOR * variances.mean() + 1e-12  # Blank images have no variance at all.
        scaled = directions / jnp.sqrt(jnp.maximum(variances, 0) + floor)
        leading = scaled[:, ::-1][:, : self.components]
        filters = jnp.hstack([leading, -leading])
        kernel = filters.reshape(self.size, self.size, x.shape[-1], -1)
        return {"kernel": kernel, "bias": -mean @ filters}
