"""Steer which operations XLA joins into one loop on the CPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.experimental.xla_metadata import set_xla_metadata
from jax.typing import DTypeLike


def apart(function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, in loops of its own. `optimization_barrier` does not stop fusion."""
    outputs = jax.jit(function)(*arrays)
    return jax.tree.map(partial(set_xla_metadata, inlineable="false"), outputs)


def rounded(x: Any, dtype: DTypeLike) -> jax.Array:
    """`astype`, in fewer operations than XLA takes for bfloat16. It has no derivative."""
    if x.dtype != jnp.float32 or dtype != jnp.bfloat16:
        return jnp.asarray(x, dtype)
    bits = lax.bitcast_convert_type(x, jnp.uint32)
    # Rounding up would carry some NaNs, such as XLA's log(-1), over to zero.
    nearest = jnp.where(jnp.isnan(x), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return lax.bitcast_convert_type(nearest.astype(jnp.uint16), dtype)


def kernel(
    forward: Callable[[jax.Array, jax.Array], tuple[jax.Array, ...]],
    backward: Callable[..., tuple[jax.Array, jax.Array]],
    dtype: DTypeLike = jnp.float32,
) -> Callable[[jax.Array, jax.Array], jax.Array]:
    """A layer of `(x, weights)` with a written gradient. Both directions run apart.

    `forward` gives the output and anything else to keep. `backward` takes the output's gradient,
    `x`, `weights` and what was kept.

    A kernel's reshapes merge the batch with other axes. Fused with the layers around it, they
    would have those find each value's place by division, which is several times slower. Rounding
    to `dtype` is left to those layers, where it costs no pass of its own.
    """

    def run(*arrays: jax.Array) -> tuple[jax.Array, Any]:
        inputs = [rounded(one, dtype) for one in arrays]
        output, *kept = apart(forward, *inputs)
        return output, (*inputs, *kept)

    def run_and_note(x: Any, weights: Any) -> tuple[jax.Array, Any]:
        output, saved = run(x.value, weights.value)
        return output, (saved, () if x.perturbed else None)

    def pull_back(noted: Any, gradient: Any) -> Any:
        saved, wants_x = noted[0], noted[1] is not None

        def wanted(*arrays: jax.Array) -> Any:
            """XLA does not look into the call to see that nothing reads the images' gradient."""
            of_x, of_weights = backward(*arrays)
            return of_x if wants_x else None, of_weights

        if isinstance(gradient, SymbolicZero):
            return None, None
        return apart(wanted, rounded(gradient, dtype), *saved)

    function = jax.custom_vjp(lambda x, weights: run(x, weights)[0])
    function.defvjp(run_and_note, pull_back, symbolic_zeros=True)
    return function
