"""Losses, metrics and augmentations against independent references, and a user's faults in them."""

import itertools
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as reference
from sklearn.utils import compute_sample_weight

from warpsweep.augment import cutout, mixup
from warpsweep.config import parse_config
from warpsweep.config.code import forget_code
from warpsweep.data import fit_preprocessor, load_dataset
from warpsweep.errors import InputError
from warpsweep.randomness import Purpose, key_for
from warpsweep.store import TrialFolder
from warpsweep.store.checkpoint import load_checkpoint, save_checkpoint
from warpsweep.training import losses, metrics
from warpsweep.training.batches import Batch, settings_of
from warpsweep.training.loop import PackLoop
from warpsweep.training.optimizing import Optimizer
from warpsweep.training.scorer import forward
from warpsweep.training.tracing import trace_program

KEY, NUMBERS = jax.random.key(0), itertools.count()
SHAPE = 72, 16, 16, 1


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_scikit_learn_also_where_classes_are_absent(seed):
    rng = np.random.default_rng(seed)
    logits = jax.numpy.asarray(rng.normal(size=(30, 7)) - [0, 0, 0, 0, 0, 9, 9], float)
    labels = jax.numpy.asarray(rng.choice([0, 1, 2, 3, 5], 30, p=[0.6, 0.1, 0.1, 0.1, 0.1]))
    said = logits.argmax(1)
    expected = {
        metrics.balanced_accuracy: reference.balanced_accuracy_score(labels, said),
        metrics.macro_f1: reference.f1_score(labels, said, average="macro"),
    }
    for metric, value in expected.items():
        counts, reduce = metric(logits, labels)
        assert reduce(np.sum(np.asarray(counts), axis=0)) == pytest.approx(value)
    found = losses.cross_entropy(logits, jax.nn.one_hot(labels, 7)).mean()
    probabilities = softmax(np.asarray(logits, float), axis=1)
    assert found == pytest.approx(reference.log_loss(labels, probabilities, labels=range(7)), 1e-5)


@pytest.mark.parametrize("gamma", [0.0, 0.5, 2.0])
def test_focal_loss_on_two_classes_is_optaxs_and_has_a_gradient_when_sure(gamma):
    scores, labels = jax.numpy.array([-3.0, 0.2, 1.0, 200.0]), jax.numpy.array([1, 0, 1, 1])
    logits, targets = jax.numpy.stack([0 * scores, scores], 1), jax.nn.one_hot(labels, 2)
    expected = optax.sigmoid_focal_loss(scores, labels, gamma=gamma)
    np.testing.assert_allclose(losses.focal(logits, targets, gamma), expected, atol=1e-6)
    assert np.isfinite(jax.grad(lambda x: losses.focal(x, targets, gamma).sum())(logits)).all()


def test_class_weights_are_scikit_learns_and_spare_the_recorded_loss(configure, make_trainer):
    config = configure("model=simard_mlp", "train.class_weights=balanced", "train.batch_size=10")
    trainer, _ = make_trainer(config, SHAPE)
    labels = np.array([0] * 7 + [1, 1, 2])
    images = np.random.default_rng(0).normal(size=(10, 16, 16, 1)).astype(np.float32)
    weights = trainer.task.balanced_weights(labels)
    state = trainer.init(settings_of(config, trainer.traced), images, weights)
    batch = Batch(images.swapaxes(0, 3), np.eye(3, dtype=np.float32)[labels].T, np.ones(10, bool))
    minimised, (recorded, *_) = trainer.loss(state.params, state, batch, 0)
    said = softmax(np.asarray(forward(config, trainer.task, state.variables, images)[0], float), 1)
    each = compute_sample_weight("balanced", labels)
    assert minimised == pytest.approx(reference.log_loss(labels, said, sample_weight=each), 1e-5)
    assert recorded / 10 == pytest.approx(reference.log_loss(labels, said), 1e-5)


