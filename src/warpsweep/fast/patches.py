"""Any convolution as a matrix product with its gathered patches."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from warpsweep.fast.fusion import apart, kernel
from warpsweep.fast.layout import CHWN, Laid
from warpsweep.fast.products import long_inner, matmul, transposed
from warpsweep.fast.windows import Window, padded

# Up to this many values, the patches are gathered at once and kept for the gradient. More are
# gathered a few rows at a time, in both directions, so that they are used while in the cache.
_VALUES_AT_ONCE = 2**20
_VALUES_A_SLAB = 2**17
_NOT_NEGATIVE = {"allow_negative_indices": False}


def convolve(x: Laid, weights: jax.Array, down: Window, across: Window, dtype: DTypeLike) -> Laid:
    """`x` is NHWC, and `weights` is (height, width, a group's inputs, outputs)."""
    batch, _, _, channels = x.shape
    order = (*(axis for axis in x.order if axis), 0)  # A gather reads any, if the batch is last.
    x = Laid(x.in_order(order), order)
    images = padded(x.array, x.by_place([Window(batch), down, across, Window(channels)]))
    steps = tuple(math.prod(images.shape[n + 1 :]) for n in x.places((1, 2, 3)))

    a_row = down.taps * across.taps * channels * across.outputs * batch
    rows = down.outputs
    if rows * a_row > _VALUES_AT_ONCE:
        divisors = (n for n in range(1, rows + 1) if down.outputs % n == 0)
        rows = min(divisors, key=lambda n: abs(math.log(n * a_row / _VALUES_A_SLAB)))
    groups = channels // weights.shape[2]
    matrices = weights.reshape(-1, groups, weights.shape[3] // groups).swapaxes(0, 1)
    slabs = _Slabs(down, across, rows, steps, batch)
    return Laid(kernel(slabs.forward, slabs.backward, dtype)(images, matrices), CHWN)


class _Slabs(NamedTuple):
    """Its weights are (groups, taps x a group's inputs, a group's outputs)."""

    down: Window
    across: Window
    rows: int  # Of the output, in each slab.
    steps: tuple[int, ...]  # To the input's next row, column and channel, in values.
    batch: int

    @property
    def columns(self) -> int:
        """How many outputs' values lie side by side in the input, and are copied as one run."""
        return self.across.outputs if self.across.stride * self.steps[1] == self.batch else 1

    def forward(self, x: jax.Array, weights: jax.Array) -> tuple[jax.Array, ...]:
        features = len(weights) * weights.shape[2]
        shape = features, self.down.outputs, self.across.outputs, self.batch
        mixers = transposed(weights)
        kept = [self._patches(x, weights, 0)] if self.rows == self.down.outputs else []

        def step(slab: Any, out: jax.Array) -> jax.Array:
            part = matmul(mixers, kept[0] if kept else self._patches(x, weights, slab))
            start = slab * part.shape[2]
            return lax.dynamic_update_slice_in_dim(out, part, start, 2, **_NOT_NEGATIVE)

        out = self._loop(step, jnp.zeros(shape, jnp.float32).reshape(*mixers.shape[:2], -1))
        return out.reshape(shape), *kept

    def backward(
        self, gradient: jax.Array, x: jax.Array, weights: jax.Array, *kept: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        gradient = gradient.reshape(len(weights), weights.shape[2], -1)
        width = self.rows * self.across.outputs * self.batch

        def step(slab: Any, totals: Any) -> Any:
            own = lax.dynamic_slice_in_dim(gradient, slab * width, width, 2, **_NOT_NEGATIVE)
            of_weights = long_inner(kept[0] if kept else self._patches(x, weights, slab), own)
            of_patches = matmul(weights, own).reshape(-1, self.columns * self.batch)
            axes = lax.ScatterDimensionNumbers((1,), (), (0,))
            places = self._places(weights, slab)
            of_x = lax.scatter_add(totals[0], places, of_patches, axes, mode="promise_in_bounds")
            return of_x, totals[1] + of_weights

        zeros = tuple(jnp.zeros(s, jnp.float32) for s in [x.size, weights.shape])
        of_x, of_weights = self._loop(step, zeros)
        return of_x.reshape(x.shape), of_weights

    def _loop(self, step: Any, start: Any) -> Any:
        count = self.down.outputs // self.rows
        return step(0, start) if count == 1 else lax.fori_loop(0, count, step, start)

    def _places(self, weights: jax.Array, slab: Any) -> jax.Array:
        """Where each run of a slab's patches starts, by group, tap, channel and output."""
        down, across, rows, (row, column, channel), _ = self
        taps = np.add.outer(down.positions(1) * row, across.positions(1) * column).reshape(-1, 1)
        channels = np.arange(len(weights) * weights.shape[1] // len(taps))
        firsts = (taps + channels.reshape(len(weights), 1, -1) * channel).reshape(-1, 1)
        corners = (
            down.positions(rows)[0] * row,
            across.positions(across.outputs)[0, :: self.columns] * column,
        )
        moved = jnp.asarray(np.add.outer(*corners).ravel()) + slab * rows * down.stride * row
        return jnp.add(moved, firsts.astype(np.int32)).reshape(-1, 1)

    def _patches(self, x: jax.Array, weights: jax.Array, slab: Any) -> jax.Array:
        def gather(table: jax.Array, places: jax.Array) -> jax.Array:
            axes, run = lax.GatherDimensionNumbers((1,), (), (0,)), (self.columns * self.batch,)
            return lax.gather(table, places, axes, run, mode="promise_in_bounds")

        # Fused with the reshape, the gather would look up every value by itself.
        rows: jax.Array = apart(gather, x.ravel(), self._places(weights, slab))
        return rows.reshape(*weights.shape[:2], -1)
