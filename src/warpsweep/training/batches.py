"""Batches made on the device: shuffled, then augmented, then preprocessed."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from warpsweep.augment.configured import augmented
from warpsweep.config import Config
from warpsweep.data import Preprocessor, Split
from warpsweep.randomness import Purpose, key_for
from warpsweep.training.task import Classification

# A chunk of batches is made at once and then used by each trial in turn. This many values (4 MB)
# stay in the CPU's cache meanwhile, and are enough work to hide the cost of a call.
_VALUES_A_CHUNK = 2**20

Settings = dict[str, Any]
"""A trial's traced values, by dotted key."""


def settings_of(config: Config, traced: tuple[str, ...]) -> Settings:
    values: Settings = {key: np.float32(config.value_of(key)) for key in traced}
    return values | {"seed": np.uint32(config.seed)}


class Batch(NamedTuple):
    """The batch axis is last. A stack of batches has one more axis in front."""

    images: Float[Array, "*stack channels height width batch"]
    targets: Float[Array, "*stack classes batch"]
    is_real: Bool[Array, "*stack batch"]  # False for the repeats that fill up a last batch.

    def at(self, index: ArrayLike) -> "Batch":
        """One of a stack; past its end, the last."""
        return Batch(*(jax.lax.dynamic_index_in_dim(one, index, keepdims=False) for one in self))

    def cut(self, count: int) -> "Batch":
        """A stack of equal parts. Repeats fill up the last."""
        extra = -len(self.is_real) % count

        def parts(array: Array, filling: str) -> Array:
            filled = jnp.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, extra)], filling)
            return jnp.moveaxis(filled.reshape(*array.shape[:-1], count, -1), -2, 0)

        return Batch(*map(parts, self, ("wrap", "wrap", "constant")))


def network_input(preprocessor: Preprocessor, images: Array) -> Array:
    """Preprocess (..., N, H, W, C) images, and store them as (..., C, H, W, N).

    The fast kernels want the batch last, and so the copy is made once for all the trials that
    share a batch.
    """
    return jnp.swapaxes(preprocessor.apply(images), -4, -1)


def as_nhwc(stored: Float[Array, "c height width n"]) -> Float[Array, "n height width c"]:
    return jnp.swapaxes(stored, -4, -1)


@dataclass(frozen=True)
class DataLoader:
    """The static half of making batches. Equal loaders share a compiled program."""

    config: Config = field(compare=False, repr=False)
    traced: tuple[str, ...]
    augment_key: str
    task: Classification
    batch_size: int
    examples: int
    epoch_images: int
    image_shape: tuple[int, ...]

    @classmethod
    def of(
        cls, config: Config, traced: tuple[str, ...], train_shape: tuple[int, ...], classes: int
    ) -> Self:
        train, available = config.train, train_shape[0]
        traced = tuple(key for key in traced if key.startswith("augment."))
        return cls(
            *(config, traced, config.static_key(traced, "augment"), Classification(classes)),
            train.images_a_step(available),
            train.examples_of(available),
            train.epoch_images(available),
            train_shape[1:],
        )

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.epoch_images / self.batch_size)

    @property
    def steps_per_chunk(self) -> int:
        most = math.ceil(_VALUES_A_CHUNK / (self.batch_size * math.prod(self.image_shape)))
        return math.ceil(self.steps_per_epoch / math.ceil(self.steps_per_epoch / most))

    def shuffle(self, stream: Settings, epoch: ArrayLike) -> Array:
        key = key_for(stream["seed"], Purpose.SHUFFLE, epoch)
        return jax.random.permutation(key, self.epoch_images) % self.examples

    def make_batches(
        self,
        stream: Settings,
        order: Array,
        train: Split,
        preprocessor: Preprocessor,
        first_step: ArrayLike,
    ) -> Batch:
        """A chunk of batches from `first_step` on, stacked. `order` is that epoch's shuffle."""
        augment = self.config.with_values(stream).augment

        def make_batch(step: Array) -> tuple[Array, Array, Array]:
            places = step % self.steps_per_epoch * self.batch_size + jnp.arange(self.batch_size)
            chosen = order[places % self.epoch_images]
            images, targets = augmented(
                augment,
                key_for(stream["seed"], Purpose.AUGMENT, step),
                jnp.asarray(train.images)[chosen],
                self.task.targets(jnp.asarray(train.labels)[chosen]),
                preprocessor.background,
            )
            return images, targets.T, places < self.epoch_images

        images, *others = jax.lax.map(make_batch, first_step + jnp.arange(self.steps_per_chunk))
        return Batch(network_input(preprocessor, images), *others)
