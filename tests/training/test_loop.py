from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.metrics import balanced_accuracy_score, f1_score

from warpsweep import compiling
from warpsweep.data import fit_preprocessor, load_dataset, subset
from warpsweep.models import SimardMLP
from warpsweep.training import batches, engines, evaluation
from warpsweep.training.batches import Batch, settings_of
from warpsweep.training.loop import EpochEnd, Outcome, PackLoop
from warpsweep.training.tracing import trace_program

SAMPLE = np.random.default_rng(0).normal(size=(4, 16, 16, 1)).astype(np.float32)


@pytest.fixture(scope="module", autouse=True)
def ragged_chunks():
    """Epochs of 5 steps in chunks of 2, and 24 validation images in batches of 16."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "_VALUES_A_CHUNK", 2 * 16 * 256)
        patch.setattr(evaluation, "_VALUES_A_BATCH", 16 * 256)
        # Compiled programs have their chunk size built in, and other modules use the same ones.
        patch.setattr(compiling, "_programs", {})
        jax.clear_caches()
        yield
        jax.clear_caches()


def train(
    configs, *, vectorize=False, threads=1, starts=None, until=None, between=lambda loop: None
):
    data = load_dataset(configs[0].data)
    preprocessor = fit_preprocessor(configs[0].preprocess, data.train.images)
    programs = [trace_program(config, data.train.images.shape, 3) for config in configs]
    loop = PackLoop(configs, programs, data, preprocessor, vectorize=vectorize, threads=threads)
    starts = {index: loop.first_state(index) for index in range(len(configs))} | (starts or {})
    events = list(loop.run(starts, until or configs[0].train.epochs, lambda: between(loop)))
    outcomes = {event.trial: event for event in events if isinstance(event, Outcome)}
    metrics = {
        trial: [e.metrics for e in events if isinstance(e, EpochEnd) and e.trial == trial]
        for trial in outcomes
    }
    return outcomes, metrics


@pytest.fixture(scope="module")
def pack(configure, bands):
    variations = [
        (),
        ("optimizer.lr=1e30", "optimizer.weight_decay=1", "seed=2"),
        ("model.dropout=0.5",),
        ("seed=1",),
        ("augment.alpha=8", "augment.sigma=2"),
        ("optimizer.momentum=0.5",),
        ("optimizer.weight_decay=0.1",),
        ("optimizer.lr=0.01",),
        ("train.label_smoothing=0.2",),
    ]
    configs = [configure(*bands, "optimizer=sgd", "train.epochs=3", *own) for own in variations]
    assert len({trace_program(config, (72, 16, 16, 1), 3).key for config in configs}) == 1
    return configs, *train(configs)


def weights(outcome):
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(outcome.state.params)])


def test_every_traced_setting_changes_the_weights(pack):
    _, outcomes, _ = pack
    assert len({weights(outcome).tobytes() for outcome in outcomes.values()}) == 9


def test_a_trial_alone_has_the_same_bits_as_in_its_pack(pack):
    configs, outcomes, metrics = pack
    for index in (2, 3, 4):
        alone, alone_metrics = train([configs[index]])
        np.testing.assert_array_equal(weights(alone[0]), weights(outcomes[index]))
        assert alone_metrics[0] == metrics[index]


@pytest.mark.parametrize("vectorize", [False, True])
def test_trials_go_on_together_from_states_of_different_steps(pack, vectorize):
    configs, outcomes, metrics = pack
    saved = {}
    train(configs, between=lambda loop: saved.update({loop.step: jax.device_get(loop.states())}))
    steps = {2: 2, 3: 5, 4: 9, 5: 10, 6: 15}  # Within an epoch, at its end, and at the very end.
    starts = {trial: saved[step][trial] for trial, step in steps.items()}
    resumed, resumed_metrics = train(configs, starts=starts, vectorize=vectorize)
    for trial in outcomes.keys() - {1}:
        tolerance = 1e-5 if vectorize else 0
        np.testing.assert_allclose(weights(resumed[trial]), weights(outcomes[trial]), 0, tolerance)
        repeated = metrics[trial][(steps.get(trial, 1) - 1) // 5 :]
        assert [row["epoch"] for row in resumed_metrics[trial]] == [r["epoch"] for r in repeated]
        assert vectorize or resumed_metrics[trial] == repeated


def test_a_pause_leaves_the_test_set_unread_and_the_schedule_whole(pack):
    configs, outcomes, metrics = pack
    paused, _ = train(configs[:1], until=2)
    assert (paused[0].epochs, "test_accuracy" in paused[0].scores) == (2, False)
    assert paused[0].scores["val_accuracy"] == metrics[0][1]["val_accuracy"]
    resumed, _ = train(configs[:1], starts={0: paused[0].state})
    np.testing.assert_array_equal(weights(resumed[0]), weights(outcomes[0]))


def test_trials_of_one_stream_may_differ_in_their_programs(pack, configure, bands):
    configs, outcomes, _ = pack
    other = configure(*bands, "train.epochs=3", "model=simard_mlp", "train.loss=squared_error")
    assert other.stream_key() == configs[2].stream_key()
    mixed, _ = train([other, configs[2]])
    np.testing.assert_array_equal(weights(mixed[0]), weights(train([other])[0][0]))
    np.testing.assert_array_equal(weights(mixed[1]), weights(outcomes[2]))


def test_microbatches_train_alike_in_turn_side_by_side_and_under_vmap(configure, bands):
    net = "model=modern_cnn", "model.channels=[4]", "model.dropout=0.2", "optimizer=sgd"
    configs = [configure(*bands, *net, "train.epochs=2", "train.microbatch=6")]
    (in_turn, metrics), (threaded, threaded_metrics), (mapped, _) = (
        train(configs, **how) for how in ({}, {"threads": 3}, {"vectorize": True})
    )
    np.testing.assert_array_equal(weights(threaded[0]), weights(in_turn[0]))
    assert threaded_metrics == metrics
    np.testing.assert_allclose(weights(mapped[0]), weights(in_turn[0]), atol=1e-4)


def test_bfloat16_keeps_float32_weights_and_resumes_exactly(pack, configure, bands):
    config = configure(*bands, "optimizer=sgd", "train.epochs=3", "train.precision=bfloat16")
    assert config.stream_key() == pack[0][0].stream_key()
    saved = {}
    whole, _ = train([config], between=lambda x: saved.update({x.step: jax.device_get(x.states())}))
    resumed, _ = train([config], starts=saved[7])
    np.testing.assert_array_equal(weights(resumed[0]), weights(whole[0]))
    state = whole[0].state
    assert {x.dtype.name for x in jax.tree.leaves((state.params, state.optimizer))} == {"float32"}
    assert 1e-5 < np.abs(weights(whole[0]) - weights(pack[1][0])).max() < 1e-2


def test_a_diverged_trial_stops_and_claims_no_accuracy(pack):
    _, outcomes, metrics = pack
    assert [index for index, outcome in outcomes.items() if outcome.diverged] == [1]
    assert (outcomes[1].epochs, outcomes[1].scores) == (1, {})
    assert np.isnan(metrics[1][-1]["val_accuracy"])
    assert outcomes[1].state.step < 5  # Before the end of its epoch.


def test_the_vmap_path_agrees_with_the_loop(pack):
    configs, outcomes, metrics = pack
    mapped, mapped_metrics = train(configs, vectorize=True)
    assert mapped[1].diverged
    for index in outcomes.keys() - {1}:
        np.testing.assert_allclose(weights(mapped[index]), weights(outcomes[index]), atol=1e-5)
        for ours, theirs in zip(mapped_metrics[index], metrics[index], strict=True):
            assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
def test_metrics_cover_every_example_once(configure, bands, loss):
    frozen = "optimizer.lr=1e-30", "augment=none", "model=simard_mlp", "train.epochs=2"
    config = configure(*bands, *frozen, f"train.loss={loss}", "train.label_smoothing=0.3")
    outcomes, metrics = train([config])
    data, net = load_dataset(config.data), SimardMLP(3)
    preprocessor = fit_preprocessor(config.preprocess, data.train.images)
    expected = {}
    for name in ("train", "val", "test"):
        images, labels = getattr(data, name)
        params = {"params": outcomes[0].state.params}
        log_p = log_softmax(net.apply(params, preprocessor.apply(images), train=False), axis=1)
        targets = np.eye(3)[labels]
        errors = -log_p * targets if loss == "cross_entropy" else (np.exp(log_p) - targets) ** 2 / 2
        expected[f"{name}_loss"] = errors.sum(1).mean()
        expected[f"{name}_accuracy"] = np.mean(log_p.argmax(1) == labels)
        if name != "train":
            expected[f"{name}_balanced_accuracy"] = balanced_accuracy_score(labels, log_p.argmax(1))
            expected[f"{name}_macro_f1"] = f1_score(labels, log_p.argmax(1), average="macro")
    assert {key: (metrics[0][-1] | outcomes[0].scores)[key] for key in expected} == pytest.approx(
        expected, rel=1e-5
    )


def test_dropout_masks_change_with_the_step(configure, bands, make_trainer):
    config = configure(*bands, "model=simard_mlp", "model.dropout=0.5")
    trainer, _ = make_trainer(config, (72, 16, 16, 1))
    trial = trainer.init(settings_of(config, trainer.traced), SAMPLE)
    batch = Batch(
        np.ones((1, 16, 16, 4), np.float32), np.full((3, 4), 1 / 3, np.float32), np.ones(4, bool)
    )
    losses = [trainer.loss(trial.params, trial._replace(step=n), batch, 0)[0] for n in (0, 1, 0)]
    assert losses[0] == losses[2] != losses[1]


@pytest.mark.parametrize("choice", ["model=simard_cnn", "model=cifar_cnn", "experiment=cifar_best"])
def test_the_vmap_path_lowers_for_cuda_with_no_host_callback(
    configure, bands, choice, monkeypatch, make_trainer
):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    config = configure(*bands, choice)
    trainer, loader = make_trainer(config, (72, 16, 16, 1))
    data = load_dataset(config.data)
    shared = data.train, fit_preprocessor(config.preprocess, data.train.images)

    def first_chunk(settings, streams):
        orders = engines._shuffle_all(loader, streams, 1)
        made = engines._make_all_batches(loader, streams, orders, *shared, 0)
        trials = jax.vmap(trainer.init, (0, None))(settings, SAMPLE)
        return engines._train_all(trainer, trials, made, np.zeros(2, int), 2)

    arguments = (
        engines._stack([settings_of(config, trainer.traced)] * 2),
        engines._stack([settings_of(config, loader.traced)]),
    )
    text = jax.jit(first_chunk).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    assert "dot_general" in text
    assert "callback" not in text


def test_training_on_some_examples_never_reads_the_others(configure, bands):
    config = configure(*bands, "train.epochs=2", "train.examples=20")
    data = load_dataset(config.data)
    preprocessor = fit_preprocessor(config.preprocess, data.train.images)

    def run(config, data):
        loop = PackLoop(
            [config],
            [trace_program(config, data.train.images.shape, 3)],
            data,
            preprocessor,
            vectorize=False,
        )
        *epochs, outcome = loop.run({0: loop.first_state(0)}, 2, lambda: None)
        return epochs, weights(outcome).tobytes()

    only = replace(data, train=subset(data.train, 20, seed=0))
    assert run(config, data) == run(configure(*bands, "train.epochs=2"), only)
