from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from warpsweep.config.types import Activation
from warpsweep.errors import InputError
from warpsweep.models import CifarCNN, SimardCNN, build_model
from warpsweep.models.layers import activation

KEY = jax.random.key(0)


def shapes(net, image_shape):
    images = jnp.zeros((2, *image_shape))
    return jax.eval_shape(lambda: net.init_with_output(KEY, images, train=False))


@pytest.mark.parametrize(
    ("model", "image_shape", "count"),
    [
        ("simard_cnn", (29, 29, 1), 132_540),
        ("simard_cnn", (28, 28, 1), 132_540),
        ("simard_mlp", (28, 28, 1), 784 * 800 + 800 + 800 * 10 + 10),
        ("cifar_cnn", (32, 32, 3), 871_402),
    ],
)
def test_parameter_counts(configure, model, image_shape, count):
    _, params = shapes(
        build_model(configure(f"model={model}").model, 10, image_shape).module, image_shape
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == count


@pytest.mark.parametrize(("net", "side"), [(SimardCNN(7), 10), (CifarCNN(7), 16)])
def test_the_smallest_image_works_and_a_smaller_one_is_refused(net, side):
    logits, params = shapes(net, (side, 41, 2))
    assert logits.shape == (2, 7)
    assert all(leaf.size for leaf in jax.tree.leaves(params))
    with pytest.raises(InputError, match="too small"):
        shapes(net, (41, side - 1, 2))


@pytest.fixture(scope="module")
def cifar():
    images = np.random.default_rng(0).normal(size=(3, 32, 32, 3)).astype(np.float32)
    return images, jax.jit(lambda: CifarCNN(10).init(KEY, images, train=False))()["params"]


def test_cifar_net_equals_its_formula(cifar):
    images, params = cifar

    def conv(x, name):
        layout = "NHWC", "HWIO", "NHWC"
        kernel = params[name]["kernel"]
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=layout)

    x = nn.relu(conv(images, "conv1"))
    x = nn.max_pool(nn.relu(conv(x, "conv2")), (2, 2), (2, 2))
    x = nn.max_pool(nn.relu(conv(x, "conv3")), (2, 2), (2, 2))
    x = nn.tanh(x.reshape(3, -1) @ params["hidden"]["kernel"])
    logits = jax.jit(lambda: CifarCNN(10).apply({"params": params}, images, train=False))()
    np.testing.assert_allclose(logits, x @ params["output"]["kernel"], atol=1e-3)


def test_cifar_net_starts_as_keras_did_in_2015(cifar):
    _, params = cifar
    limits = [np.abs(params[f"conv{number}"]["kernel"]).max() for number in (1, 2, 3)]
    assert limits == pytest.approx([0.237, 0.085, 0.131], abs=1e-3)
    assert params["hidden"]["kernel"].std() == pytest.approx(0.05, rel=0.01)


def test_every_activation_is_a_different_function():
    values = {float(activation(name)(jnp.float32(-0.7))) for name in get_args(Activation)}
    assert len(values) == 8
