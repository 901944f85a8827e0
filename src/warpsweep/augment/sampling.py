"""Read an image through a displacement field."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float


@jax.jit
def warp(
    image: ArrayLike, field: ArrayLike, background: ArrayLike = 0.0
) -> Float[Array, "height width channels"]:
    """`out[y, x] = image[y + dy, x + dx]`, bilinearly, as float32 on the image's own scale.

    `image` is (H, W, C) and `field` is (2, H, W): dy and dx in pixels. Everything outside the
    image has the value `background`, a number or one a channel.

    >>> warp(jnp.arange(3.0).reshape(1, 3, 1), jnp.zeros((2, 1, 3)).at[1].set(0.5)).ravel().tolist()
    [0.5, 1.5, 1.0]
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


def warp_mask(mask: Array, field: Float[Array, "2 height width"], background: ArrayLike) -> Array:
    """As `warp`, but from the nearest pixel, since a mean of two labels is neither."""
    y, x = jnp.round(jnp.indices(mask.shape[:2]) + field).astype(jnp.int32)
    inside = (y >= 0) & (y < mask.shape[0]) & (x >= 0) & (x < mask.shape[1])
    inside = jnp.expand_dims(inside, range(2, mask.ndim))
    return jnp.where(inside, mask.at[y, x].get(mode="clip"), jnp.asarray(background, mask.dtype))


def _blend(first: Array, second: Array, position: Array) -> Array:
    return first + (second - first) * (position - jnp.floor(position))[..., None]


def check_image(image: Array) -> None:
    if image.ndim != 3:
        raise ValueError(f"image must have shape (height, width, channels), not {image.shape}")
