"""Each fast layer against the stock one, in values and gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from warpsweep.models.convolution import convolve_by_fourier, convolve_by_patches
from warpsweep.models.layers import Dense, Dropout, max_pool
from warpsweep.models.winograd import convolve_by_winograd


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def assert_same_function(fast, stock, *arguments, tolerance=1e-5):
    weights = normal(*jax.eval_shape(stock, *arguments).shape)

    def value_and_gradients(function):
        value, backward = jax.vjp(function, *arguments)
        return value, *backward(weights)

    results = jax.jit(lambda: [value_and_gradients(f) for f in (fast, stock)])()
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())


def stock_conv(x, kernel, stride=1):
    layer = nn.Conv(len(kernel), kernel.shape[1:3], stride, "VALID", use_bias=False)
    params = {"params": {"kernel": kernel.transpose(1, 2, 3, 0)}}
    return layer.apply(params, x.swapaxes(0, 3)).swapaxes(0, 3)


@pytest.mark.parametrize(
    ("shape", "size", "stride", "extend"),
    [
        ((1, 28, 28, 4), 5, 2, (1, 1)),
        ((5, 13, 13, 3), 5, 2, (0, 0)),
        ((3, 10, 15, 1), 5, 2, (3, 2)),
        ((2, 8, 11, 6), 3, 1, (0, 0)),
    ],
)
@pytest.mark.parametrize("features", [7, 18])
def test_convolution_by_patches(shape, size, stride, extend, features):
    def stock(x, kernel):
        extended = jnp.pad(x, [(0, 0), (0, extend[0]), (0, extend[1]), (0, 0)], "edge")
        return stock_conv(extended, kernel, stride)

    def fast(x, kernel):
        return convolve_by_patches(x, kernel, stride, extend)

    assert_same_function(fast, stock, normal(*shape), normal(features, size, size, shape[0]))


@pytest.mark.parametrize(
    ("shape", "size"),
    [((32, 28, 28, 2), 5), ((3, 9, 12, 5), 3), ((4, 12, 7, 1), 5), ((2, 3, 3, 2), 3)],
)
def test_convolution_by_fourier(shape, size):
    kernel = normal(6, size, size, shape[0])
    assert_same_function(convolve_by_fourier, stock_conv, normal(*shape), kernel)


@pytest.mark.parametrize("size", [(1, 1), (4, 4), (7, 3), (16, 16), (61, 17)])
@pytest.mark.parametrize("batch", [3, 4], ids=["tiles in the batch", "a kernel a tile"])
def test_convolution_by_winograd(size, batch):
    def stock(x, kernel):
        layout = "HWCN", "OHWI", "HWCN"
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)

    arguments = normal(*size, 5, batch), normal(7, 3, 3, 5)
    assert_same_function(convolve_by_winograd, stock, *arguments, tolerance=3e-4)


@pytest.mark.parametrize("shape", [(3, 8, 6, 2), (2, 7, 9, 3), (2, 1, 5, 3), (1, 1, 1, 2)])
def test_max_pool(shape):
    window = tuple(min(side, 2) for side in shape[1:3])

    def stock(x):
        return nn.max_pool(x.swapaxes(0, 3), window, window).swapaxes(0, 3)

    assert_same_function(max_pool, stock, normal(*shape))


def test_tied_maxima_pass_the_gradient_on_once():
    gradient = jax.grad(lambda x: max_pool(x).sum())(jnp.ones((1, 2, 2, 1)))
    assert sorted(gradient.ravel()) == [0, 0, 0, 1]


def test_dense():
    def fast(x, kernel, bias):
        return Dense(5).apply({"params": {"kernel": kernel, "bias": bias}}, x)

    def stock(x, kernel, bias):
        params = {"params": {"kernel": kernel.T, "bias": bias}}
        return nn.Dense(5).apply(params, x.reshape(24, -1).T).T

    assert_same_function(fast, stock, normal(2, 3, 4, 6), normal(5, 24), normal(5))


@jax.jit
def drop(x, rate):
    return Dropout(rate).apply({}, x, train=True, rngs={"dropout": jax.random.key(0)})


@pytest.mark.parametrize("rate", [0.0, 0.001, 0.25, 0.9])
def test_dropout_with_a_traced_rate_behaves_as_the_stock_one(rate):
    ones = jnp.ones((1000, 1000))
    stock = nn.Dropout(rate).apply({}, ones, False, rngs={"dropout": jax.random.key(0)})
    ours = drop(ones, rate)
    assert np.mean(ours == 0) == pytest.approx(float(np.mean(stock == 0)), rel=0.1, abs=1e-6)
    assert np.mean(ours == 0) == pytest.approx(rate, abs=2e-3)
    assert ours.max() == pytest.approx(float(stock.max()), rel=1e-3)
    np.testing.assert_array_equal(jax.grad(lambda x: drop(x, rate).sum())(ones), ours)
    np.testing.assert_array_equal(Dropout(rate).apply({}, ones, train=False), ones)
