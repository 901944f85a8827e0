"""Each function gets an image that a kernel has laid out in its own order."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from warpsweep.fast import rewritten

pytestmark = pytest.mark.usefixtures("as_if_large")
SHAPES = (2, 4, 6, 4), (1, 1, 4, 4)


def conv(x, w):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))


def after_a_kernel(function):
    return lambda x, w: function(conv(x, w), w)


def shapes(x, w):
    shuffled = x.reshape(2, 4, 6, 2, 2).transpose(0, 1, 3, 2, 4).reshape(2, 8, 12, 1)
    return (
        shuffled,
        x.reshape(2, -1),
        x.reshape(1, 8, 1, 3, 8, 1).squeeze(2),
        x.reshape(3, 64),
        lax.reshape(x, (6, 32), (2, 0, 3, 1)),
        x[:1, :1, :1, :1].reshape(()),
        x[:, ::-1, 1::2, 1:],
        x[1, :, None, 2],
        lax.pad(x, w.sum(), [(0, 1, 0), (-1, 2, 1), (0, 0, 0), (1, 0, 0)]),
        jnp.concatenate([x, jnp.ones((2, 4, 1, 4)), x[:, :, :0]], 2),
        jnp.split(x, [1, 1], 3),
        jnp.stack([x, -x], 2),
        jnp.repeat(x, 2, 1),
        jnp.tile(x.mean((1, 2), keepdims=True), (1, 2, 3, 1)),
        jax.image.resize(x, (2, 6, 9, 4), "linear"),
        (x.max((0, 2)), x.min(3), x.sum(), x.argmax(1), x.cumsum(2)),
    )


def types(x, w):
    keys = jax.random.split(jax.random.key(0), (2, 3)).T.reshape(-1)[::-1]
    kept = jax.random.bernoulli(keys[1], 0.5, x.shape) & (x > -1)
    return (
        jnp.where(kept, x, 0) * 2,
        jnp.clip(x, -1, 1) ** 2 * lax.stop_gradient(x),
        lax.reduce_window(x.astype(int), 0, lax.add, (1, 2, 2, 1), (1,) * 4, "SAME"),
        jnp.fft.fft(x * 1j).real,
        conv(x[:0], w),
        (w, 1.5, 3, jnp.zeros(()), np.ones(2, "float32"), None),
    )


def normalisations(x, w):
    mean, scale = x.mean((0, 1, 2)), w[0, 0, 0]
    centred = x - mean
    return (
        centred * scale + w[0, 0, 1],
        (x - x.mean(3, keepdims=True)) * x.mean((1, 2), keepdims=True) + scale,
        (x[:1] - mean) * scale + x[:, :1, :1, :1],  # The bias adds an axis.
        (x[:1] - x[:, :1, :1, :1]) * scale + mean,
        (x - 1) * 2 + scale,
        centred * centred + scale,
    )


@jax.custom_jvp
def straight_through(x):
    return jnp.sign(x)


straight_through.defjvp(lambda x, tangents: (straight_through(*x), *tangents))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def reversed_conv(factor, x, w, count):
    return conv(x, w) * count, x.argmax(3), x.sum(1)


def reversed_backward(factor, saved, gradients):
    of_x, of_w = jax.vjp(conv, *saved)[1](gradients[0])
    return factor * of_x + gradients[2][:, None], 2 * of_w, None


reversed_conv.defvjp(lambda f, x, w, n: (reversed_conv(f, x, w, n), (x, w)), reversed_backward)


def own_derivatives(x, w):
    zeros = x - lax.stop_gradient(x)
    return straight_through(x), jax.nn.relu(zeros), reversed_conv(-0.5, x, w, 3)


def symbolic_zeros(x, w):
    """Neither a constant's derivative nor an unused output's may be taken."""

    @jax.custom_jvp
    def scaled(x, y):
        return x * y, jnp.sqrt(x * 0)

    @partial(scaled.defjvp, symbolic_zeros=True)
    def _(primals, tangents):
        is_constant = isinstance(tangents[1], jax.custom_derivatives.SymbolicZero)
        along = tangents[0] * primals[1] * (1 if is_constant else 2)
        return scaled(*primals), (along, tangents[0] / (primals[0] * 0))

    return scaled(x, jnp.full(x.shape, 3.0))[0]


def nested(x, w):
    def block(x, w, count):
        return jax.nn.relu(checkpoint_name(jax.jit(conv)(x, w), "kept")) * count, w, 2.0

    policies = jax.checkpoint_policies
    for policy in None, policies.dots_saveable, policies.save_only_these_names("kept"):
        x, w, _ = jax.checkpoint(block, policy=policy)(x, w, 2)
    return jax.checkpoint(lambda x: jax.checkpoint(conv)(x, w), prevent_cse=False)(x)


def loops(x, w):
    x, means = lax.scan(lambda x, _: (jnp.tanh(conv(x, w)), x.mean()), x, length=2)
    return lax.cond(means[0] > 0, jnp.sin, jax.nn.relu, x), means


def differentiating(x, w):
    def energy(x, w):
        return jnp.sum(jax.nn.softplus(jax.checkpoint(conv)(x, jnp.tile(w, (2, 2, 1, 1)) / 4)))

    return jax.grad(energy, (0, 1))(x, w), jax.jvp(partial(energy, x), [w], [w])


def short_floats(x, w):
    return [conv(x.astype(kind), w.astype(kind)) for kind in ("bfloat16", "float16")]


@pytest.mark.parametrize(
    "function", [shapes, normalisations, own_derivatives, symbolic_zeros, nested, differentiating]
)
def test_covered_functions(agrees, function):
    agrees(after_a_kernel(function), *SHAPES)


@pytest.mark.parametrize("function", [types, loops])
def test_what_has_no_rule_runs_as_written(agrees, function):
    agrees(after_a_kernel(function), *SHAPES, covered=False)


def test_layers_in_short_floats(agrees):
    agrees(after_a_kernel(short_floats), *SHAPES, tolerance=2e-2)


@pytest.mark.parametrize("function", [normalisations, own_derivatives, nested])
def test_under_vmap(agrees, function):
    around = partial(jax.vmap, in_axes=(0, None))
    agrees(after_a_kernel(function), (3, *SHAPES[0]), SHAPES[1], around=around)


OLDER_JAX = pytest.mark.skipif(jax.__version_info__ >= (0, 11), reason="It fails as written too.")


@pytest.mark.parametrize("kind", ["jvp", "vjp", "backward", pytest.param("loop", marks=OLDER_JAX)])
def test_a_derivative_that_closes_over_a_value_of_the_model(agrees, kind):
    def function(x, w):
        noise = jax.random.normal(jax.random.key(0), x.shape)
        if kind in ("jvp", "loop"):
            noisy = jax.custom_jvp(lambda x: 2 * x + noise)
            noisy.defjvp(lambda x, tangents: (2 * x[0] + noise, tangents[0] * noise))
        else:
            noisy = jax.custom_vjp(lambda x: x + noise if kind == "vjp" else x)
            noisy.defvjp(lambda x: (noisy(x), None), lambda _, gradient: (gradient * noise,))
        y = conv(x, w)
        return lax.map(noisy, y[None]) if kind == "loop" else noisy(y)

    agrees(function, *SHAPES, covered=False)


def test_a_callback_runs_once_and_sees_the_model_s_layout():
    seen = []

    def function(x, w):
        y = conv(x, w)
        jax.debug.callback(seen.append, y)
        return y.sum()

    x, w = (np.random.default_rng(0).normal(size=shape).astype("float32") for shape in SHAPES)
    jax.block_until_ready(jax.jit(jax.grad(rewritten(function)))(x, w))
    jax.effects_barrier()
    np.testing.assert_allclose(np.stack(seen), conv(x, w)[None], atol=1e-5)
