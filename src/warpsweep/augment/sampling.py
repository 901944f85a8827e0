"""Read an image through a displacement field."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jax.typing import ArrayLike


@jax.jit
def warp(image: ArrayLike, field: ArrayLike, background: ArrayLike = 0.0) -> jax.Array:
    """`out[y, x] = image[y + dy, x + dx]`, bilinearly, as float32 on the image's own scale.

    `image` is (H, W, C) and `field` is (2, H, W): dy and dx in pixels. Everything outside the
    image has the value `background`, a number or one a channel.
    """
    image, field = jnp.asarray(image), jnp.asarray(field)
    check_image(image)
    if field.shape != (2, *image.shape[:2]):
        raise ValueError(f"field must have shape {(2, *image.shape[:2])}, not {field.shape}")
    source = jnp.indices(image.shape[:2], jnp.float32) + field
    sample = partial(map_coordinates, coordinates=list(source), order=1, mode="constant")
    foreground = image.astype(jnp.float32) - background
    return jnp.add(jax.vmap(sample, in_axes=2, out_axes=2)(foreground), background)


def check_image(image: jax.Array) -> None:
    if image.ndim != 3:
        raise ValueError(f"image must have shape (height, width, channels), not {image.shape}")
