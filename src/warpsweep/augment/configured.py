"""A config's augmentations, in their order: the warp, then each image's, then the batch's."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from warpsweep.augment.pipeline import distort
from warpsweep.config import AugmentConfig, Component

_GEOMETRIC = "alpha", "sigma", "translate", "rotate", "skew", "scale", "crop_padding", "flip"
_FIRST_SPARE_KEY = 2**31  # `distort` splits off those below the batch size.


def warped(config: AugmentConfig, key: jax.Array, images: Any, background: ArrayLike) -> Any:
    parts = {name: getattr(config, name) for name in _GEOMETRIC}
    return distort(key, images, background=background, **parts)


def augmented(
    config: AugmentConfig, key: jax.Array, images: Any, targets: Any, background: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """Images come and go valued from 0 to 255, and components see them from 0 to 1."""
    images = warped(config, key, images, background)
    on_images, on_batch = config.image_components(), config.batch_components()
    if not (on_images or on_batch):
        return images, targets
    images, background = images / 255, jnp.divide(background, 255)
    keys = map(partial(jax.random.fold_in, key), range(_FIRST_SPARE_KEY, 2**32))
    for component in on_images:
        with component.blamed():
            function = component.bind("key", "image", background=background)
            changed = jax.vmap(function)(jax.random.split(next(keys), len(images)), images)
        images = _like(images, changed, component, "an image")
    for component in on_batch:
        with component.blamed():
            function = component.bind("key", "images", "targets", background=background)
            both = function(next(keys), images, targets)
        pair = both if isinstance(both, tuple | list) and len(both) == 2 else (None, None)
        images = _like(images, pair[0], component, "(images, targets), with each image")
        targets = _like(targets, pair[1], component, "(images, targets), with each target")
    return images * 255, targets


def _like(given: jax.Array, returned: Any, component: Component, what: str) -> jax.Array:
    component.expect(returned, given.shape, what, batch_axes=1)
    return jnp.asarray(returned, jnp.float32)
