"""Experiments and flags, through the real command line."""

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


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("experiment=simard2003 --cfg job optimizer.lr=0.125", "lr: 0.125"),
        ("--cfg job -p model model=cifar_cnn", "hidden: 512"),
        ("--help", "sweep: activation, claim_activation"),
        ("--hydra-help", "--multirun"),
        ("--info defaults", "augment/elastic"),
    ],
)
def test_hydras_flags_print_without_training(warpsweep, tmp_path, flags, shown):
    assert shown in warpsweep("train", *flags.split(), cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())
