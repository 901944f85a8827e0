"""Batches made on the device: shuffled, then distorted, then preprocessed."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from warpsweep.augment import distort
from warpsweep.config import AugmentConfig, Config
from warpsweep.data import Preprocessor, Split
from warpsweep.randomness import Purpose, key_for

# A chunk of batches is made at once and then used by each trial in turn. This many values (4 MB)
# stay in the CPU's cache meanwhile, and are enough work to hide the cost of a call.
_VALUES_A_CHUNK = 2**20


class Batch(NamedTuple):
    images: jax.Array  # From `network_input`.
    labels: jax.Array
    is_real: jax.Array  # False for the repeats that fill up an epoch's last batch.

    def at(self, index: ArrayLike) -> "Batch":
        """One of a stack; past its end, the last."""
        return Batch(*(jax.lax.dynamic_index_in_dim(one, index, keepdims=False) for one in self))

    def cut(self, count: int) -> "Batch":
        """A stack of equal parts. Repeats fill up the last."""
        extra = -len(self.labels) % count

        def parts(array: jax.Array, filling: str) -> jax.Array:
            filled = jnp.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, extra)], filling)
            return jnp.moveaxis(filled.reshape(*array.shape[:-1], count, -1), -2, 0)

        return Batch(*map(parts, self, ("wrap", "wrap", "constant")))


def network_input(preprocessor: Preprocessor, images: jax.Array) -> jax.Array:
    """Preprocess (..., N, H, W, C) images, and store them as (..., C, H, W, N).

    The built-in nets work in that layout. Their own transpose cancels the one in `as_nhwc`, so the
    copy is made once for all the trials that share a batch.
    """
    return jnp.swapaxes(preprocessor.apply(images), -4, -1)


def as_nhwc(stored: jax.Array) -> jax.Array:
    return jnp.swapaxes(stored, -4, -1)


class Stream(NamedTuple):
    """All that decides which batches a trial sees."""

    seed: ArrayLike
    augment: dict[str, ArrayLike]

    @classmethod
    def of(cls, config: Config) -> Self:
        values = {name: np.float32(value) for name, value in config.augment.traced().items()}
        return cls(np.uint32(config.seed), dict(values))


@dataclass(frozen=True)
class Feeder:
    """The static half of making batches. Equal feeders share a compiled program."""

    augment: AugmentConfig
    batch_size: int
    examples: int
    epoch_images: int
    steps_per_epoch: int
    image_shape: tuple[int, ...]

    @classmethod
    def of(cls, config: Config, train_shape: tuple[int, ...]) -> Self:
        train, available = config.train, train_shape[0]
        return cls(
            config.augment.static(),
            train.images_a_step(available),
            train.examples_of(available),
            train.epoch_images(available),
            train.steps_per_epoch(available),
            train_shape[1:],
        )

    @property
    def steps_per_chunk(self) -> int:
        most = math.ceil(_VALUES_A_CHUNK / (self.batch_size * math.prod(self.image_shape)))
        return math.ceil(self.steps_per_epoch / math.ceil(self.steps_per_epoch / most))

    def shuffle(self, stream: Stream, epoch: ArrayLike) -> jax.Array:
        key = key_for(stream.seed, Purpose.SHUFFLE, epoch)
        return jax.random.permutation(key, self.epoch_images) % self.examples

    def make_batches(
        self,
        stream: Stream,
        order: jax.Array,
        train: Split,
        preprocessor: Preprocessor,
        first_step: ArrayLike,
    ) -> Batch:
        """A chunk of batches from `first_step` on, stacked. `order` is that epoch's shuffle."""
        config = self.augment.with_values(stream.augment)
        distort_one = partial(distort, config=config, background=preprocessor.background)

        def make_batch(step: jax.Array) -> Batch:
            places = step % self.steps_per_epoch * self.batch_size + jnp.arange(self.batch_size)
            chosen = order[places % self.epoch_images]
            keys = jax.random.split(key_for(stream.seed, Purpose.AUGMENT, step), self.batch_size)
            images = jax.vmap(distort_one)(keys, jnp.asarray(train.images)[chosen])
            return Batch(images, jnp.asarray(train.labels)[chosen], places < self.epoch_images)

        batches: Batch = jax.lax.map(make_batch, first_step + jnp.arange(self.steps_per_chunk))
        return batches._replace(images=network_input(preprocessor, batches.images))
