"""Compose fields, then sample the image once, since every sampling blurs it."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from warpsweep.augment.fields import affine_field, crop_field, elastic_field, flip_field
from warpsweep.augment.sampling import check_image, warp
from warpsweep.config import AugmentConfig


def elastic(
    key: jax.Array, image: jax.Array, alpha: ArrayLike = 34.0, sigma: ArrayLike = 4.0
) -> jax.Array:
    """Distort one (H, W, C) image with a fresh `elastic_field`."""
    check_image(image)
    warped: jax.Array = warp(image, elastic_field(key, image.shape[:2], alpha, sigma))
    return warped


def distort(
    key: jax.Array, image: jax.Array, config: AugmentConfig, background: ArrayLike = 0.0
) -> jax.Array:
    """Apply every distortion that `config` turns on to one (H, W, C) image."""
    elastic_key, affine_key, crop_key, flip_key = jax.random.split(key, 4)
    size = image.shape[:2]
    field = still = jnp.zeros((2, *size))
    if config.alpha is not None and config.sigma is not None:
        field = elastic_field(elastic_key, size, config.alpha, config.sigma)
    ranges = {name: getattr(config, name) for name in ("translate", "rotate", "skew", "scale")}
    if ranges := {name: value for name, value in ranges.items() if value is not None}:
        field = affine_field(affine_key, field, **ranges)
    if config.crop_padding:
        field = crop_field(crop_key, field, config.crop_padding)
    if config.flip:
        field = flip_field(flip_key, field)
    return image.astype(jnp.float32) if field is still else warp(image, field, background)
