"""Stock Flax layers, in random architectures."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from warpsweep.fast import rewritten

IMAGES = 3, 8, 6, 4


def squeeze_and_excite(x):
    return x * nn.sigmoid(nn.Dense(4)(nn.silu(nn.Dense(2)(x.mean((1, 2))))))[:, None, None]


def attention(x):
    return nn.MultiHeadAttention(2)(x.reshape(len(x), -1, 4)).reshape(x.shape)


def conv(*arguments, kind=nn.Conv, **options):
    return lambda x: kind(4, *arguments, **options)(x)


# Each keeps 4 channels, and takes an image of any size.
MIXERS = [
    conv((3, 3)),
    conv((1, 1), 2),
    conv((3, 2), (2, 1), padding="CIRCULAR"),
    conv((3, 3), padding="REFLECT", feature_group_count=4),
    conv((3, 3), kernel_dilation=2, feature_group_count=2),
    conv((2, 3), (2, 1), kind=nn.ConvTranspose, transpose_kernel=True),
    conv((3, 3), (1, 2), kind=nn.ConvTranspose, padding="CIRCULAR"),
    conv((2, 2), kind=nn.remat(nn.Conv), padding=((2, 0), (0, 1))),
    lambda x: nn.Dense(4)(nn.Conv(8, (2, 2), feature_group_count=4)(x)),
    lambda x: nn.WeightNorm(nn.Conv(4, (2, 2)))(x),
    lambda x: nn.SpectralNorm(nn.Conv(4, (2, 2)))(x, update_stats=True),
    lambda x: x + nn.jit(nn.Conv)(4, (1, 3))(x),
]
NORMS = [
    lambda x: nn.BatchNorm(use_running_average=False)(x),
    lambda x: nn.BatchNorm(use_running_average=True)(x),
    lambda x: nn.LayerNorm()(x),
    lambda x: nn.GroupNorm(2)(x),
    lambda x: nn.InstanceNorm()(x),
    lambda x: nn.RMSNorm()(x),
]
OTHERS = [
    partial(nn.max_pool, window_shape=(3, 3), strides=(2, 2), padding="SAME"),
    partial(nn.avg_pool, window_shape=(2, 2), padding="SAME", count_include_pad=False),
    squeeze_and_excite,
    attention,
    lambda x: nn.Dropout(0.3, deterministic=False)(x),
    lambda x: jnp.concatenate(jnp.split(x, 2, 3)[::-1], 3),
]


class Net(nn.Module):
    layers: tuple

    @nn.compact
    def __call__(self, x):
        for layer in self.layers:
            x = layer(x)
        return nn.Dense(3)(x.reshape(len(x), -1))


def random_net(seed):
    """Six seeds in a row take every layer."""
    rng = np.random.default_rng(seed // 6)
    mixers, norms, others = (rng.permutation(own)[seed % 6 :: 6] for own in (MIXERS, NORMS, OTHERS))
    return Net((mixers[0], *norms, nn.softplus, *others, mixers[1], nn.gelu))


def random_values(shapes):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype(x.dtype), shapes)


@pytest.mark.parametrize("seed", range(6))
def test_random_architectures(agrees, request, seed):
    if seed % 6:
        request.getfixturevalue("as_if_large")
    net, key, images = random_net(seed), jax.random.key(0), jnp.zeros(IMAGES)
    shapes = jax.eval_shape(net.init, key, images)
    variables = random_values(shapes)
    variables["batch_stats"] = jax.tree.map(np.abs, variables.get("batch_stats", {}))

    def apply(variables, images, key):
        return net.apply(variables, images, rngs={"dropout": key}, mutable="batch_stats")

    agrees(apply, variables, IMAGES, key, tolerance=3e-4)


def test_parameters_keep_their_names_and_shapes():
    net, arguments = random_net(0), (jax.random.key(0), jnp.zeros(IMAGES))
    assert jax.eval_shape(rewritten(net.init), *arguments) == jax.eval_shape(net.init, *arguments)


@pytest.mark.usefixtures("as_if_large")
def test_an_nnx_model(agrees):
    nnx = pytest.importorskip("flax.nnx", exc_type=(ImportError, AttributeError))

    def build():
        rngs = nnx.Rngs(0)
        layers = nnx.Conv(4, 4, (3, 3), rngs=rngs), nnx.BatchNorm(4, rngs=rngs), nnx.relu
        return nnx.Sequential(*layers, nnx.Linear(4, 3, rngs=rngs))

    graph, state = nnx.split(nnx.eval_shape(build))

    def apply(state, images):
        model = nnx.merge(graph, state, copy=True)
        return model(images), nnx.state(model, nnx.BatchStat)

    agrees(apply, random_values(state), IMAGES, tolerance=3e-4)
