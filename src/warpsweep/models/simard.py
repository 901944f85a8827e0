"""The two nets of Simard, Steinkraus and Platt (ICDAR 2003)."""

from functools import partial

import jax
import jax.numpy as jnp
from flax import linen as nn

from warpsweep.config.types import Count
from warpsweep.models.layers import activation, check_fit, small_normal


class SimardCNN(nn.Module):
    """29x29 -> 5 maps of 13x13 -> 50 maps of 5x5 -> 100 hidden units -> classes."""

    num_classes: int
    channels: tuple[Count, ...] = (5, 50)
    hidden: Count = 100
    activation: str = "tanh"
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        check_fit(x, self.channels, convolutions=2, smallest_side=10)
        act = activation(self.activation)
        conv = partial(nn.Conv, strides=2, padding="VALID", kernel_init=small_normal())
        x = act(conv(self.channels[0], (5, 5), name="conv1")(_grown_to_fit_strides(x)))
        x = act(conv(self.channels[1], (5, 5), name="conv2")(x))
        hidden = nn.Dense(self.hidden, kernel_init=small_normal(x.shape[-1]), name="hidden")
        x = act(hidden(x.reshape(len(x), -1)))
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return nn.Dense(self.num_classes, kernel_init=small_normal(), name="output")(x)


class SimardMLP(nn.Module):
    """Pixels -> 800 hidden units -> classes."""

    num_classes: int
    hidden: Count = 800
    activation: str = "tanh"
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        hidden = nn.Dense(self.hidden, kernel_init=small_normal(x.shape[-1]), name="hidden")
        x = activation(self.activation)(hidden(x.reshape(len(x), -1)))
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return nn.Dense(self.num_classes, kernel_init=small_normal(), name="output")(x)


def _grown_to_fit_strides(images: jax.Array) -> jax.Array:
    """Each side grows to 4n + 1, as the paper grows 28 to 29, so that no pixel is missed."""
    extra = [(0, (1 - side) % 4) for side in images.shape[1:3]]
    return jnp.pad(images, [(0, 0), *extra, (0, 0)], mode="edge")
