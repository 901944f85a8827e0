"""Read an image through a displacement field."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


@jax.jit
def warp(image: ArrayLike, field: ArrayLike, background: ArrayLike = 0.0) -> jax.Array:
    """`out[y, x] = image[y + dy, x + dx]`, bilinearly, as float32 on the image's own scale.

    `image` is (H, W, C) and `field` is (2, H, W): dy and dx in pixels. Everything outside the
    image has the value `background`, a number or one a channel.
    """
    image, field = jnp.asarray(image), jnp.asarray(field, jnp.float32)
    check_image(image)
    if field.shape != (2, *image.shape[:2]):
        raise ValueError(f"field must have shape {(2, *image.shape[:2])}, not {field.shape}")
    height, width, channels = image.shape
    # In a frame of background, all four neighbours of any point exist. That makes this half as
    # fast again as `map_coordinates`, which checks each of them.
    framed = jnp.pad(image.astype(jnp.float32) - background, [(1, 2), (1, 2), (0, 0)])
    pixels, stride = framed.reshape(-1, channels), width + 3
    y = jnp.clip(jnp.arange(1, height + 1)[:, None] + field[0], 0, height + 1)
    x = jnp.clip(jnp.arange(1, width + 1) + field[1], 0, width + 1)
    top_left = jnp.floor(y).astype(jnp.uint32) * stride + jnp.floor(x).astype(jnp.uint32)
    a, b, c, d = (
        pixels[offset:].at[top_left].get(mode="promise_in_bounds")
        for offset in (0, 1, stride, stride + 1)
    )
    return jnp.add(_blend(_blend(a, b, x), _blend(c, d, x), y), background)


def _blend(first: jax.Array, second: jax.Array, position: jax.Array) -> jax.Array:
    return first + (second - first) * (position - jnp.floor(position))[..., None]


def check_image(image: jax.Array) -> None:
    if image.ndim != 3:
        raise ValueError(f"image must have shape (height, width, channels), not {image.shape}")
