"""Random displacement fields: (2, H, W) arrays of dy and dx, in pixels."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from warpsweep.randomness import narrow_bits

Field = Float[Array, "2 height width"]


def elastic_field(
    key: Array, shape: Sequence[int], alpha: ArrayLike = 34.0, sigma: ArrayLike = 4.0
) -> Field:
    """Simard's field: uniform noise in (-1, 1), blurred by a Gaussian of `sigma`, times `alpha`.

    The kernel sums to one, the noise is zero outside the image, and nothing is renormalised.
    """
    if not isinstance(sigma, jax.core.Tracer) and not np.asarray(sigma) > 0:
        raise ValueError(f"sigma must be greater than 0, not {sigma}")
    height, width = shape
    return _elastic_field(key, height, width, alpha, sigma)  # type: ignore[no-any-return]


@partial(jax.jit, static_argnums=(1, 2))
def _elastic_field(
    key: Array, height: int, width: int, alpha: ArrayLike, sigma: ArrayLike
) -> Field:
    # Rows are padded to whole vectors of 16, which halves the time. The padding weighs nothing.
    down = jnp.pad(gaussian_blur_matrix(height, sigma), (0, -height % 16))
    across = jnp.pad(alpha * gaussian_blur_matrix(width, sigma), [(0, 0), (0, -width % 16)])
    # 256 levels are plenty: the blur averages over dozens of them.
    noise = (narrow_bits(key, (2, width, len(down)), jnp.uint8).astype(jnp.float32) - 127.5) / 128
    columns = jnp.matmul(noise, down, precision="highest")[..., :height]
    return jnp.matmul(columns.swapaxes(1, 2), across, precision="highest")[..., :width]


def gaussian_blur_matrix(size: int, sigma: ArrayLike) -> Float[Array, "{size} {size}"]:
    """A blur along one axis. Unlike a kernel, its shape does not depend on `sigma`."""

    def bell(distance: Array) -> Array:
        return jnp.exp(-0.5 * (distance / sigma) ** 2)

    # The kernel's sum over all integers: from sigma 1 up it equals the integral, to float32.
    total = jnp.where(
        jnp.less(sigma, 1), bell(jnp.arange(-6, 7)).sum(), sigma * jnp.sqrt(2 * jnp.pi)
    )
    return bell(jnp.arange(size)[:, None] - jnp.arange(size)) / total


def affine_field(
    key: Array,
    inner: Field,
    translate: ArrayLike = 0.0,
    rotate: ArrayLike = 0.0,
    skew: ArrayLike = 0.0,
    scale: ArrayLike = 0.0,
) -> Field:
    """`inner` followed by a random affine map about the centre, each part uniform in +-range.

    `translate` is a share of each side, `rotate` is in degrees, `skew` is a horizontal slope,
    and `scale` is a share of the size, drawn for each axis.
    """
    sides = jnp.array(inner.shape[1:], jnp.float32)
    draws = jax.random.uniform(key, (6,), minval=-1, maxval=1)
    angle = jnp.deg2rad(rotate * draws[0])
    y, x = _from_centre(inner.shape[1:]) + inner
    y, x = y * (1 + scale * draws[1]), x * (1 + scale * draws[2]) + y * skew * draws[3]
    y, x = y * jnp.cos(angle) + x * jnp.sin(angle), x * jnp.cos(angle) - y * jnp.sin(angle)
    shift = translate * sides * draws[4:]
    return jnp.stack([y, x]) + shift[:, None, None] - _from_centre(inner.shape[1:])


def crop_field(key: Array, inner: Field, padding: int) -> Field:
    """`inner` followed by a random crop from a padded image, which is a shift by whole pixels."""
    return inner + jax.random.randint(key, (2, 1, 1), -padding, padding + 1)


def flip_field(key: Array, inner: Field) -> Field:
    """`inner` followed, half of the time, by a left-right mirror."""
    mirrored_dx = -2 * _from_centre(inner.shape[1:])[1] - inner[1]
    return jnp.stack([inner[0], jnp.where(jax.random.bernoulli(key), mirrored_dx, inner[1])])


def _from_centre(shape: tuple[int, ...]) -> Field:
    return jnp.indices(shape, jnp.float32) - (jnp.array(shape)[:, None, None] - 1) / 2
