"""Label smoothing, weight averaging and test-time flips, against their formulas."""

from functools import partial

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from warpsweep.training.batches import Batch, settings_of
from warpsweep.training.scorer import eval_logits

IMAGES = np.random.default_rng(0).normal(size=(6, 8, 8, 2)).astype(np.float32)
LABELS = np.arange(6) % 3
BATCH = Batch(IMAGES.swapaxes(0, 3), np.eye(3, dtype=np.float32)[LABELS].T, np.ones(6, bool))


def logits(trainer, state, images):
    return eval_logits(trainer.config, trainer.task, state.scored_variables, images)


@pytest.fixture(scope="module")
def begin(configure, make_trainer):
    def begin(*overrides):
        config = configure("train.batch_size=6", "train.epochs=2", *overrides)
        trainer, _ = make_trainer(config, (60, 8, 8, 2))
        return trainer, jax.jit(trainer.init)(settings_of(config, trainer.traced), IMAGES)

    return begin


def test_the_objective_is_smoothed_and_the_recorded_loss_is_not(begin):
    trainer, trial = begin("model=simard_mlp", "train.label_smoothing=0.3")
    objective, (recorded, _, _) = trainer.loss(trial.params, trial, BATCH, 0)
    log_p = log_softmax(logits(trainer, trial, BATCH.images), axis=1)
    plain = -log_p[np.arange(6), LABELS]
    assert recorded == pytest.approx(plain.sum(), rel=1e-5)
    assert objective == pytest.approx(0.7 * plain.mean() - 0.3 * log_p.mean(), rel=1e-5)


def test_the_average_of_weights_and_statistics_is_what_is_scored(begin):
    net = "model=modern_cnn", "model.channels=[4]", "optimizer=muon"
    trainer, trial = begin(*net, "train.averaging=0.1")  # Two of the 20 steps.
    update, expected = jax.jit(trainer.train_step), trial.variables
    for weight in [1, 1, 1, 1, 4 / 5, 4 / 6, 4 / 7, 1 / 2, 1 / 2, 1 / 2]:
        trial = update(trial, BATCH)
        expected = jax.tree.map(
            lambda old, new, weight=weight: old + weight * (new - old), expected, trial.variables
        )
    plain, untrained = begin(*net)
    assert untrained.average == {}
    holding_the_average = untrained._replace(params=expected.pop("params"), collections=expected)
    scored = logits(trainer, trial, BATCH.images)
    np.testing.assert_allclose(scored, logits(plain, holding_the_average, BATCH.images), atol=1e-4)
    assert abs(scored - logits(plain, trial._replace(average={}), BATCH.images)).max() > 0.01


@pytest.mark.parametrize("size", [1, 3, 4, 5])
def test_microbatches_add_up_to_the_step_of_a_net_without_statistics(begin, size):
    batch = Batch(IMAGES[:5].swapaxes(0, 3), BATCH.targets[:, :5], np.arange(5) < 4)
    net = "model=simard_mlp", "optimizer=sgd", "train.batch_size=5"
    whole, cut = (
        jax.jit(trainer.train_step)(trial, batch)
        for trainer, trial in (begin(*net), begin(*net, f"train.microbatch={size}"))
    )
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6), cut, whole)


def test_each_microbatch_has_its_own_statistics_and_the_trial_keeps_their_mean(begin):
    net = "model=modern_cnn", "model.channels=[4]"
    trainer, trial = begin(*net, "train.microbatch=3")
    half_as_large, _ = begin(*net, "train.batch_size=3")
    halves = [
        jax.jit(half_as_large.train_step)(trial, Batch(*(one[..., part] for one in BATCH)))
        for part in (slice(3), slice(3, 6))
    ]
    updated = jax.jit(trainer.train_step)(trial, BATCH)
    means = jax.tree.map(lambda a, b: (a + b) / 2, *(half.collections for half in halves))
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), updated.collections, means)
    loss = sum(float(half.totals.loss) for half in halves)
    assert float(updated.totals.loss) == pytest.approx(loss, 1e-5)


def test_a_counter_among_the_statistics_is_not_averaged(begin):
    trainer, trial = begin("model=simard_mlp", "train.microbatch=3")
    kept = {"count": np.uint32(2**31 + 1), "flag": np.True_}
    gradient = trainer.gradient(trial, BATCH, 0)._replace(statistics={"batch_stats": kept})
    after = jax.jit(trainer.apply_gradients)(trial, [gradient, gradient]).collections["batch_stats"]
    assert {name: (value.item(), value.dtype) for name, value in after.items()} == {
        name: (value.item(), value.dtype) for name, value in kept.items()
    }


def test_no_two_microbatches_share_a_dropout_mask(begin):
    trainer, trial = begin("model=simard_mlp", "model.dropout=0.5", "train.microbatch=3")
    losses = {
        float(trainer.gradient(trial._replace(step=step), BATCH, index).loss)
        for step in (0, 1)
        for index in (0, 1)
    }
    assert len(losses) == 4


def test_a_test_flip_averages_with_the_left_to_right_mirror_image(begin):
    plain, trial = begin("model=simard_mlp", "augment=crop_flip")
    flipping, _ = begin("model=simard_mlp", "augment=crop_flip", "augment.test_flip=true")
    sides = [logits(plain, trial, x.swapaxes(0, 3)) for x in (IMAGES, IMAGES[:, :, ::-1])]
    np.testing.assert_allclose(logits(flipping, trial, BATCH.images), np.mean(sides, 0), atol=1e-6)
