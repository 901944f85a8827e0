"""A user's own module, of stock layers, beside the plain loop that they would write for it."""

import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

from warpsweep.data import fit_preprocessor, load_dataset
from warpsweep.models.dropout import traceable_dropout
from warpsweep.randomness import Purpose, key_for
from warpsweep.training import engines
from warpsweep.training.batches import settings_of
from warpsweep.training.engines import LiveTrial, LoopEngine, PackData, VmapEngine
from warpsweep.training.evaluation import score_split

STOCK_NET = """
from flax import linen as nn

class Net(nn.Module):
    num_classes: int
    dropout: float

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.Conv(4, (3, 3), strides=2, use_bias=False)(x)
        x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.5)(x))
        x = nn.Dropout(self.dropout, deterministic=not train)(x.reshape(len(x), -1))
        return nn.Dense(self.num_classes)(x)
"""
STEPS = 5  # 72 images at batch 16, so the last batch is half repeats.


@pytest.fixture(scope="module")
def setup(configure, make_trainer, bands, tmp_path_factory):
    folder = tmp_path_factory.mktemp("module")
    (folder / "stock_net.py").write_text(STOCK_NET)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path])
        patch.chdir(folder)
        plain = "augment=none", "optimizer=sgd", "optimizer.schedule=constant"
        model = "model=custom", "model._target_=stock_net.Net", "model.dropout=0.25"
        config = configure(*bands, *plain, *model)
        patch.chdir(Path(folder.anchor))  # The config alone must lead to the module.
        data = load_dataset(config.data)
        trainer, loader = make_trainer(config, data.train.images.shape)
        feed = PackData(loader, data.train, fit_preprocessor(config.preprocess, data.train.images))
        yield trainer, data, feed


def one_epoch(engine_type, trainer, feed):
    settings = settings_of(trainer.config, trainer.traced)
    state = jax.jit(trainer.init)(settings, np.zeros((1, 16, 16, 1), np.float32))
    engine = engine_type(feed, [settings_of(trainer.config, ())], [LiveTrial(trainer, state, 0)])
    engine.shuffle(1)
    engine.advance(0, STEPS)
    return engine


@pytest.fixture(scope="module")
def plain_loop(setup):
    trainer, data, feed = setup
    net, optimizer = trainer.config.model.load()(3, 0.25), optax.sgd(0.03, 0.9)
    images, labels = feed.preprocessor.apply(data.train.images), data.train.labels
    variables = jax.jit(lambda: net.init(key_for(0, Purpose.INIT), images[:1], train=False))()

    @jax.jit
    def step(variables, momentum, x, y, weights, key):
        def loss(params):
            own = variables | {"params": params}
            with traceable_dropout():  # For the same masks.
                logits, new = net.apply(own, x, train=True, rngs={"dropout": key}, mutable=True)
            losses = optax.softmax_cross_entropy_with_integer_labels(logits, y)
            return (losses * weights).mean(), new

        grads, new = jax.grad(loss, has_aux=True)(variables["params"])
        updates, momentum = optimizer.update(grads, momentum)
        return new | {"params": optax.apply_updates(variables["params"], updates)}, momentum

    order, momentum = feed.loader.shuffle({"seed": 0}, 1), optimizer.init(variables["params"])
    for number, places in enumerate(np.arange(STEPS * 16).reshape(STEPS, 16)):
        chosen, key = np.asarray(order)[places % 72], key_for(0, Purpose.DROPOUT, number)
        variables, momentum = step(
            variables, momentum, images[chosen], labels[chosen], places < 72, key
        )
    logits = net.apply(variables, feed.preprocessor.apply(data.val.images), train=False)
    return variables, jax.nn.softmax(logits).max(1)


@pytest.mark.parametrize("engine_type", [LoopEngine, VmapEngine])
def test_weights_statistics_and_scores_equal_a_plain_loops(setup, plain_loop, engine_type):
    (trainer, data, feed), (variables, confidence) = setup, plain_loop
    engine = one_epoch(engine_type, trainer, feed)
    (state,) = engine.states()
    assert state.variables.keys() == {"params", "batch_stats"}
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), state.variables, variables
    )
    (scores,) = score_split(engine, data.val, feed.preprocessor, lambda: None)
    np.testing.assert_allclose(scores.confidence, confidence, atol=1e-5)


def test_only_the_pass_lets_stock_layers_into_the_compiled_loop(setup, make_trainer, monkeypatch):
    trainer, data, feed = setup
    as_written = trainer.config.with_values({"train.fast_pass": False})
    native, _ = make_trainer(as_written, data.train.images.shape)
    assert not trainer.program.has_convolution
    monkeypatch.delattr(engines, "_train_steps")
    assert one_epoch(LoopEngine, native, feed).states()[0].step == STEPS
