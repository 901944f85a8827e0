"""Hydra itself checks that the overrides in a report give back the config."""

import pytest

from warpsweep.analysis.ranking import rank
from warpsweep.analysis.trials import read_trials
from warpsweep.compose.composer import open_hydra
from warpsweep.compose.defaults import bundled_defaults
from warpsweep.config.bundled import bundled_folder
from warpsweep.report.overrides import overrides_for

EXPERIMENTS = sorted(file.stem for file in (bundled_folder() / "conf/experiment").glob("*.yaml"))


@pytest.mark.parametrize(
    "typed",
    [
        *([f"experiment={name}"] for name in EXPERIMENTS),
        ["augment=affine_elastic", "~augment.skew", "+augment.flip=true", "optimizer=sgd"],
        ["model.channels=[8,16]", "optimizer.lr=1e-7", "wandb.tags=['1',b]"],
        ["data=folder", r"data.path='/é, (it\'s) $HOME \${x}'", "data.size=[8,9]"],
        ["model=custom", "model._target_=a.B", "model.deep={x:[{y:'true'}]}", "model.no=null"],
        ["model=custom", "model._target_=a.B", r'model.tag="a\\\"b\c\\"', "model.blank=''"],
        ["~model.hidden", "objective=loss", "train.loss=focal", "train.class_weights=balanced"],
        ["++train.loss._target_=focal", "++train.loss.gamma=3", "optimizer.warmup=0.1"],
        ["optimizer=custom", "optimizer._target_=optax.lion", "optimizer.b2=0.98"],
        ["++optimizer.schedule._target_=a.f", "++optimizer.schedule.power=2"],
        ["++augment.image._target_=a.f", "++augment.batch._target_=a.g", "++augment.batch.n=1"],
        ["++metrics.gap._target_=a.f", "++metrics.gap.goal=min", "objective=gap"],
        ["data=custom", "data._target_=a.load", "data.count=[1,2]"],
    ],
)
def test_overrides_rebuild_the_config(configure, typed):
    config = configure(*typed)
    assert configure(*overrides_for(config, bundled_defaults())) == config


def test_a_users_own_option_is_rebuilt_from_the_nearest_bundled_one(configure):
    config = configure("augment=crop_flip", "augment.crop_padding=2")
    mine = config.with_values({"augment": config.augment.with_values({"name": "mine"})})
    assert configure(*overrides_for(mine, bundled_defaults(), ["augment.name"])) == config


@pytest.mark.parametrize(
    ("winner", "other"),
    [
        (["optimizer=sgd_2003"], ["optimizer=adamw"]),
        (["model=simard_mlp", "model.dropout=0.5"], ["model=simard_cnn"]),
    ],
)
def test_the_named_settings_give_the_winner(configure, write_trial, tmp_path, winner, other):
    for name, typed, accuracy in ("0", winner, 0.9), ("1", other, 0.8):
        write_trial(tmp_path / name, accuracy, settings=configure(*typed).as_dict())
    ranking = rank(read_trials([tmp_path]), bundled_defaults())
    named = [
        f"++{s}" if "." in s.split("=")[0] else s for s in ranking.named_settings(ranking.winner)
    ]
    assert configure(*named).trial_key() == configure(*winner).trial_key()


def test_swept_keys_appear_even_at_their_defaults_and_as_typed(configure):
    typed = ["model.dropout=0", "optimizer.lr=1e-2", "seed=3"]
    swept = ["augment.name", "model.dropout"]
    assert overrides_for(configure(*typed), bundled_defaults(), swept, typed) == [
        "augment=elastic",
        *typed[:2],
    ]


def test_a_stored_sum_of_steps_is_pooled_with_the_number_it_stands_for(write_trial, tmp_path):
    for seed, value in enumerate([0.1 + 0.2, 0.3]):
        settings = {"model": {"_target_": "a.B", "rates": [value]}, "optimizer.lr": value}
        write_trial(tmp_path / str(seed), 0.9, seed, settings)
    (config,) = rank(read_trials([tmp_path]), bundled_defaults()).configs
    assert (list(config.scores), config.settings["optimizer.lr"]) == ([0, 1], 0.3)


def test_a_config_that_lacks_later_keys_needs_no_overrides(write_trial, defaults, tmp_path):
    train = {key: defaults["train"][key] for key in ("epochs", "batch_size", "loss")}
    write_trial(tmp_path / "0", 0.9, settings={"train": train})
    (trial,) = read_trials([tmp_path])
    assert overrides_for(trial.config, bundled_defaults()) == []


def test_the_defaults_are_the_bundled_ones_while_a_sweep_is_open(tmp_path, monkeypatch):
    (tmp_path / "optimizer").mkdir()
    (tmp_path / "optimizer/sgd.yaml").write_text("lr: 9.0")
    monkeypatch.setenv("WARPSWEEP_CACHE", str(tmp_path / "cache"))
    with open_hydra([tmp_path]):
        composed, cached = bundled_defaults.__wrapped__(), bundled_defaults.__wrapped__()
    assert composed == cached
    assert composed.options["optimizer"]["sgd"]["optimizer.lr"] == 0.03
