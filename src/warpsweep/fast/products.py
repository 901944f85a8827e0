"""Matrix products in the forms that XLA computes quickly on the CPU, with float32 sums.

Its fast product does not take a transposed left side, which is what autodiff would give it.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike

from warpsweep.fast.fusion import kernel
from warpsweep.fast.layout import Laid, Rule, Step, has_floats


def matmul(left: Any, right: jax.Array) -> jax.Array:
    # Left implicit, the repetition would become one product over a transposed copy of `right`.
    left = jnp.broadcast_to(left, (*right.shape[:-2], *left.shape[-2:]))
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def inner(left: jax.Array, right: jax.Array) -> jax.Array:
    """`left @ right.mT`."""
    stack, last = tuple(range(left.ndim - 2)), (left.ndim - 1,)
    axes = (last, last), (stack, stack)
    return lax.dot_general(left, right, axes, preferred_element_type=jnp.float32)


def long_inner(left: jax.Array, right: jax.Array) -> jax.Array:
    """For long rows, with the sides in whichever order is faster.

    XLA repacks the right side, so that should be the smaller. But a result whose width is just
    past a multiple of 16, as 50 is, comes at half speed.
    """

    def cost(side: jax.Array) -> tuple[bool, int]:
        width = side.shape[-2]
        return width > 32 and -width % 16 > width / 5, width

    if cost(right) <= cost(left):
        return inner(left, right)
    swapped: jax.Array = lax.optimization_barrier(inner(right, left))
    return swapped.mT


def transposed(x: jax.Array) -> jax.Array:
    """Without the barrier, XLA would fold the transpose into the next product."""
    copied: jax.Array = lax.optimization_barrier(x.mT)
    return copied


def dense(x: Laid, weights: jax.Array, dtype: DTypeLike) -> Laid:
    """Mix the last axis by (inputs, outputs) weights. The smaller side is the one transposed."""
    last, (inputs, outputs) = len(x.order) - 1, weights.shape
    others = tuple(axis for axis in x.order if axis != last)
    sides = [x.shape[axis] for axis in others]
    few = math.prod(sides) < outputs

    def forward(x: jax.Array, weights: jax.Array) -> tuple[jax.Array]:
        if few:
            return (matmul(transposed(x.reshape(inputs, -1)), weights).reshape(*sides, -1),)
        return (matmul(transposed(weights), x.reshape(inputs, -1)).reshape(-1, *sides),)

    def backward(gradient: jax.Array, x: jax.Array, weights: jax.Array) -> Any:
        columns = x.reshape(inputs, -1)
        if few:
            rows = gradient.reshape(-1, outputs)
            return inner(weights, rows).reshape(x.shape), matmul(columns, rows)
        own = gradient.reshape(outputs, -1)
        return matmul(weights, own).reshape(x.shape), long_inner(columns, own)

    out = kernel(forward, backward, dtype)(x.in_order((last, *others)), weights)
    return Laid(out, (*others, last) if few else (last, *others))


def _dense_layer(step: Step, dtype: DTypeLike, x: Laid, weights: Laid) -> Laid | None:
    last = len(x.order) - 1
    is_layer = step.params["dimension_numbers"] == (((last,), (0,)), ((), ()))
    if not (is_layer and len(weights.order) == 2 and has_floats(step)):
        return None
    if x.is_plain and last != 1:  # No kernel has laid it out, so this would only add copies.
        return None
    out = dense(x.astype(jnp.float32), weights.astype(jnp.float32).plain, dtype)
    return out.astype(step.outvars[0].aval.dtype)


RULES: dict[str, Rule] = {"dot_general": _dense_layer}
