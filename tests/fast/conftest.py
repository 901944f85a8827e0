import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest

from warpsweep.fast import broadcasting, patches, rewritten

SLOW = {"conv_general_dilated", "reduce_window", "select_and_scatter"}


def random_like(tree, seed=0):
    """A shape stands for a float32 array. Arrays are kept."""
    rng = np.random.default_rng(seed)
    return [rng.normal(size=x).astype("float32") if type(x) is tuple else x for x in tree]


def with_gradients(function):
    """Each float output has its own fixed weights, so that a misplaced value shows."""

    def loss(*arguments):
        outputs, rng = function(*arguments), np.random.default_rng(1)
        floats = [y for y in jax.tree.leaves(outputs) if jnp.result_type(y).kind in "fV"]
        terms = [jnp.sum(y * rng.normal(size=np.shape(y)).astype("float32")) for y in floats]
        return sum(terms), outputs

    def run(*arguments):
        numbers = [n for n, x in enumerate(arguments) if is_float(x)]
        return jax.grad(loss, numbers, has_aux=True)(*arguments)

    return run


def is_float(tree):
    return all(jnp.issubdtype(x.dtype, jnp.floating) for x in jax.tree.leaves(tree))


def steps_of(jaxpr):
    for step in jaxpr.eqns:
        yield step
        for inner in jax.extend.core.jaxprs_in_params(step.params):
            yield from steps_of(inner)


def evaluate(function, arguments):
    """The results, and all the steps that they took."""
    traced = jax.jit(function).trace(*arguments)
    compiled = traced.lower().compile({"xla_backend_optimization_level": 0})
    return compiled(*arguments), list(steps_of(traced.jaxpr.jaxpr))


def assert_close(found, expected, tolerance):
    """Relative to each array's largest value. Some gradients are zero but for rounding."""
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)


@pytest.fixture
def agrees():
    """Compares values and gradients with the untouched function's, and gives the steps taken."""

    def check(function, *arguments, tolerance=2e-5, covered=True, around=lambda f: f, **options):
        arguments = random_like(arguments)
        expected, _ = evaluate(with_gradients(around(function)), arguments)
        found, steps = evaluate(with_gradients(around(rewritten(function, **options))), arguments)
        assert_close(found, expected, tolerance)
        slow = {s.primitive.name for s in steps if s.primitive.name.startswith(tuple(SLOW))}
        assert bool(slow) != covered, slow
        return steps

    return check


@pytest.fixture
def as_if_large(monkeypatch):
    """Tiny arrays take the paths of large ones."""
    monkeypatch.setattr(broadcasting, "_LARGE", 8)
    monkeypatch.setattr(patches, "_VALUES_AT_ONCE", 8)
    monkeypatch.setattr(patches, "_VALUES_A_SLAB", 256)
