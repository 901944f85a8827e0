"""Choose a convolution's kernel from its shapes alone, so that a rerun gives the same bits."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from warpsweep.fast import depthwise, patches, winograd
from warpsweep.fast.layout import CHWN, HWCN, Laid, Rule, Step, has_floats
from warpsweep.fast.products import dense
from warpsweep.fast.windows import Window, padded, taps


def _convolution(step: Step, dtype: DTypeLike, x: Laid, kernel: Laid) -> Laid | None:
    given = step.params
    if len(x.order) != 4 or given["batch_group_count"] > 1 or not has_floats(step):
        return None
    (n, c, *sides), (o, i, *sizes), out = given["dimension_numbers"]
    x = x.astype(jnp.float32).transpose((n, *sides, c))
    weights = kernel.astype(jnp.float32).transpose((*sizes, i, o)).plain
    columns = x.shape[1:3], weights.shape[:2], given["window_strides"], given["rhs_dilation"]
    down, across = map(Window, *columns, *zip(*given["padding"], strict=True))
    # Winograd's rounding errors are far larger than a plain sum's.
    convolve = partial(_convolve, dtype=dtype, exact=given["precision"] is not None)
    if max(given["lhs_dilation"]) > 1:
        y = _upsample(x, weights, (down, across), given["lhs_dilation"], convolve)
    else:
        y = convolve(x, weights, down, across)
    nhwc = out[0], *out[2:], out[1]
    return y.transpose([nhwc.index(axis) for axis in range(4)]).astype(step.outvars[0].aval.dtype)


def _convolve(
    x: Laid, kernel: jax.Array, down: Window, across: Window, dtype: DTypeLike, exact: bool
) -> Laid:
    batch, _, _, channels = x.shape
    height, width, inputs, outputs = kernel.shape
    groups = channels // inputs
    if height == width == groups == 1:
        windows = x.by_place([Window(batch), down, across, Window(channels)])
        x = Laid(next(taps(padded(x.array, windows), windows)), x.order)
        return dense(Laid(x.in_order(CHWN), CHWN), kernel[0, 0], dtype)
    if inputs == 1 and outputs == channels:
        return depthwise.convolve(x, kernel, down, across)
    if not exact and winograd.pays(down, across, channels, outputs, groups):
        return winograd.convolve(x, kernel, down, across, dtype)
    return patches.convolve(x, kernel, down, across, dtype)


def _upsample(
    x: Laid,
    kernel: jax.Array,
    windows: tuple[Window, Window],
    factors: tuple[int, int],
    convolve: Callable[..., Laid],
) -> Laid:
    """A transposed convolution, as an ordinary one that has an output for each new pixel's place.

    That skips the zeros which it would put between the pixels.
    """
    ordinary, wanted = [], []
    for axis, (w, factor) in enumerate(zip(windows, factors, strict=True)):
        outputs = w._replace(side=(w.side - 1) * factor + 1, stride=1).outputs
        # Output factor * q + r reads input q + t with tap (factor * t + before - r) / dilation.
        first, last = -(w.before // factor), (w.span - 1 - w.before + factor - 1) // factor
        count = last - first + 1
        before = factor - 1 - w.before - factor * first
        edges = [(0, 0, 0)] * kernel.ndim
        edges[axis] = before, factor * count - before - w.span, w.dilation - 1
        kernel = lax.pad(kernel, jnp.float32(0), edges)
        after = math.ceil(outputs / factor) + last - w.side
        ordinary.append(Window(w.side, count, before=-first, after=after))
        wanted.append(slice(0, outputs, w.stride))
    (down, across), (_, _, inputs, features) = ordinary, kernel.shape
    kernel = kernel.reshape(down.taps, factors[0], across.taps, factors[1], inputs, features)
    kernel = kernel[:, ::-1, :, ::-1].transpose(0, 2, 4, 5, 1, 3)
    y = convolve(x, kernel.reshape(*kernel.shape[:3], -1), down, across)
    batch, height, width, _ = y.shape
    y = y.reshape((batch, height, width, features, *factors)).transpose((0, 1, 4, 2, 5, 3))
    whole = y.in_order((1, 2, 3, 4, 5, 0)).reshape(height * factors[0], -1, features, batch)
    return Laid(whole[*wanted], HWCN)


RULES: dict[str, Rule] = {"conv_general_dilated": _convolution}