def test_mixup_blends_images_and_targets_alike_in_shares_from_beta():
    targets = jax.numpy.eye(2)[np.arange(4000) % 2]
    images, blended = mixup(KEY, targets[:, :1, None, None], targets, 0.4)
    np.testing.assert_allclose(images.ravel(), blended[:, 0], atol=1e-6)
    np.testing.assert_allclose(blended.sum(1), 1, atol=1e-6)
    taken = 1 - np.asarray((blended * targets).sum(1))
    assert stats.kstest(taken, lambda x: 2 * stats.beta.cdf(x, 0.4, 0.4)).pvalue > 0.001
    np.testing.assert_array_equal(mixup(KEY, images, targets, 0.0)[1], targets)


def test_cutout_covers_a_square_anywhere():
    covered = jax.vmap(lambda key: cutout(key, jax.numpy.ones((8, 9, 3)), 4.0, 0.5))(
        jax.random.split(KEY, 1000)
    )
    is_covered = np.asarray(covered == 0.5).all(axis=3)
    heights, widths = is_covered.any(2).sum(1), is_covered.any(1).sum(1)
    np.testing.assert_array_equal(is_covered.sum((1, 2)), heights * widths)
    assert (set(heights), set(widths)) == ({2, 3, 4}, {2, 3, 4})
    assert is_covered.any(0).all()


@pytest.fixture(scope="module")
def defaults(configure, bands):
    return configure(*bands, "model=simard_mlp", "model.hidden=4", "train.epochs=2").as_dict()


