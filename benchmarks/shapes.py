"""Each net's training step on one core, at many shapes, with the fast pass and without.

    python benchmarks/shapes.py

The share of the peak counts a direct convolution's arithmetic, forward and backward, against the
best of several large matrix products.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from measuring import describe_machine, print_table

from warpsweep.fast import rewritten
from warpsweep.models import CifarCNN, SimardCNN, SimardMLP
from warpsweep.models.dropout import traceable_dropout
from warpsweep.processes import worker_environment

SIMARD, MLP, CIFAR = SimardCNN(10), SimardMLP(10), CifarCNN(10)
CASES = [
    *((SIMARD, (batch, 29, 29, 1)) for batch in (128, 1, 7, 32, 1024)),
    (SimardCNN(10, (20, 64), 256), (50, 29, 29, 1)),
    *((SIMARD, (50, side, side, 3)) for side in (65, 129)),
    (MLP, (100, 28, 28, 1)),
    *((CIFAR, (batch, 32, 32, 3)) for batch in (50, 1, 7, 256, 1024)),
    *((CifarCNN(10, widths), (50, 32, 32, 3)) for widths in [(8, 12, 24), (64, 96, 128)]),
    *((CIFAR, (32, side, side, 3)) for side in (64, 128)),
]


def seconds_a_call(call: Callable[[], object]) -> float:
    jax.block_until_ready(call())
    times: list[float] = []
    while sum(times) < 0.5 or len(times) < 3:
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return min(times)


def images_a_second(net: nn.Module, shape: tuple[int, ...], *, fast: bool) -> float:
    key = jax.random.key(0)
    # The pass gets its images with the batch last, as in training.
    turn = partial(jnp.swapaxes, axis1=0, axis2=3 if fast else 0)
    images, labels = jax.random.normal(key, shape), jnp.arange(shape[0]) % 10
    state = [jax.jit(partial(net.init, train=False))(key, images[:1])["params"]]

    def apply(params: optax.Params, images: jax.Array, key: jax.Array) -> object:
        with traceable_dropout():
            return net.apply({"params": params}, turn(images), train=True, rngs={"dropout": key})

    @partial(jax.jit, donate_argnums=0)
    def step(params: optax.Params, images: jax.Array, key: jax.Array) -> optax.Params:
        def loss(params: optax.Params) -> jax.Array:
            logits = rewritten(apply, fast=fast)(params, images, key)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        return jax.tree.map(lambda p, g: p - 1e-4 * g, params, jax.grad(loss)(params))

    def call(images: jax.Array) -> optax.Params:
        state[0] = step(state[0], images, key)
        return state[0]

    return shape[0] / seconds_a_call(partial(call, turn(images)))


def operations_an_image(net: nn.Module, shape: tuple[int, ...]) -> int:
    images = jnp.zeros((1, *shape[1:]))
    _, found = net.init_with_output(
        jax.random.key(0), images, train=False, capture_intermediates=True, mutable=True
    )
    first, *rest = (
        math.prod(layer["kernel"].shape[:-1]) * found["intermediates"][name]["__call__"][0].size
        for name, layer in sorted(found["params"].items())
    )
    return 2 * (2 * first + 3 * sum(rest))  # The first layer's input needs no gradient.


def peak() -> float:
    def rate(side: int) -> float:
        square = jnp.ones((side, side))
        return 2 * side**3 / seconds_a_call(partial(jnp.matmul, square, square))

    return max(map(rate, (512, 1024, 2048)))


def row(net: nn.Module, shape: tuple[int, ...], peak: float) -> list[str]:
    ours, stock = (images_a_second(net, shape, fast=fast) for fast in (True, False))
    widths = ", ".join(map(str, [*getattr(net, "channels", ()), net.hidden]))
    share = ours * operations_an_image(net, shape) / peak
    work = [f"{type(net).__name__} ({widths})", f"{shape[1]} px", f"{shape[0]:,}"]
    return [*work, f"{ours:,.0f}", f"{ours / stock:.2f}x", f"{share:.0%}"]


def main() -> None:
    if "PJRT_NPROC" not in os.environ:  # A worker's variables are read as a process starts.
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | worker_environment(1))
    best = peak()
    print(f"{describe_machine()}; matrix products peak at {best / 1e9:.0f} GFLOP/s\n")
    heads = "Net", "Images", "Batch", "Images a second", "Gain from the pass", "Share of the peak"
    print_table(heads, (row(*case, best) for case in CASES))


if __name__ == "__main__":
    main()
