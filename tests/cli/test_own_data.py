"""From an untidy folder to a report, through the real command line."""

import json
import shutil

import pytest

from warpsweep.config import DataConfig
from warpsweep.data import load_dataset
from warpsweep.errors import InputError

SMALL = "model=simard_mlp", "model.hidden=8", "wandb.mode=disabled", "hydra.launcher.workers=1"


@pytest.fixture(scope="module")
def home(tmp_path_factory, write_images, warpsweep):
    """Two classes of 20 training images, fewer than a batch, and a test folder that copies val."""
    home = tmp_path_factory.mktemp("own")
    write_images(home / "images/Train_png", {"a": 20, "b": 20})
    write_images(home / "images/val", {"a": 5, "b": 5}, seed=1)
    shutil.copytree(home / "images/val", home / "images/Test_png")
    grid = "data.size=12,16", "train.examples=30", "data.split_seed=0,1", "train.epochs=20"
    data = "data=folder", "data.path=images"
    warpsweep("train", "-m", *SMALL, *data, *grid, "hydra.sweep.dir=sweep", cwd=home)
    return home


def test_a_small_folder_learns_and_has_no_test_score(home, read_json):
    result = read_json(home / "sweep/0/result.json")
    assert (result["val_accuracy"], result["test_accuracy"]) == (1, None)
    assert result["copies_left_out"] == {"test": 10}


def test_sizes_and_subsets_are_ranked_together_with_what_a_reader_must_know(home, warpsweep):
    report = json.loads(warpsweep("report", "sweep", "--json", cwd=home).stdout)
    settings = sorted(tuple(config["settings"].items()) for config in report["configs"])
    assert settings == [
        (("data.split_seed", seed), ("data.size", size)) for seed in (0, 1) for size in (12, 16)
    ]
    for config in report["configs"]:
        assert {f"{k}={v}" for k, v in config["settings"].items()} <= set(config["overrides"])
    assert report["configs"][0]["test_accuracy"] is None
    assert "repeat" not in report["explanation"]
    for text in (report["explanation"], (home / "sweep/report.html").read_text()):
        assert "10 test image(s) that are copies" in text
        assert "varies with data.size" in text


def test_our_own_output_among_the_classes_is_left_out(home, warpsweep, tmp_path, caplog):
    root = shutil.copytree(home / "images/Train_png", tmp_path / "classes")
    warpsweep("report", home / "sweep", "--out", "paper", "--figures", "png", cwd=root)
    shutil.copytree(root / "paper", root, dirs_exist_ok=True)
    shutil.copytree(home / "sweep", root / "runs/first")
    warpsweep("predict", home / "sweep/0", "--images", "a", "--save-inputs", "seen", cwd=root)
    assert load_dataset(DataConfig(source="folder", path=root)).classes == ("a", "b")
    assert f"own output: {root}/" in caplog.text
    shutil.copy(root / "report.html", root / "a")
    with pytest.raises(InputError, match="/a holds both a report"):
        load_dataset(DataConfig(source="folder", path=root))
