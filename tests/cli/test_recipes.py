"""Every bundled experiment and preset trains, through the real command line."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PRESETS = sorted(path.stem for path in (ROOT / "sweeps").glob("*.yaml"))
EXPERIMENTS = sorted(path.stem for path in (ROOT / "conf/experiment").glob("*.yaml"))
BRIEF = "train.epochs=1", "train.examples=32", "seed=0", "wandb.mode=disabled"
SMALLER = {"search": ["hydra.sweeper.n_trials=2"], "full": ["model.dropout=0"]}


def test_every_experiment_is_a_recipe_of_its_own(warpsweep, bands, read_json, tmp_path):
    # Cut this short, cifar2015_short would be a twin of cifar2015. The claims' presets run it.
    others = f"experiment={','.join(n for n in EXPERIMENTS if n != 'cifar2015_short')}"
    brief = *BRIEF, "train.min_epoch_images=1"
    warpsweep("train", "-m", others, *bands, *brief, "hydra.sweep.dir=out", cwd=tmp_path)
    results = list(map(read_json, tmp_path.glob("out/*/result.json")))
    assert {result["status"] for result in results} == {"finished"}
    assert len({result["params_sha256"] for result in results}) == len(EXPERIMENTS) - 1


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_trains_configs_that_differ(warpsweep, bands, read_json, tmp_path, preset):
    overrides = f"sweep={preset}", *bands, *BRIEF, *SMALLER.get(preset, [])
    warpsweep("train", "-m", *overrides, "hydra.sweep.dir=out", cwd=tmp_path)
    hashes = [read_json(path)["params_sha256"] for path in tmp_path.glob("out/*/result.json")]
    assert len(set(hashes)) == len(hashes) > 1


def test_the_table_of_a_study_has_its_trials_scores(bands, read_json, tmp_path):
    overrides = *bands, *BRIEF[:2], "seed=0,1", "wandb.mode=disabled"
    command = [sys.executable, ROOT / "benchmarks/reproduce.py", "simard_table", *overrides]
    table = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    (row,) = (line for line in table.splitlines() if "cnn | cross_entropy | elastic | sgd" in line)
    results = [read_json(tmp_path / f"multirun/simard_table/{n}/result.json") for n in (12, 13)]
    errors = ", ".join(f"{100 - 100 * result['test_accuracy']:.2f}" for result in results)
    assert row.endswith(f"| {errors} | 0.4 |")
    assert len(table.splitlines()) == 2 + 8


def test_a_fast_recipe_learns_a_very_small_folder(warpsweep, bands, read_json, tmp_path):
    recipe = "experiment=mnist_fast", *bands, "model.channels=[8]", "wandb.mode=disabled"
    warpsweep("train", *recipe, "hydra.run.dir=out", cwd=tmp_path)
    assert read_json(tmp_path / "out/result.json")["val_accuracy"] > 0.95