@pytest.fixture
def with_own(defaults, tmp_path, monkeypatch):
    """A config that has the function or class `f` of a new file at `key`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def write(key, source, **fields):
        name = f"part{next(NUMBERS)}"
        (tmp_path / f"{name}.py").write_text(f"import jax, optax, numpy as np\n{source}\n")
        own, (section, _, slot) = {"_target_": f"{name}.f", **fields}, key.partition(".")
        values = defaults.get(section, {}) | {slot: own} if slot else own
        forget_code()
        return parse_config(defaults | {section: values}).with_current_code()

    return write


def start(*configs):
    data = load_dataset(configs[0].data)
    programs = [trace_program(config, data.train.images.shape, 3) for config in configs]
    fitted = fit_preprocessor(configs[0].preprocess, data.train.images)
    return PackLoop(configs, programs, data, fitted, vectorize=len(configs) > 1)


def train(*configs, until=2, state=None):
    loop = start(*configs)
    starts = {n: state or loop.first_state(n) for n in range(len(configs))}
    return list(loop.run(starts, until, lambda: None))[-len(configs) :]


@pytest.mark.parametrize(
    ("key", "source", "message"),
    [
        ("train.loss", "def f(logits, targets): return logits.mean()", r"not their mean.*line 2"),
        ("train.loss", "def f(logits): ...", r"must be a function f\(logits, targets, \*\*"),
        ("train.loss", "def f(a, b):\n return np.log(a)", r"TracerArrayConversionError.*line 3"),
        ("train.loss", "def f(a, b, gamma): ...", r"train.loss.gamma needs a value"),
        ("train.loss", "f = 3", r"must be a function"),
        ("metrics.m", "def f(a, b): return a", r"metrics.m._target_=.* \(16,\), not shape \(16, 3"),
        ("metrics.m", "def f(a, b): return a, lambda sums: sums[7]", r"cannot reduce.*line 2"),
        ("optimizer.schedule", "def f(p): return 1 if p < 0.5 else 0", r"Tracer.*line 2"),
        ("optimizer.schedule", "def f(p): return lambda step: 1", r"one number .* not function"),
        ("augment.image", "def f(key, x): return x[1:]", r"\(16, 16, 1\), not shape \(15, 16, 1"),
        ("augment.image", "def f(key, x): x[0] = 1", r"TypeError.*line 2"),
        ("augment.image", "def f(key, x): return x * np.random.rand()", r"Use jax\.random"),
        ("augment.batch", "def f(key, x, y): return x", r"must return \(images, targets\)"),
        ("augment.batch", "def f(k, x, y): return x, y.argmax(1)", r"each target of shape \(3,"),
    ],
)
def test_a_fault_in_a_function_gets_one_line_before_training(with_own, key, source, message):
    with pytest.raises(InputError, match=message) as refusal:
        trace_program(with_own(key, source), SHAPE, 3)
    assert "\n" not in str(refusal.value)
    assert not hasattr(refusal.value, "__notes__")


def test_an_optimizer_must_give_a_transformation(with_own):
    with pytest.raises(InputError, match=r"must return an optax\.GradientTransformation"):
        trace_program(with_own("optimizer", "def f(lr): return lr", lr=0.1), SHAPE, 3)


def test_an_optimizer_with_a_random_key_goes_on_from_its_checkpoint(with_own, tmp_path):
    source = "def f(lr): return optax.chain(optax.add_noise(0.1, 0.5, key=0), optax.scale(-lr))"
    config, folder = with_own("optimizer", source, lr=0.1), TrialFolder(tmp_path)
    (paused,), (whole,) = train(config, until=1), train(config)
    save_checkpoint(folder, 5, paused.state)
    (resumed,) = train(config, state=load_checkpoint(folder, start(config).first_state(0)))
    jax.tree.map(np.testing.assert_array_equal, resumed.state.params, whole.state.params)


def test_a_rate_kept_in_the_state_follows_the_schedule(with_own):
    sources = "optax.sgd(lr)", "optax.MultiSteps(optax.inject_hyperparams(optax.sgd)(lr), 1)"
    plain, injected = (
        train(with_own("optimizer", f"def f(lr): return {one}", lr=0.1))[0].state.params
        for one in sources
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), plain, injected)


def test_a_schedule_free_optimizer_is_scored_at_the_weights_that_it_yields(with_own):
    source = "f = optax.contrib.schedule_free_sgd"
    state = train(with_own("optimizer", source, lr=0.5))[0].state
    expected = optax.contrib.schedule_free_eval_params(state.optimizer, state.params)
    scored = state.scored_variables["params"]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), scored, expected)
    assert np.abs(scored["output"]["kernel"] - state.params["output"]["kernel"]).max() > 1e-4


def test_a_users_parameters_are_not_taken_for_our_keys(with_own):
    config = with_own("optimizer.schedule", "def f(progress, step_factor=1.0): return step_factor")
    assert Optimizer(config.optimizer, 4, 2, None).factor(0) == 1
    source = "def f(lr, clip_norm=1.0): return optax.sgd(lr)"
    with pytest.raises(InputError, match="Rename the parameter"):
        trace_program(with_own("optimizer", source, lr=0.1, clip_norm=5.0), SHAPE, 3)


def test_a_field_whose_type_is_tested_stays_a_number_and_its_range_is_checked(with_own):
    source = (
        "from typing import Literal\n"
        "def f(a, b, c: 'Literal[1.0, 2.0]'): return a[:, 0] * (c if isinstance(c, float) else 0)"
    )
    assert (
        "train.loss.c" not in trace_program(with_own("train.loss", source, c=2.0), SHAPE, 3).traced
    )
    with pytest.raises(InputError, match=r"train\.loss\.c should be 1\.0 or 2\.0"):
        trace_program(with_own("train.loss", source, c=3.0), SHAPE, 3)


def test_a_worker_that_did_not_check_a_file_can_run_its_constants_and_callbacks(with_own):
    source = (
        "HALF = float(jax.numpy.ones(2).mean() / 2)\n"
        "def f(a, b):\n jax.debug.callback(lambda x: x > 5, a.sum())\n return HALF * (a * a).sum(1)"
    )
    config = with_own("train.loss", source)
    programs, data = [trace_program(config, SHAPE, 3)], load_dataset(config.data)
    del sys.modules[config.train.loss.target.partition(".")[0]]
    fitted = fit_preprocessor(config.preprocess, data.train.images)
    loop = PackLoop([config], programs, data, fitted, vectorize=False)
    assert not list(loop.run({0: loop.first_state(0)}, 2, lambda: None))[-1].diverged


def test_augmentations_see_images_from_0_to_1_and_their_floats_are_traced(with_own):
    source = "def f(key, x, level): return jax.numpy.minimum(x, level)"
    config = with_own("augment.image", source, level=1.0)
    untouched, dark = train(config, config.with_values({"augment.image.level": 0.1}))
    (plain,) = train(config.with_values({"augment.image": None}))
    assert untouched.scores == pytest.approx(plain.scores, rel=1e-3)
    assert dark.scores["val_loss"] > 1.02 * plain.scores["val_loss"]


def test_a_metric_that_is_not_a_number_is_no_divergence(with_own):
    (outcome,) = train(with_own("metrics.m", "def f(a, b): return b / 0 * 0"))
    assert not outcome.diverged
    assert np.isnan(outcome.scores["test_m"])


def test_a_data_source_is_read_as_an_archive_is_and_again_when_it_changes(with_own, tmp_path):
    images, labels = np.random.default_rng(0).random((20, 5, 5)), np.array(["b", "a"] * 10, object)
    source = "def f(path, scale): return {'x': scale * np.load(path), 'y': ['b', 'a'] * 10}"
    for shift in (0, 1):
        np.save(tmp_path / "x.npy", np.roll(images, shift))
        np.savez(tmp_path / "set.npz", x=np.roll(images, shift) / 2, y=labels.astype(str))
        own = with_own("data", source, path="x.npy", scale=0.5).data
        archive = type(own)(source="npz", path=tmp_path / "set.npz")
        assert load_dataset(own).fingerprint == load_dataset(archive).fingerprint
    with pytest.raises(InputError, match=r"data._target_=.* fails: ZeroDivision.*line 2"):
        load_dataset(with_own("data", "def f(): 1 / 0").data)
    with pytest.raises(InputError, match=r"must return a mapping .* not tuple"):
        load_dataset(with_own("data", "def f(): return 1, 2").data)


NNX_NET = """
from flax import nnx
class f(nnx.Module):
    def __init__(self, *, rngs):
        self.fixed = jax.random.normal(rngs.params(), (256, 8))
        norm = nnx.BatchNorm(8, momentum=0.5, rngs=rngs)
        self.layers = nnx.List([nnx.Linear(8, 8, rngs=rngs), norm])
        self.dropout = nnx.Dropout(0.5)
        self.output = nnx.Linear(8, 3, rngs=rngs)

    def __call__(self, x, rngs=None):
        x = self.layers[1](self.layers[0](x.reshape(len(x), -1) @ self.fixed))
        return self.output(self.dropout(x, rngs=rngs))
