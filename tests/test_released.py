"""Trial folders that earlier releases wrote must predict, report, resume and rerun."""

import json
import shutil
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest

from warpsweep.cli.main import main
from warpsweep.data import load_dataset
from warpsweep.store import TrialFolder, find_trials
from warpsweep.sweep.loop import Sweep

WRITTEN_IN = "/tmp/warpsweep-released"
TRIALS = "simard_cnn", "simard_mlp", "cifar_cnn", "modern_cnn", "custom", "mixed_sizes"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("released") / "format-1.tar.xz") as archive:
        archive.extractall(root, filter="data")
    return root


@pytest.fixture
def home(unpacked, tmp_path, monkeypatch):
    """A fresh copy, as if the release had written it here."""
    home = shutil.copytree(unpacked, tmp_path / "home")
    for path in [*home.rglob("*.yaml"), *home.rglob("*.json")]:
        path.write_text(path.read_text().replace(WRITTEN_IN, str(home)))
    monkeypatch.chdir(home)
    return home


@pytest.fixture(scope="module")
def expected(unpacked):
    return json.loads((unpacked / "expected.json").read_text())


@pytest.fixture
def run(capsys, contained_main):
    def in_process(*words):
        status, printed = main(list(words)), capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    return in_process


def contents(root):
    files = [path for path in root.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    return {path: path.read_bytes() for path in files}


def assert_same_outcome(now, then):
    """Other versions of JAX, and other processors, round differently."""
    for key in ("status", "epochs", "class_names", "image_shape", "data_fingerprint"):
        assert now[key] == then[key]
    tolerance = 0.09 if then["versions"]["jax"] == version("jax") else 0.17  # One image; two.
    for key in ("val_accuracy", "test_accuracy"):
        assert now[key] == pytest.approx(then[key], abs=tolerance)


def test_every_stored_config_still_gives_its_data(home):
    trials = [trial for trial in find_trials(home) if trial.read_state()]
    assert len(trials) > 15
    for trial in trials:
        fingerprint = load_dataset(trial.read_config().data).fingerprint
        assert fingerprint == trial.read_state().data_fingerprint


@pytest.mark.parametrize("name", TRIALS)
def test_predictions_are_the_same(home, expected, run, name):
    before, images = contents(home), "sources" if name == "mixed_sizes" else "bands"
    rows = json.loads(run("predict", name, "--images", images, "--json"))
    for row, then in zip(rows, expected["predict"][name], strict=True):
        assert (row["path"], row["label"]) == (then["path"], then["label"])
        assert row["probability"] == pytest.approx(then["probability"], abs=1e-4)
    assert contents(home) == before


def test_reports_are_the_same_and_rewrite_nothing(home, expected, run, tmp_path):
    before, out = contents(home), str(tmp_path / "report")
    configs = json.loads(run("report", "search", "--json", "--out", out))["configs"]
    for now, then in zip(configs, expected["report"]["search"], strict=True):
        for key in ("settings", "mean", "trials", "pruned_epoch"):
            assert now[key] == then[key]
    pooled = json.loads(run("report", *TRIALS[:-1], "interrupted", "--json", "--out", out))
    assert sum(config["unfinished"] for config in pooled["configs"]) == 4
    assert len(pooled["configs"]) == 7
    assert contents(home) == before


@pytest.mark.parametrize("name", TRIALS)
def test_a_rerun_trains_the_same_trial(home, run, read_json, name):
    printed = run("rerun", name, "--out", "again")
    assert "bit for bit" in printed or "changes the last bits" in printed
    assert_same_outcome(*(read_json(home / one / "result.json") for one in ("again", name)))
    for now, then in zip(
        *(read_json(home / one / "metrics.jsonl") for one in ("again", name)), strict=True
    ):
        assert {key: now[key] for key in then} == pytest.approx(then, rel=0.02, abs=0.09)
        assert now["train_loss"] == pytest.approx(then["train_loss"], rel=0.02)


def test_an_interrupted_sweep_goes_on_from_its_checkpoints(home, expected, run, read_json):
    trial = TrialFolder(home / "interrupted" / "0")
    (step,), config = trial.checkpoint_steps(), (trial.path / "config.yaml").read_bytes()
    kept = trial.read_metrics()[: (step - 1) // 3]
    run("resume", "interrupted")
    assert trial.read_metrics()[: len(kept)] == kept
    assert (trial.path / "config.yaml").read_bytes() == config
    for name, then in expected["resumed"].items():
        assert_same_outcome(read_json(home / "interrupted" / name / "result.json"), then)


BANDS = "-m", "data=folder", "data.path=bands", "train.batch_size=12", "wandb.mode=disabled"


def test_unfinished_trials_read_as_what_they_are(home):
    for name, statuses in (
        ("interrupted", {"paused", "waiting"}),
        ("interrupted_search", {"paused"}),
    ):
        trials = find_trials(home / name)
        assert {trial.read_state().status for trial in trials} <= statuses
        for trial in trials:
            assert (trial.read_state().status == "paused") == bool(trial.checkpoint_steps())


def test_a_moved_search_goes_on_with_its_own_trials(home, run, monkeypatch):
    monkeypatch.chdir(home := home.rename(home.with_name("moved")))
    before = {trial: trial.read_config() for trial in find_trials(home / "interrupted_search")}
    run("resume", "interrupted_search")
    trials = find_trials(home / "interrupted_search")
    assert {trial: trial.read_config() for trial in trials[: len(before)]} == before
    assert len(trials) == 6 > len(before)
    fingerprint = TrialFolder(home / "search/0").read_result().data_fingerprint
    assert {trial.read_result().data_fingerprint for trial in trials} == {fingerprint}


def test_the_same_command_extends_a_sweep_on_its_old_split(home, run, monkeypatch):
    def only_lay_out(sweep, batches):
        (jobs,) = batches
        sweep.contents.refuse_clashes([job.trial for job in jobs])
        sweep.contents.lay_out(jobs)

    monkeypatch.setattr(Sweep, "run", only_lay_out)
    monkeypatch.setattr("warpsweep.cli.results.conclude", lambda _: 0)
    same = "train", *BANDS, "train.epochs=120", "model.channels=[2,3]", "model.hidden=6"
    same += "model.dropout=0,0.2", "hydra.sweep.dir=interrupted"
    released = TrialFolder(home / "interrupted/0").read_config().data
    for seeds, count in ("0,1", 4), ("0,1,2", 6), ("0,1,2", 6), ("0,1,2,3", 8):
        run(*same, f"seed={seeds}")
        trials = find_trials(home / "interrupted")
        assert [trial.read_config().data for trial in trials] == [released] * count
    run(*same, "seed=0,1,2,3", "data.fit=stretch,pad")
    added = [trial.read_config().data for trial in find_trials(home / "interrupted")[8:]]
    assert added == [released.with_values({"fit": "pad"})] * 8
