"""Augmentations that cover or blend pixels, and move none. Optax has neither."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

Images = Float[Array, "batch height width channels"]
Targets = Float[Array, "batch classes"]


def cutout(
    key: Array,
    image: Float[Array, "height width channels"],
    side: float | Array,
    background: ArrayLike = 0.0,
) -> Float[Array, "height width channels"]:
    """Cover a square, centred on any pixel and so often cut off, as DeVries and Taylor do.

    >>> int((cutout(jax.random.key(0), jnp.ones((9, 9, 1)), side=1.0) == 0).sum())
    1
    """
    size = jnp.array(image.shape[:2])
    first = jax.random.randint(key, (2,), 0, size) - side // 2
    places = jnp.indices(image.shape[:2]) - first[:, None, None]
    covered = jnp.all((places >= 0) & (places < side), axis=0)
    return jnp.where(covered[..., None], background, image)


def mixup(
    key: Array, images: Images, targets: Targets, alpha: float | Array
) -> tuple[Images, Targets]:
    """Blend each example with the next, in a share drawn from Beta(alpha, alpha): Zhang et al.

    The batch is taken to be shuffled already. An alpha of 0 blends nothing.
    """
    safe = jnp.maximum(alpha, 1e-3)
    share = jnp.where(alpha > 0, jax.random.beta(key, safe, safe, (len(images),)), 1)
    share = jnp.maximum(share, 1 - share)  # So that an epoch still holds every example once.

    def blend(rows: Array) -> Array:
        own = jnp.expand_dims(share, range(1, rows.ndim))
        return own * rows + (1 - own) * jnp.roll(rows, -1, axis=0)

    return blend(images), blend(targets)
