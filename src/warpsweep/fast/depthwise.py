"""Depthwise convolution, as sums of shifted products."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from warpsweep.fast.broadcasting import sum_to
from warpsweep.fast.fusion import kernel
from warpsweep.fast.layout import CHWN, Laid
from warpsweep.fast.windows import Window, padded, spread, taps


def convolve(x: Laid, weights: jax.Array, down: Window, across: Window) -> Laid:
    """`x` is NHWC, and `weights` is (height, width, 1, channels)."""
    batch, _, _, channels = x.shape
    windows = Window(channels), down, across, Window(batch)
    images = padded(x.in_order(CHWN), windows)
    inside = [
        w._replace(side=n, before=0, after=0) for w, n in zip(windows, images.shape, strict=True)
    ]

    def forward(images: jax.Array, weights: jax.Array) -> tuple[jax.Array]:
        pairs = zip(weights, taps(images, windows), strict=True)
        return (reduce(jnp.add, (weight[:, None, None, None] * tap for weight, tap in pairs)),)

    def backward(
        gradient: jax.Array, images: jax.Array, weights: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        table = jnp.pad(weights, [(0, 1), (0, 0)]).T  # Tap -1 weighs nothing.
        of_images = spread(lambda tap, own: table[:, tap[0]] * own, [gradient], inside)
        products = _all_taps(images, down, across) * gradient[:, None]
        return of_images, sum_to(products, (channels, len(weights), 1, 1, 1))[:, :, 0, 0, 0].T

    return Laid(kernel(forward, backward)(images, weights.reshape(-1, channels)), CHWN)


def _all_taps(images: jax.Array, down: Window, across: Window) -> jax.Array:
    """Along a second axis, so that one loop takes them all while a channel is in the cache."""
    firsts = np.meshgrid(down.positions(1), across.positions(1), indexing="ij")
    sides = [(w.outputs - 1) * w.stride + 1 for w in (down, across)]
    shifted = lax.gather(
        images,
        np.stack(firsts, axis=-1).reshape(-1, 2),
        lax.GatherDimensionNumbers((0, 2, 3, 4), (), (1, 2)),
        (len(images), *sides, images.shape[3]),
        mode="promise_in_bounds",
    )
    return lax.slice(shifted, [0] * 5, shifted.shape, (1, 1, down.stride, across.stride, 1))
