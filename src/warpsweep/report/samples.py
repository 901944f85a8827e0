"""Images and displacement fields from the code that distorts training batches."""

from functools import partial

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpsweep.augment import distort
from warpsweep.config import AugmentConfig, Config
from warpsweep.data import border_colour
from warpsweep.randomness import Purpose, key_for


def distorted_samples(
    config: Config, images: NDArray[np.uint8], background: ArrayLike | None = None, draw: int = 0
) -> NDArray[np.uint8]:
    """(N, H, W, C) images, each distorted afresh as `config` would in training.

    `background` is a fitted `Preprocessor`'s, and by default the border colour of these images.
    Each `draw` gives other distortions.
    """
    outside = border_colour(images) if background is None else background
    return _distort_each(config, images, outside, draw).round().clip(0, 255).astype(np.uint8)


def displacement_fields(
    config: Config, count: int, size: tuple[int, ...], draw: int = 0
) -> NDArray[np.float32]:
    """(N, 2, H, W): the dy and dx behind `distorted_samples` of `count` images of that size.

    They are read off a distorted image of coordinates, so NaN marks pixels from outside the image.
    """
    places = np.indices(size, np.float32)
    ruler = np.dstack([*places, np.ones(size, np.float32)])
    moved = _distort_each(config, np.stack([ruler] * count), 0, draw).transpose(0, 3, 1, 2)
    return np.where(moved[:, 2:] > 0.9999, moved[:, :2] - places, np.float32("nan"))


def _distort_each(
    config: Config, images: ArrayLike, background: ArrayLike, draw: int
) -> NDArray[np.float32]:
    key = key_for(np.uint32(config.seed), Purpose.AUGMENT, draw)
    images, background = np.asarray(images, np.float32), np.asarray(background, np.float32)
    static, values = config.augment.static(), config.augment.traced()
    return np.asarray(_compiled(key, images, static, values, background))


@partial(jax.jit, static_argnums=2)
def _compiled(
    key: jax.Array,
    images: jax.Array,
    static: AugmentConfig,
    values: dict[str, jax.Array],
    background: jax.Array,
) -> jax.Array:
    distort_one = partial(distort, config=static.with_values(values), background=background)
    return jax.vmap(distort_one)(jax.random.split(key, len(images)), images)
