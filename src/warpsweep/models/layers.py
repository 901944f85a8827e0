"""What the built-in nets share."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from flax import linen as nn

from warpsweep.errors import InputError

Draw = Callable[[jax.Array, tuple[int, ...]], jax.Array]


def filter_by_filter(draw: Draw, channels: int = 1) -> Callable[..., jax.Array]:
    """An initialiser that draws (outputs, ..., inputs), the order that gives a seed its meaning.

    For a dense layer on flattened maps, `channels` is their number.
    """

    def init(key: jax.Array, shape: tuple[int, ...], _: Any = None) -> jax.Array:
        *window, inputs, outputs = shape
        filters = draw(key, (outputs, *window, inputs))
        return filters.reshape(outputs, channels, -1).transpose(2, 1, 0).reshape(shape)

    return init


def small_normal(channels: int = 1) -> Callable[..., jax.Array]:
    """Both Simard's choice and Keras's."""
    return filter_by_filter(nn.initializers.normal(0.05), channels)


def activation(name: str) -> Callable[[jax.Array], jax.Array]:
    function: Callable[[jax.Array], jax.Array] = getattr(nn, name)
    return function


def check_fit(
    images: jax.Array, channels: Sequence[int], *, convolutions: int, smallest_side: int
) -> None:
    if len(channels) != convolutions:
        raise InputError(
            f"model.channels needs {convolutions} widths, one a convolution, not {list(channels)}"
        )
    _, height, width, _ = images.shape
    if min(height, width) < smallest_side:
        raise InputError(
            f"the {height}x{width} images are too small for this model, which needs at least "
            f"{smallest_side}x{smallest_side}. Enlarge them with data.size, or use model=simard_mlp"
        )
