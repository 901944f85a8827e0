from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from warpsweep.fast import rewritten, winograd
from warpsweep.fast.fusion import rounded

NHWC = "NHWC", "HWIO", "NHWC"


def convolution(strides=(1, 1), padding="SAME", dimension_numbers=NHWC, **options):
    return lambda x, w: lax.conv_general_dilated(
        x, w, strides, padding, dimension_numbers=dimension_numbers, **options
    )


def random_convolution(rng, kind):
    """The function and its arguments' shapes, with the axes in any order."""

    def pair(low, high):
        return rng.integers(low, high + 1, 2).tolist()

    plain = kind == "winograd"
    sizes = [1, 1] if kind == "pointwise" else pair(1, 4)
    strides, dilation = ([1, 1], [1, 1]) if plain else (pair(1, 3), pair(1, 2))
    factors = [2, int(rng.integers(1, 4))] if kind == "transposed" else [1, 1]
    sides, padding = pair(1, 13 if plain else 7), [pair(-2, 5), pair(-2, 5)]
    room = np.subtract(sides, 1) * factors + np.sum(padding, 1) - np.subtract(sizes, 1) * dilation
    if room.min() < 0:
        return random_convolution(rng, kind)
    groups = 1 if kind == "pointwise" else int(rng.integers(1, 4))
    inputs, outputs = (1, 1) if kind == "depthwise" else pair(1, 3)
    side = dict(zip("HW", sides, strict=True), N=int(rng.choice([1, 2, 3])), C=groups * inputs)
    size = dict(zip("HW", sizes, strict=True), I=inputs, O=groups * outputs)
    orders = ["".join(rng.permutation(list(own))) for own in NHWC]
    numbers = lax.ConvDimensionNumbers(
        *(tuple(map(o.index, s)) for o, s in zip(orders, ["NCHW", "OIHW", "NCHW"], strict=True))
    )
    options = {"lhs_dilation": factors, "rhs_dilation": dilation, "feature_group_count": groups}
    function = convolution(strides, padding, numbers, **options)
    return function, tuple(map(side.get, orders[0])), tuple(map(size.get, orders[1]))


