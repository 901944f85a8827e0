"""Liu Longpo's Keras network for CIFAR-10 (August 2015)."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from flax import linen as nn

from warpsweep.config.types import Activation, Count
from warpsweep.models.layers import activation, check_fit, filter_by_filter, small_normal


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
        conv = partial(nn.Conv, padding="VALID", kernel_init=filter_by_filter(_keras_2015_glorot))
        pool = partial(nn.max_pool, window_shape=(2, 2), strides=(2, 2))
        drop = nn.Dropout(self.dropout, deterministic=not train)
        x = drop(act(conv(self.channels[0], (5, 5), name="conv1")(x)))
        x = drop(pool(act(conv(self.channels[1], (5, 5), name="conv2")(x))))
        x = drop(pool(act(conv(self.channels[2], (3, 3), name="conv3")(x))))
        hidden = nn.Dense(self.hidden, kernel_init=small_normal(x.shape[-1]), name="hidden")
        x = activation(self.hidden_activation)(hidden(x.reshape(len(x), -1)))
        return nn.Dense(self.num_classes, kernel_init=small_normal(), name="output")(x)


def _keras_2015_glorot(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Keras 0.1 took fan-out to be the number of filters, without the kernel's area."""
    limit = math.sqrt(6 / (math.prod(shape[1:]) + shape[0]))
    return jax.random.uniform(key, shape, jnp.float32, -limit, limit)
