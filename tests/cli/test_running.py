"""Experiments, launchers and mishaps, through the real command line."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest
from PIL import Image


def test_cfg_shows_what_would_train(warpsweep, tmp_path):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep/mine.yaml").write_text("defaults: [override /augment: affine]")
    flags = "--config-dir", ".", "--cfg", "job", "--package", "augment.name"
    shown = warpsweep("train", "sweep=mine", "experiment=cifar2015", *flags, cwd=tmp_path)
    assert shown.stdout == "none\n"


def test_both_experiments_train_on_a_users_images(warpsweep, bands, read_json, tmp_path):
    experiments = "experiment=simard2003,cifar2015", "train.epochs=30", "wandb.mode=disabled"
    done = warpsweep("train", "-m", *experiments, *bands, "hydra.sweep.dir=2024", cwd=tmp_path)
    assert "ZCA is fitted to 256 values from only 72 images" in done.stderr
    for number in (0, 1):
        result = read_json(tmp_path / f"2024/{number}/result.json")
        assert result["class_names"] == ["bottom", "middle", "top"]
        assert read_json(tmp_path / f"2024/{number}/metrics.jsonl")[-1]["train_accuracy"] > 0.9


def test_a_preset_is_a_sweep_without_the_flag_and_under_hydras_own_launcher(
    warpsweep, bands, read_json, tmp_path
):
    sweep = "sweep=dropout", "seed=0", "model.dropout=0,0.5", "model=simard_mlp", "augment=none"
    sweep += (*bands, "train.epochs=1", "wandb.mode=disabled")
    for launcher in ("packed", "basic"):
        choice = f"hydra/launcher={launcher}", f"hydra.sweep.dir={launcher}"
        warpsweep("train", *sweep, *choice, cwd=tmp_path)
    for number in (0, 1):
        packed, basic = (
            read_json(tmp_path / f"{d}/{number}/result.json") for d in ("packed", "basic")
        )
        assert packed == basic


def test_rerun_finds_relative_data_and_refuses_it_once_changed(warpsweep, write_images, tmp_path):
    write_images(tmp_path / "données", {"a": 10, "b": 10})
    data = "data=folder", "data.path=données", "train.batch_size=4", "wandb.mode=disabled"
    quick = "model=simard_mlp", "augment=none", "train.epochs=1"
    warpsweep("train", *data, *quick, "hydra.run.dir=runs/first", cwd=tmp_path)
    assert "bit for bit" in warpsweep("rerun", "first", cwd=tmp_path / "runs").stdout
    Image.new("L", (16, 16)).save(tmp_path / "données/a/000.png")
    refused = warpsweep("rerun", "first", cwd=tmp_path / "runs", status=2)
    assert "données has changed" in refused.stderr
    (tmp_path / "données").rename(tmp_path / "runs/a,b")
    moved = warpsweep("rerun", "first", "data.path=a,b", cwd=tmp_path / "runs")
    assert "is not what first was trained on" in moved.stderr


@pytest.fixture
def running(bands, tmp_path):
    """A sweep whose first trial is under way and would run for hours, and its worker."""
    sweep = "train.epochs=1000000,1", "model=simard_mlp", "augment=none", "hydra.sweep.dir=out"
    command = [sys.executable, "-m", "warpsweep", "train", "-m", *bands, *sweep]
    with subprocess.Popen(
        [*command, "hydra.launcher.workers=1"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as parent:
        try:
            deadline = time.monotonic() + 120
            while not ((tmp_path / "out/0/metrics.jsonl").exists() and wandb_logs(tmp_path)):
                assert parent.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            children = psutil.Process(parent.pid).children()
            (worker,) = [child for child in children if "LokyProcess" in " ".join(child.cmdline())]
            yield parent, worker
        finally:
            parent.kill()


def wandb_logs(cwd):
    return list(cwd.glob("out/wandb/offline-run-*/*.wandb"))


def wandb_exit_codes(cwd):
    command = [sys.executable, "-m", "wandb", "leet", "runs", cwd / "out/wandb"]
    runs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["runs"]
    return {run["name"]: run["exit_code"] for run in runs}


def test_a_dead_worker_fails_only_its_own_trial(running, read_json, tmp_path):
    parent, worker = running
    worker.kill()
    _, errors = parent.communicate(timeout=120)
    assert parent.returncode == 1
    assert "1 trial(s) failed" in errors
    statuses = [read_json(tmp_path / f"out/{n}/result.json")["status"] for n in (0, 1)]
    assert statuses == ["failed", "finished"]
    assert wandb_exit_codes(tmp_path) == {"train.epochs=1000000": 1, "train.epochs=1": 0}


def test_termination_ends_the_worker_and_marks_the_run(running, tmp_path):
    parent, worker = running
    parent.send_signal(signal.SIGTERM)
    _, errors = parent.communicate(timeout=120)
    assert (parent.returncode, "Traceback" in errors) == (130, False)
    assert not worker.is_running()
    assert wandb_exit_codes(tmp_path) == {"train.epochs=1000000": 255}


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("experiment=simard2003 --cfg job optimizer.lr=0.125", "lr: 0.125"),
        ("--cfg job -p model model=cifar_cnn", "hidden: 512"),
        ("--help", "sweep: activation, dropout"),
        ("--hydra-help", "--multirun"),
        ("--info defaults", "augment/elastic"),
    ],
)
def test_hydras_flags_print_without_training(warpsweep, tmp_path, flags, shown):
    assert shown in warpsweep("train", *flags.split(), cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())
