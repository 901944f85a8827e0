"""One contract for every built-in component, and the same for a user's copy of it."""

import pickle
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from warpsweep.config import DataConfig, OptimizerConfig, parse_config
from warpsweep.config.code import forget_code
from warpsweep.config.slots import Loss, Metric, Schedule
from warpsweep.data import Preprocessor, Split, load_dataset
from warpsweep.errors import InputError
from warpsweep.training.batches import settings_of
from warpsweep.training.tracing import trace_program

SHAPE = 24, 16, 16, 1
LABELS = np.arange(24, dtype=np.int32) % 3
IMAGES = np.random.default_rng(0).integers(0, 60, SHAPE, np.uint8)
IMAGES[np.arange(24), 4 * LABELS + 2] += 180
SMALL = {
    "simard_cnn": ["model.hidden=8"],
    "simard_mlp": ["model.hidden=8"],
    "cifar_cnn": ["model.channels=[3,3,3]", "model.hidden=8"],
    "modern_cnn": ["model.channels=[4]"],
}
MLP = "model=simard_mlp", "model.hidden=8"
# By the key of a component and its name: the overrides that choose it, and what then to set.
BUILT_IN = {
    **{("model", name): ([f"model={name}", *own], {}) for name, own in SMALL.items()},
    **{("optimizer", name): ([*MLP, f"optimizer={name}"], {}) for name in OptimizerConfig.NAMED},
    **{("optimizer.schedule", n): ([*MLP, f"optimizer.schedule={n}"], {}) for n in Schedule.NAMED},
    **{("train.loss", name): ([*MLP, f"train.loss={name}"], {}) for name in Loss.NAMED},
    **{("metrics.m", name): (MLP, {"metrics": {"m": {"_target_": name}}}) for name in Metric.NAMED},
    ("augment.image", "cutout"): (
        MLP,
        {"augment": {"image": {"_target_": "warpsweep.augment.cutout", "side": 3.0}}},
    ),
    ("augment.batch", "mixup"): (
        MLP,
        {"augment": {"batch": {"_target_": "warpsweep.augment.mixup", "alpha": 0.2}}},
    ),
}


def test_no_bundled_model_is_left_out(configure):
    options = (Path(__file__).parents[2] / "conf/model").glob("*.yaml")
    targets = {configure(f"model={p.stem}").model.target for p in options if p.stem != "custom"}
    assert targets == {configure(f"model={name}").model.target for name in SMALL}


def lowered(config, make_trainer):
    """A few steps and a scoring, as a program, and its arguments."""
    trainer, loader = make_trainer(config, SHAPE)
    data = Split(IMAGES, LABELS), Preprocessor(np.zeros(1, np.float32))

    def run(settings, stream):
        state = trainer.init(settings, IMAGES / np.float32(255))
        images = data[1].apply(IMAGES).swapaxes(0, 3)
        batches = loader.make_batches(stream, loader.shuffle(stream, 1), *data, 0)
        trained = jax.lax.fori_loop(0, 10, lambda _, s: trainer.train_steps(s, batches, 2), state)
        return [
            trainer.eval_step(one, images, jax.numpy.array(LABELS)).metrics
            for one in (state, trained)
        ]

    arguments = settings_of(config, trainer.traced), settings_of(config, loader.traced)
    return jax.jit(run).lower(*arguments), arguments


@pytest.mark.parametrize(("key", "name"), BUILT_IN)
def test_a_component_keeps_the_contract(key, name, configure, make_trainer, tmp_path, monkeypatch):
    overrides, extra = BUILT_IN[key, name]
    values = configure(
        *overrides, "augment=none", "train.batch_size=12", "train.epochs=10"
    ).as_dict()
    values |= {section: values.get(section, {}) | own for section, own in extra.items()}
    config = pickle.loads(pickle.dumps(parse_config(values)))
    component = config.value_of(key)
    assert parse_config(config.as_dict()).trial_key() == config.trial_key()

    floats = {f"{key}.{field}" for field in component.float_fields()}
    assert floats <= set(trace_program(config, SHAPE, 3).traced)
    with pytest.raises(InputError, match=f"{key}.misspelt would do nothing"):
        trace_program(config.with_values({f"{key}.misspelt": 1}), SHAPE, 3)

    program, arguments = lowered(config, make_trainer)
    before, after = program.compile({"xla_backend_optimization_level": 0})(*arguments)
    assert all(len(values) == 24 and np.isfinite(values).all() for values in after.values())
    assert after["loss"].mean() < before["loss"].mean()

    # Built-in parts have no privileges: from a user's file, it is the very same program.
    module, _, attribute = component.import_path.replace(":", ".").rpartition(".")
    own = f"class Own({attribute}): ..." if key == "model" else f"Own = {attribute}"
    (tmp_path / "theirs.py").write_text(f"from {module} import {attribute}\n{own}\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    forget_code()
    theirs = config.with_values({f"{key}.target": "theirs.Own"}).with_current_code()
    assert theirs.value_of(key).code_digest
    assert trace_program(theirs, SHAPE, 3)[1:] == trace_program(config, SHAPE, 3)[1:]
    assert lowered(theirs, make_trainer)[0].as_text() == program.as_text()


@pytest.mark.parametrize("name", DataConfig.NAMED)
def test_a_data_source_keeps_the_contract(name, tmp_path):
    """What each reads is tested beside its format."""
    required = {"name": "absent"} if name == "tfds" else {}
    with pytest.raises(InputError, match=r"data\.misspelt would do nothing"):
        load_dataset(DataConfig(source=name, misspelt=1, **required))
    with pytest.raises(InputError, match=f"data.path|{tmp_path}"):
        load_dataset(DataConfig(source=name, path=tmp_path, **required))