"""


@pytest.mark.parametrize("owns_its_stream", [False, True])
def test_an_nnx_module_trains_as_nnx_itself_would_run_it(with_own, owns_its_stream):
    source = NNX_NET.replace("x, rngs=rngs)", "x, deterministic=deterministic)")
    source = source.replace("(0.5)", "(0.5, rngs=rngs)").replace("rngs=None", "deterministic=False")
    source += "class f(f):\n    def __init__(self, **fields): super().__init__(**fields)"
    config = with_own("model", source if owns_its_stream else NNX_NET)
    if subprocess.run(
        [sys.executable, "-c", "from flax import nnx"], capture_output=True
    ).returncode:
        # Some releases of Flax cannot import NNX beside the newest JAX.
        with pytest.raises(InputError, match=r"cannot be imported: ImportError.*line 3"):
            trace_program(config, SHAPE, 3)
        return
    from flax import nnx

    (outcome,), task = train(config), start(config)._data.loader.task
    variables = jax.device_put(outcome.state.variables)
    assert np.abs(variables["batch_stats"]["layers/1/var"] - 1).min() > 1
    net = config.model.load()(rngs=nnx.Rngs(key_for(0, Purpose.INIT)))
    for path, array in (variables["params"] | variables["batch_stats"]).items():
        *parents, name = path.split("/")
        layer = net.layers[int(parents[1])] if parents[1:] else net.output
        getattr(layer, name)[...] = array
    net.eval()
    images = jax.random.normal(KEY, (6, 16, 16, 1))
    np.testing.assert_allclose(
        forward(config, task, variables, images)[0], net(images, owns_its_stream or None), atol=1e-5
    )
    first, again, other = (
        forward(config, task, variables, images, jax.random.key(n))[0] for n in (0, 0, 1)
    )
    assert (first == again).all()
    assert (first != other).any()
