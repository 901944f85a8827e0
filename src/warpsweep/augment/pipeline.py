"""Compose fields, then sample the image once, since every sampling blurs it."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from warpsweep.augment.fields import affine_field, crop_field, elastic_field, flip_field
from warpsweep.augment.sampling import check_image, warp, warp_mask


def elastic(
    key: Array, image: ArrayLike, alpha: ArrayLike = 34.0, sigma: ArrayLike = 4.0
) -> Float[Array, "height width channels"]:
    """Distort one (H, W, C) image with a fresh `elastic_field`."""
    check_image(image := jnp.asarray(image))
    warped: Array = warp(image, elastic_field(key, image.shape[:2], alpha, sigma))
    return warped


def distort(
    key: Array,
    images: ArrayLike,
    masks: ArrayLike | None = None,
    *,
    alpha: ArrayLike | None = None,
    sigma: ArrayLike | None = 4.0,
    translate: ArrayLike | None = None,
    rotate: ArrayLike | None = None,
    skew: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    crop_padding: int = 0,
    flip: bool = False,
    background: ArrayLike = 0.0,
    mask_background: ArrayLike = 0,
) -> Array | tuple[Array, Array]:
    """Distort each of (N, H, W, C) images afresh, by the parts that are given.

    The images come back as float32 on their own scale. `masks`, of (N, H, W) or (N, H, W, K), are
    read through the same fields at the nearest pixel, and come back second, in their own type.

    >>> images, masks = jnp.ones((8, 28, 28, 1)), jnp.full((8, 28, 28), 7)
    >>> images, masks = distort(jax.random.key(0), images, masks, alpha=34.0, rotate=10.0)
    >>> images.shape, jnp.unique(masks).tolist()
    ((8, 28, 28, 1), [0, 7])
    """
    images, masks = jnp.asarray(images), None if masks is None else jnp.asarray(masks)
    if images.ndim != 4:
        raise ValueError(f"images must be (batch, height, width, channels), not {images.shape}")
    if masks is not None and masks.shape[:3] != images.shape[:3]:
        raise ValueError(f"masks must start with the shape {images.shape[:3]}, not {masks.shape}")
    ranges = {"translate": translate, "rotate": rotate, "skew": skew, "scale": scale}
    affine = {name: value for name, value in ranges.items() if value is not None}

    def distort_one(key: Array, image: Array, mask: Array | None) -> tuple[Array, Array | None]:
        elastic_key, affine_key, crop_key, flip_key = jax.random.split(key, 4)
        field = still = jnp.zeros((2, *image.shape[:2]))
        if alpha is not None and sigma is not None:
            field = elastic_field(elastic_key, image.shape[:2], alpha, sigma)
        if affine:
            field = affine_field(affine_key, field, **affine)
        if crop_padding:
            field = crop_field(crop_key, field, crop_padding)
        if flip:
            field = flip_field(flip_key, field)
        if field is still:
            return image.astype(jnp.float32), mask
        moved = None if mask is None else warp_mask(mask, field, mask_background)
        return warp(image, field, background), moved

    warped, moved = jax.vmap(distort_one)(jax.random.split(key, len(images)), images, masks)
    return warped if moved is None else (warped, moved)
