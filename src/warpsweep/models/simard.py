"""The two nets of Simard, Steinkraus and Platt (ICDAR 2003)."""

import jax
from flax import linen as nn

from warpsweep.config.types import Count
from warpsweep.models.layers import Conv, Dense, Dropout, activation, batch_last, check_fit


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
        extend = _to_fit_strides(*x.shape[1:3])
        x = batch_last(x)
        x = act(Conv(self.channels[0], size=5, stride=2, extend=extend, name="conv1")(x))
        x = act(Conv(self.channels[1], size=5, stride=2, name="conv2")(x))
        x = act(Dense(self.hidden, name="hidden")(x))
        x = Dropout(self.dropout)(x, train=train)
        return Dense(self.num_classes, name="output")(x).T


class SimardMLP(nn.Module):
    """Pixels -> 800 hidden units -> classes."""

    num_classes: int
    hidden: Count = 800
    activation: str = "tanh"
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = activation(self.activation)(Dense(self.hidden, name="hidden")(batch_last(x)))
        x = Dropout(self.dropout)(x, train=train)
        return Dense(self.num_classes, name="output")(x).T


def _to_fit_strides(height: int, width: int) -> tuple[int, int]:
    """What grows each side to 4n + 1, as the paper grows 28 to 29, so that no pixel is missed."""
    return (1 - height) % 4, (1 - width) % 4
