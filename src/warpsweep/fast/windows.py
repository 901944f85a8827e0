"""Where a sliding window reads, for convolution and pooling alike."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from warpsweep.fast.fusion import apart


class Window(NamedTuple):
    """Along one axis. Padding may be negative."""

    side: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        return (self.before + self.side + self.after - self.span) // self.stride + 1

    def reach(self, outputs: int) -> int:
        """How many positions so many outputs read."""
        return (outputs - 1) * self.stride + self.span

    def positions(self, outputs: int) -> NDArray[np.int32]:
        """(taps, outputs), counted from the start of the padding."""
        offsets = np.arange(self.taps)[:, None] * self.dilation
        return (offsets + np.arange(outputs) * self.stride).astype(np.int32)


Windows = Sequence[Window]  # One for each axis of an array.


def padded(x: jax.Array, windows: Windows, filling: float = 0) -> jax.Array:
    """Exactly what the windows read."""
    edges = [(w.before, w.reach(w.outputs) - w.before - w.side, 0) for w in windows]
    return _pad(x, filling, edges)


def taps(padded: jax.Array, windows: Windows) -> Iterator[jax.Array]:
    """What each tap reads, in row-major order. Each has the shape of the output."""
    for places in itertools.product(*(w.positions(w.outputs) for w in windows)):
        first, last = ([int(own[end]) for own in places] for end in (0, -1))
        yield lax.slice(padded, first, [n + 1 for n in last], [w.stride for w in windows])


def spread(
    term: Callable[..., jax.Array], outputs: Sequence[jax.Array], windows: Windows
) -> jax.Array:
    """For each input, the sum of `term(tap, *outputs)` over the outputs that read it.

    This is a window's gradient as one fused loop, with no scatter. Each axis is split in two, a
    stride and the place within it. `tap` numbers the tap that reads each place, or is -1.
    """
    lags = [math.ceil(w.span / w.stride) for w in windows]
    table = np.full([lag * w.stride for lag, w in zip(lags, windows, strict=True)], -1)
    numbers = np.arange(math.prod(w.taps for w in windows)).reshape([w.taps for w in windows])
    table[np.ix_(*(w.positions(1)[:, 0] for w in windows))] = numbers
    table = table.reshape(
        [n for lag, w in zip(lags, windows, strict=True) for n in (lag, w.stride)]
    )

    # Along each axis: the strides that hold inputs, and the outputs that may read those.
    firsts = [w.before // w.stride for w in windows]
    counts = [math.ceil((w.before % w.stride + w.side) / w.stride) for w in windows]
    edges = [
        (lag - 1 - first, first + count - w.outputs, 0)
        for w, lag, first, count in zip(windows, lags, firsts, counts, strict=True)
    ]

    def add_up(*readers: jax.Array) -> jax.Array:
        terms = []
        for lag in np.ndindex(*lags):
            tap = table[tuple(own for n in lag for own in (slice(n, n + 1), slice(None)))]
            starts = np.subtract(lags, lag) - 1
            if tap.max() >= 0:
                parts = (
                    lax.slice(one, starts.tolist(), (starts + counts).tolist()) for one in readers
                )
                terms.append(term(tap, *(jnp.expand_dims(p, range(1, tap.ndim, 2)) for p in parts)))
        sides = [count * w.stride for count, w in zip(counts, windows, strict=True)]
        whole = reduce(jnp.add, terms).reshape(sides)
        return whole[
            tuple(slice(w.before % w.stride, w.before % w.stride + w.side) for w in windows)
        ]

    readers = [_pad(one, 0, edges) for one in outputs]
    return apart(add_up, *readers) if max(lags) > 1 else add_up(*readers)


def _pad(x: jax.Array, filling: float, edges: Sequence[tuple[int, int, int]]) -> jax.Array:
    return lax.pad(x, np.array(filling, x.dtype), edges)
