"""Liu Longpo's Keras network for CIFAR-10 (August 2015)."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from flax import linen as nn

from warpsweep.config.types import Activation, Count
from warpsweep.models.layers import (
    Conv,
    Dense,
    Dropout,
    activation,
    batch_last,
    check_fit,
    max_pool,
)


class CifarCNN(nn.Module):
    """Three unpadded convolutions, two of them pooled, then 512 hidden units."""

    num_classes: int
    channels: tuple[Count, ...] = (32, 32, 64)
    hidden: Count = 512
    activation: str = "relu"
    hidden_activation: Activation = "tanh"
    dropout: float = 0.25

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        check_fit(x, self.channels, convolutions=3, smallest_side=16)
        act = activation(self.activation)
        conv = partial(Conv, kernel_init=_keras_2015_glorot)
        drop = partial(Dropout(self.dropout), train=train)
        x = batch_last(x)
        x = drop(act(conv(self.channels[0], size=5, name="conv1")(x)))
        x = drop(max_pool(act(conv(self.channels[1], size=5, name="conv2")(x))))
        x = drop(max_pool(act(conv(self.channels[2], size=3, name="conv3")(x))))
        x = activation(self.hidden_activation)(Dense(self.hidden, name="hidden")(x))
        return Dense(self.num_classes, name="output")(x).T


def _keras_2015_glorot(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Keras 0.1 took fan-out to be the number of filters, without the kernel's area."""
    limit = math.sqrt(6 / (math.prod(shape[1:]) + shape[0]))
    return jax.random.uniform(key, shape, jnp.float32, -limit, limit)
