"""Schedules and updates against their textbook formulas."""

import jax
import numpy as np
import optax
import pytest

from warpsweep.models import CifarCNN, ModernCNN, SimardCNN, SimardMLP
from warpsweep.training.optimizing import Optimizer

STEPS = np.array([0, 9, 10, 19, 20, 39])


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("constant", np.ones(6)),
        ("step", [1, 1, 1, 1, 0.3, 0.3]),
        ("inverse_time", 1 / (1 + 0.1 * STEPS)),
        ("cosine", (1 + np.cos(np.pi * STEPS / 40)) / 2),
        ("linear", 1 - STEPS / 40),
    ],
)
def test_schedules(configure, schedule, factors):
    settings = f"schedule={schedule}", "lr=2", "step_epochs=2", "time_decay=0.1"
    config = configure(*(f"optimizer.{setting}" for setting in settings)).optimizer
    factor = Optimizer(config, steps=40, epochs=4, hidden_axes=None).factor
    assert [float(factor(step)) for step in STEPS] == pytest.approx(list(factors), rel=1e-4)


def descend(config):
    """Three steps on w squared over two, from w = 1, for a kernel and for a bias."""
    optimizer = Optimizer(
        config.with_values({"lr": 0.1, "schedule.target": "constant"}), 3, 1, None
    )
    params = {"kernel": np.ones((1, 1), np.float32), "bias": np.ones(1, np.float32)}
    state = optimizer.init(params)
    for step in range(3):
        params, state, _ = optimizer.step(step, params, state, params)
    return params["kernel"].item(), params["bias"].item()


@pytest.mark.parametrize("nesterov", [False, True])
def test_sgd(configure, nesterov):
    def expected(decay, w=1.0, velocity=0.0):
        for _ in range(3):
            gradient = w + decay * w
            velocity = 0.9 * velocity + gradient
            w -= 0.1 * (gradient + 0.9 * velocity if nesterov else velocity)
        return w

    overrides = "optimizer=sgd", "optimizer.weight_decay=0.5", f"optimizer.nesterov={nesterov}"
    assert descend(configure(*overrides).optimizer) == pytest.approx((expected(0.5), expected(0)))


@pytest.mark.parametrize(("b2", "eps"), [(0.999, 1e-8), (0.5, 0.1)])
def test_adamw(configure, b2, eps):
    def expected(decay, w=1.0, m=0.0, v=0.0):
        for t in (1, 2, 3):
            m, v = 0.9 * m + 0.1 * w, b2 * v + (1 - b2) * w**2
            w -= 0.1 * (m / (1 - 0.9**t) / ((v / (1 - b2**t)) ** 0.5 + eps) + decay * w)
        return w

    config = configure(
        "optimizer.weight_decay=0.5", f"optimizer.b2={b2}", f"optimizer.eps={eps}"
    ).optimizer
    assert descend(config) == pytest.approx((expected(0.5), expected(0)), rel=1e-4)


def test_muon_orthogonalises_hidden_kernels_and_leaves_the_rest_to_adam(configure):
    settings = "lr=0.5", "adam_lr=0.02", "weight_decay=0.1", "nesterov=false"
    config = configure("optimizer=muon", "train.epochs=2", *(f"optimizer.{s}" for s in settings))
    rng = np.random.default_rng(0)
    shapes = {"conv": (3, 2, 2, 5), "hidden": (4, 6), "output": (3, 4), "bias": (4,)}
    grads = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    stored = {name: np.moveaxis(grad, 0, -1) for name, grad in grads.items()}
    params = {name: np.ones_like(grad) for name, grad in stored.items()}
    optimizer = Optimizer.of(config, 1, params, num_classes=3)
    after, *_ = optimizer.step(1, stored, optimizer.init(params), params)
    updates = jax.tree.map(np.subtract, after, params)

    for name, grad in grads.items():
        if name in ("output", "bias"):
            expected = -0.01 * np.sign(grad)  # Half of adam_lr, as the schedule is at half of lr.
        else:
            left, values, right = np.linalg.svd(grad.reshape(len(grad), -1), full_matrices=False)
            values /= np.linalg.norm(values)
            for _ in range(3):
                values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
            expected = -0.25 * (((left * values) @ right).reshape(grad.shape) + 0.1)
        np.testing.assert_allclose(np.moveaxis(updates[name], -1, 0), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("net", "hidden"),
    [
        (SimardMLP(3, hidden=3), {"hidden"}),
        (SimardCNN(3, (3, 3), hidden=3), {"conv1", "conv2", "hidden"}),
        (CifarCNN(3, (3, 3, 3), hidden=3), {"conv1", "conv2", "conv3", "hidden"}),
        (ModernCNN(3, (3,)), {"conv1a", "conv1b"}),
    ],
)
def test_a_layer_as_wide_as_the_classes_is_still_hidden(configure, net, hidden):
    images = np.zeros((1, 16, 16, 3), np.float32)
    params = jax.eval_shape(lambda: net.init(jax.random.key(0), images, train=False))["params"]
    axes = Optimizer.of(configure(), 1, {"body": params}, num_classes=3).hidden_axes["body"]
    assert {path[0].key for path, _ in jax.tree.leaves_with_path(axes)} == hidden


def test_warm_up_matches_optax(configure):
    factor = Optimizer(configure("optimizer.warmup=0.25").optimizer, 40, 4, None).factor
    expected = optax.warmup_cosine_decay_schedule(0.0, 1.0, 10, 40)
    np.testing.assert_allclose(
        *([one(n) for n in range(40)] for one in (factor, expected)), atol=1e-6
    )


def test_clipping_comes_before_any_optimizer(configure):
    config = configure("optimizer=sgd", "optimizer.momentum=0", "optimizer.clip_norm=0.5")
    # The gradient's norm stays above 0.5, and its two parts equal.
    assert descend(config.optimizer) == pytest.approx((1 - 3 * 0.1 * 0.5 / 2**0.5,) * 2)
