"""Images and displacement fields from the code that distorts training batches."""

from dataclasses import dataclass, field
from functools import partial

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from warpsweep.augment.configured import augmented, warped
from warpsweep.config import AugmentConfig, Config
from warpsweep.data import border_colour
from warpsweep.randomness import Purpose, key_for


@dataclass(frozen=True)
class _Static:
    """Equal for configs that differ only in their traced values."""

    config: AugmentConfig = field(compare=False)
    key: str


def distorted_samples(
    config: Config,
    images: NDArray[np.uint8],
    background: ArrayLike | None = None,
    draw: int = 0,
    targets: NDArray[np.float32] | None = None,
) -> NDArray[np.uint8]:
    """(N, H, W, C) images, each augmented afresh as `config` would in training.

    `background` is a fitted `Preprocessor`'s, and by default the border colour of these images.
    Each `draw` gives other distortions. Without `targets` there is only the warp, and so none of
    the user's code runs.
    """
    outside = border_colour(images) if background is None else background
    return _augment(config, images, targets, outside, draw).round().clip(0, 255).astype(np.uint8)


def displacement_fields(
    config: Config, count: int, size: tuple[int, ...], draw: int = 0
) -> NDArray[np.float32]:
    """(N, 2, H, W): the dy and dx behind `distorted_samples` of `count` images of that size.

    They are read off a distorted image of coordinates, so NaN marks pixels from outside the image.
    """
    places = np.indices(size, np.float32)
    ruler = np.dstack([*places, np.ones(size, np.float32)])
    moved = _augment(config, np.stack([ruler] * count), None, 0, draw).transpose(0, 3, 1, 2)
    return np.where(moved[:, 2:] > 0.9999, moved[:, :2] - places, np.float32("nan"))


def _augment(
    config: Config, images: ArrayLike, targets: ArrayLike | None, background: ArrayLike, draw: int
) -> NDArray[np.float32]:
    key, augment = key_for(np.uint32(config.seed), Purpose.AUGMENT, draw), config.augment
    images, background = np.asarray(images, np.float32), np.asarray(background, np.float32)
    for component in [] if targets is None else filter(None, [augment.image, augment.batch]):
        component.load()  # Outside the trace, in which its constants would become tracers.
    values = {name: np.float32(augment.value_of(name)) for name in augment.traced_keys()}
    static = _Static(augment, augment.static_key(values))
    return np.asarray(_compiled(static, values, key, images, targets, background))


@partial(jax.jit, static_argnums=0)
def _compiled(
    static: _Static,
    values: dict[str, jax.Array],
    key: jax.Array,
    images: jax.Array,
    targets: jax.Array | None,
    background: jax.Array,
) -> jax.Array:
    config = static.config.with_values(values)
    if targets is None:
        return jax.numpy.asarray(warped(config, key, images, background))
    return augmented(config, key, images, targets, background)[0]
