"""Flax's `Dropout`, as it runs inside a trial."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from warpsweep.fast import rewritten
from warpsweep.models.dropout import traceable_dropout

KEY, OTHER = jax.random.split(jax.random.key(0))
ONES = jnp.ones((6, 5, 4, 3))


def dropped(layer, x=ONES, rngs=None, **arguments):
    with traceable_dropout():
        return layer.apply({}, x, rngs=rngs or {"dropout": KEY}, **arguments)


@pytest.mark.parametrize("rate", [0.0, 0.001, 0.25, 0.9, 1.0])
def test_a_traced_rate_behaves_as_in_flax(rate):
    drop = jax.jit(lambda x, rate: dropped(nn.Dropout(rate), x, deterministic=False))
    ones = jnp.ones((1000, 1000))
    stock = nn.Dropout(rate).apply({}, ones, False, rngs={"dropout": KEY})
    ours = drop(ones, rate)
    assert np.mean(ours == 0) == pytest.approx(rate, rel=0.1, abs=1e-6)
    assert np.mean(ours == 0) == pytest.approx(float(np.mean(stock == 0)), abs=2e-3)
    assert ours.max() == pytest.approx(float(stock.max()), rel=1e-3)
    np.testing.assert_array_equal(jax.grad(lambda x: drop(x, rate).sum())(ones), ours)
    np.testing.assert_array_equal(dropped(nn.Dropout(rate), ones, deterministic=False), ours)
    np.testing.assert_array_equal(dropped(nn.Dropout(rate), ones, deterministic=True), ones)


def test_its_options_keep_their_meaning():
    layer = partial(nn.Dropout, 0.5, deterministic=False)
    maps = dropped(layer(broadcast_dims=(1, -2)))
    assert (maps == maps[:, :1, :1]).all()
    assert set(np.unique(maps)) == {0, 2}
    given = dropped(layer(), rng=OTHER)
    assert (given == dropped(layer(), rngs={"dropout": OTHER}, rng=OTHER)).all()
    assert (given != dropped(layer(), rng=KEY)).any()
    own = dropped(layer(rng_collection="own"), rngs={"dropout": OTHER, "own": KEY})
    assert (own == dropped(layer())).all()
    assert dropped(layer(), ONES.astype(jnp.bfloat16)).dtype == jnp.bfloat16
    assert dropped(layer(), jnp.float32(1)) in (0, 2)
    with pytest.raises(ValueError, match="deterministic"):
        dropped(nn.Dropout(0.5))


def test_a_subclass_runs_as_written():
    class Never(nn.Dropout):
        def __call__(self, x):
            return x + self.rate

    class Negated(nn.Dropout):
        def __call__(self, x):
            return -super().__call__(x, deterministic=False)

    assert (dropped(Never(0.5)) == 1.5).all()
    negated = jax.jit(lambda rate: dropped(Negated(rate)))(0.5)
    assert (negated == -dropped(nn.Dropout(0.5), deterministic=False)).all()


class Block(nn.Module):
    rate: float

    @nn.compact
    def __call__(self, x, _=None):
        return nn.Dropout(self.rate, deterministic=False)(x), None


@pytest.mark.parametrize(
    ("lift", "kept", "is_traced"),
    [
        (lambda block: block, 2, True),
        (nn.remat, 2, True),
        (partial(nn.scan, split_rngs={"dropout": True}, length=2), 4, True),
        (nn.jit, 2, False),  # It hashes a module's fields.
    ],
)
def test_the_mask_is_the_same_with_and_without_the_pass(lift, kept, is_traced):
    def run(x, rate):
        return dropped(lift(Block)(rate if is_traced else 0.5), x)[0]

    plain, fast = (jax.jit(function)(ONES, 0.5) for function in (run, rewritten(run)))
    np.testing.assert_array_equal(plain, fast)
    assert np.mean(plain == kept) == pytest.approx(1 / kept, abs=0.1)
    assert set(np.unique(plain)) == {0, kept}


def test_an_nnx_rate_is_traced_and_is_no_state():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    from warpsweep.models.nnx_network import NnxNetwork

    class Negated(nnx.Dropout):
        def __call__(self, x, rngs):
            return -super().__call__(x, rngs=rngs)

    class Net(nnx.Module):
        def __init__(self, rate, rngs):
            self.maps = nnx.Dropout(rate, broadcast_dims=(1, 2), rngs=rngs)
            self.negated = Negated(rate)

        def __call__(self, x, rngs):
            return self.maps(x), self.negated(x, rngs)

    def run(rate, key):
        network = NnxNetwork(partial(Net, rate=rate, rngs=None))
        variables = network.init(KEY, ONES)
        assert variables.keys() == {"built_from"}
        return jnp.stack(network.apply(variables, ONES, key)[0])

    maps, negated = outputs = jax.jit(run)(0.5, OTHER)
    assert (set(np.unique(maps)), set(np.unique(negated))) == ({0, 2}, {0, -2})
    assert (maps == maps[:, :1, :1]).all()
    np.testing.assert_array_equal(run(0.5, OTHER), outputs)
    np.testing.assert_array_equal(jax.jit(run)(0.5, None), [ONES, -ONES])
