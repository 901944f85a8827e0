"""Train from Python, move the trials away from their data, and predict with them."""

import json
import logging
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize
from PIL import Image

import warpsweep
from warpsweep.cli import predict
from warpsweep.config.code import forget_code
from warpsweep.data import decode_images
from warpsweep.errors import InputError
from warpsweep.inference import prediction
from warpsweep.store import TrialFolder

NET = """
from flax import linen as nn

class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x, *, train):
        print("tracing", x.shape)
        x = nn.Conv(2, (3, 3), strides=4)(x)
        x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.5)(x))
        return nn.Dense(self.num_classes)(x.reshape(len(x), -1))
"""
CLASSES = ("10", "2", "猫 cat")


def write_faint_colours(root):
    """So hard that a trial gets many wrong, and any slip in preprocessing changes which."""
    rng = np.random.default_rng(0)
    for split, count in {"train": 20, "val": 10, "test": 30}.items():
        for label, name in enumerate(CLASSES):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                image = rng.integers(0, 200, (*rng.integers(12, 30, 2), 3), np.uint8)
                image[..., label] += 5
                suffix = rng.choice(["png", "JPG"])
                Image.fromarray(image).save(root / split / name / f"{number}.{suffix}")


def global_state():
    loggers = logging.getLogger(), logging.getLogger("warpsweep")
    return (
        dict(os.environ),
        list(sys.path),
        [(list(logger.handlers), logger.level, logger.propagate) for logger in loggers],
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        compose(overrides=["+theirs=1"]),
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def trained(home):
    """A built-in trial and a custom one, trained within someone else's Hydra program."""
    write_faint_colours(home / "my images")
    (home / "faint_net.py").write_text(NET)
    (home / "conf/model").mkdir(parents=True)
    (home / "conf/model/mine.yaml").write_text("name: mine\n_target_: faint_net.Net\n")
    with pytest.MonkeyPatch.context() as patch, initialize(version_base=None):
        patch.chdir(home)
        before = global_state()
        table = warpsweep.train(
            *("data=folder", "data.path=my images", "data.size=[12,16]", "preprocess=zca"),
            *("model=simard_mlp,mine", "augment=none", "train.epochs=2", "train.batch_size=20"),
            *("wandb.mode=disabled", "hydra.launcher.workers=1"),
            config_dir="conf",
        )
        assert global_state() == before
    shutil.move(home / "my images/test", home / "test")
    shutil.rmtree(home / "my images")
    return table


@pytest.fixture
def moved(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    return [shutil.copytree(f, tmp_path / f"copy{n}") for n, f in enumerate(trained.folder)]


def edit_result(path, **changes):
    folder = TrialFolder(path)
    folder.write_result(folder.read_result().model_copy(update=changes))


def test_train_returns_a_row_a_trial(trained, read_json):
    assert list(trained.model) == ["simard_mlp", "mine"]
    assert list(trained["data.size"]) == [(12, 16)] * 2
    for row in trained.itertuples():
        result = read_json(Path(row.folder, "result.json"))
        assert (row.status, row.epochs, row.val_accuracy) == ("finished", 2, result["val_accuracy"])


def test_load_results_shows_a_trial_that_has_not_ended(moved, tmp_path):
    (moved[1] / "result.json").unlink()
    table = warpsweep.load_results(str(tmp_path), moved[0])
    assert list(table.status) == ["finished", "unfinished"]
    assert list(table.val_accuracy.isna()) == [False, True]


def test_a_refusal_is_raised_in_the_caller(tmp_path):
    with pytest.raises(warpsweep.InputError, match="does not exist"):
        warpsweep.predict(tmp_path / "absent", tmp_path)


@pytest.mark.parametrize("number", [0, 1])
def test_predicting_the_test_files_gives_the_test_accuracy(trained, moved, home, capsys, number):
    assert predict.run([str(moved[number]), "--images", str(home / "test"), "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    right = [row["label"] == Path(row["path"]).parent.name for row in rows]
    assert len(rows) == 90
    assert np.mean(right) == trained.test_accuracy[number] < 0.9


def test_predictions_use_the_averaged_weights_and_the_flips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_faint_colours(tmp_path / "images")
    (trial,) = warpsweep.train(
        *("experiment=cifar_fast", "data=folder", "data.path=images", "data.size=12"),
        *("model.channels=[8,8]", "train.batch_size=10", "train.averaging=0.5"),
        "wandb.mode=disabled",
    ).folder
    confidence = TrialFolder(Path(trial)).read_evaluation()["val_confidence"]
    predicted = warpsweep.predict(trial, "images/val").probability
    np.testing.assert_allclose(sorted(predicted), sorted(confidence), atol=1e-4)


def test_an_ensemble_averages_probabilities_by_class_name(moved, home, monkeypatch):
    edit_result(moved[1], class_names=CLASSES[::-1])
    files = sorted((home / "test").glob("*/1.*"))
    images = decode_images(files, (12, 16, 3), "pad", TrialFolder(moved[0]).read_result().ground)
    first, second = (prediction.TrainedTrial.at(path).probabilities(images) for path in moved)
    mean = (first + second[:, ::-1]) / 2
    monkeypatch.setattr(prediction, "_BYTES_A_BLOCK", 1500)  # Two images.
    paths, labels, probabilities, _ = zip(*prediction.label_images(moved, files), strict=True)
    assert paths == tuple(map(str, files))
    assert labels == tuple(CLASSES[index] for index in mean.argmax(1))
    assert probabilities == pytest.approx(mean.max(1))


def test_an_odd_file_name_stays_on_its_line(moved, home, tmp_path, capsys):
    odd = shutil.copy(next((home / "test/2").iterdir()), tmp_path / "a\n\x1b[2J\udcff.png")
    predict.run([str(moved[0]), "--images", str(odd)])
    (line,) = capsys.readouterr().out.splitlines()
    assert line.endswith(r"a\n\x1b[2J\udcff.png")
    predict.run([str(moved[0]), "--images", str(odd), "--json"])
    assert json.loads(capsys.readouterr().out.encode())[0]["path"] == str(odd)


def test_predictions_run_the_saved_code_unless_told_otherwise(moved, home, tmp_path, monkeypatch):
    def labelled(**options):
        forget_code()
        return prediction.label_images([moved[1]], [home / "test"], **options)

    before = labelled()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "faint_net.py").write_text(NET.replace("return ", "return -"))
    config = moved[1] / "config.yaml"
    config.write_text(config.read_text().replace(f"_folder_: {home}", f"_folder_: {tmp_path}"))
    assert labelled() == before
    assert all(a.label != b.label for a, b in zip(labelled(code="current"), before, strict=True))
    (tmp_path / "faint_net.py").unlink()
    assert labelled() == before


def test_saved_code_that_is_changed_or_missing_is_refused_in_one_line(moved, home):
    (saved,) = moved[1].glob("code/*/faint_net.py")
    saved.write_text(NET.replace("relu", "sigmoid"))
    with pytest.raises(InputError, match="has been changed"):
        prediction.label_images([moved[1]], [home / "test"])
    shutil.rmtree(moved[1] / "code")
    with pytest.raises(InputError, match=r"code is missing .* Copy the whole folder"):
        prediction.label_images([moved[1]], [home / "test"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: edit_result(path, status="diverged"), "diverged"),
        (lambda path: edit_result(path, status="failed"), "failed .* warpsweep resume"),
        (lambda path: edit_result(path, class_names=("10", "2", "dog")), "the class 'dog'"),
        (lambda path: (path / "result.json").unlink(), "has not finished"),
        (lambda path: (path / "config.yaml").unlink(), "is not a trial folder"),
        (lambda path: shutil.rmtree(path / "checkpoint"), "Copy the whole folder"),
    ],
)
def test_a_trial_that_cannot_predict_is_refused(moved, home, spoil, message):
    spoil(moved[1])
    with pytest.raises(InputError, match=message):
        prediction.label_images(moved, [home / "test"])


def test_a_sweep_is_not_taken_for_a_trial(moved, home, tmp_path):
    with pytest.raises(InputError, match="is a sweep"):
        prediction.label_images([tmp_path], [home / "test"])