KINDS = ["pointwise", "depthwise", "patches", "winograd", "transposed"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_random_convolutions(agrees, request, monkeypatch, kind, seed):
    if seed % 2:
        request.getfixturevalue("as_if_large")
    if kind != "transposed":
        monkeypatch.setattr(winograd, "pays", lambda *_: kind == "winograd")
    case = random_convolution(np.random.default_rng([seed, KINDS.index(kind)]), kind)
    agrees(*case, tolerance=2e-4 if kind == "winograd" else 2e-5)


# Shapes for which each kernel is chosen, with several tiles or slabs.
LAYERS = {
    "pointwise": (convolution(), (3, 4, 5, 6), (1, 1, 6, 4)),
    "depthwise": (convolution((2, 1), feature_group_count=3), (2, 5, 4, 3), (3, 2, 1, 3)),
    "patches": (convolution((2, 2), feature_group_count=2), (3, 8, 5, 4), (3, 3, 2, 6)),
    "winograd": (convolution(), (2, 11, 8, 8), (3, 3, 8, 8)),
    "transposed": (
        convolution(padding=[(2, 1)] * 2, lhs_dilation=(2, 2)),
        (2, 3, 4, 2),
        (3, 3, 2, 2),
    ),
    "dense": (jnp.dot, (3, 5), (5, 7)),
}


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("kind", LAYERS)
def test_kernels_under_vmap(agrees, kind):
    function, x, w = LAYERS[kind]
    mapped = partial(jax.vmap, in_axes=(0, None))
    steps = agrees(
        function, (2, 2, *x), (2, *w), around=lambda f: jax.vmap(mapped(f)), tolerance=2e-4
    )
    if kind in ("patches", "winograd"):
        assert "scan" in {step.primitive.name for step in steps}


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("kind", ["depthwise", "patches", "winograd", "transposed"])
def test_kernels_where_a_model_has_enabled_64_bits(agrees, kind):
    with jax.enable_x64():
        agrees(*LAYERS[kind], tolerance=2e-4)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("kind", LAYERS)
def test_a_value_that_is_not_finite_shows(kind, dtype):
    function, x, w = LAYERS[kind]
    run = jax.jit(rewritten(function, dtype=dtype))
    # XLA's logarithm of a negative number is the NaN that has every bit set.
    for bad in np.inf, np.nan, np.int32(-1).view("float32"):
        images = np.ones(x, "float32")
        images.flat[0] = bad
        assert not np.isfinite(run(images, np.ones(w, "float32"))[0]).all()


def test_a_convolution_with_a_set_precision_keeps_whole_numbers_whole():
    _, x, w = LAYERS["winograd"]
    function, arrays = convolution(precision="highest"), [np.ones(s, "float32") for s in (x, w)]
    found = jax.jit(rewritten(function, dtype=jnp.bfloat16))(*arrays)
    np.testing.assert_array_equal(found, function(*arrays))


@pytest.mark.parametrize("sides", [(5,), (3, 2, 3)])
def test_other_ranks_run_as_written(agrees, sides):
    def function(x, w):
        return lax.conv(x, w, [1] * len(sides), "SAME")

    agrees(function, (2, 3, *sides), (4, 3, *[2] * len(sides)), covered=False)


def pooling(kind, sizes, strides, padding, dilation=None):
    start = {lax.add: 0.0, lax.max: -np.inf, lax.min: np.inf}[kind]
    return lambda x: lax.reduce_window(x, start, kind, sizes, strides, padding, None, dilation)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", [lax.add, lax.max, lax.min])
def test_random_pooling_with_ties(agrees, kind, seed):
    rng = np.random.default_rng([seed, len(kind.__name__), ord(kind.__name__[1])])
    sizes, strides = rng.integers(1, 6 if seed % 2 else 4, 2), rng.integers(1, 5, 2)
    # JAX has no gradient for a dilated maximum.
    dilation = rng.integers(1, 3 if kind is lax.add else 2, 2)
    padding = rng.integers(0, sizes + 1, (2, 2)).T.tolist()
    sides = (sizes - 1) * dilation + rng.integers(1, 6, 2)
    x = rng.choice([-1, 0, 0, 1], (2, *sides, 3)).astype("float32")
    sizes, strides, dilation = ([1, *own.tolist(), 1] for own in (sizes, strides, dilation))
    agrees(pooling(kind, sizes, strides, [(0, 0), *padding, (0, 0)], dilation), x)


@pytest.mark.parametrize("size", [2, 4])
def test_a_maximum_passes_over_minus_infinity_but_not_nan(agrees, size):
    function = pooling(lax.max, (size, size), (2, 2), "VALID")
    x = np.random.default_rng(0).choice([-np.inf, -np.inf, -np.inf, 1], (6, 8)).astype("float32")
    agrees(function, x)
    x[1, 1] = np.nan
    assert np.isnan(rewritten(function)(x)[0, 0])


def test_a_sum_of_short_floats_rounds_once():
    x = jnp.asarray(np.random.default_rng(0).normal(3, 1, (16, 32)), jnp.bfloat16)
    found = jax.jit(rewritten(pooling(lax.add, (16, 16), (16, 16), "VALID")))(x)
    expected = np.asarray(x, float).reshape(16, 2, 16).sum((0, 2))
    assert found.dtype == x.dtype
    np.testing.assert_allclose(np.asarray(found[0], float), expected, rtol=2**-8)


def test_a_dilated_maximum_with_negative_padding():
    function = pooling(lax.max, (2, 3), (1, 2), [(-1, 2), (1, -2)], (2, 2))
    x = np.random.default_rng(0).normal(size=(6, 9)).astype("float32")
    np.testing.assert_array_equal(jax.jit(rewritten(function))(x), function(x))


def test_rounding_is_that_of_astype():
    bits = np.random.default_rng(0).integers(2**32, size=4096, dtype="uint32")
    ties = bits & 0xFFFF0000 | 0x8000
    edges = np.array([0, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF], "uint32")
    x = jnp.asarray(np.concatenate([bits, ties, edges]).view("float32"))
    found, expected = rounded(x, jnp.bfloat16), x.astype(jnp.bfloat16)
    np.testing.assert_array_equal(found.astype("float32"), expected.astype("float32"))


def operands(steps):
    products = [s for s in steps if s.primitive.name in ("dot_general", "conv_general_dilated")]
    return {atom.aval.dtype.name for step in products for atom in step.invars}


@pytest.mark.parametrize("kind", ["pointwise", "patches", "winograd", "transposed", "dense"])
def test_bfloat16_kernels(agrees, monkeypatch, kind):
    monkeypatch.setattr(winograd, "_WIDE", 8)
    steps = agrees(
        *LAYERS[kind], dtype=jnp.bfloat16, tolerance=3e-2 if kind == "winograd" else 1e-2
    )
    assert "bfloat16" in operands(steps)


@pytest.mark.parametrize("kind", ["patches", "dense"])
def test_bfloat16_without_the_kernels(agrees, kind):
    options = {"fast": False, "dtype": jnp.bfloat16, "covered": kind == "dense"}
    assert operands(agrees(*LAYERS[kind], tolerance=1e-2, **options)) == {"bfloat16"}


@pytest.mark.parametrize("fast", [False, True])
def test_a_product_with_a_set_precision_stays_in_float32(agrees, fast):
    function = partial(jnp.dot, precision="highest")
    assert operands(agrees(function, (3, 5), (5, 4), fast=fast, dtype=jnp.bfloat16)) == {"float32"}
