"""Trial folders that earlier releases wrote must predict, report, resume and rerun."""

import json
import re
import shutil
import tarfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import optax
import pytest

from warpsweep.cli.main import main
from warpsweep.data import load_dataset
from warpsweep.store import Trial, TrialFolder, find_trials
from warpsweep.store.checkpoint import load_checkpoint
from warpsweep.store.layouts import MAY_BE_NEW, with_outputs_last
from warpsweep.sweep.loop import Sweep
from warpsweep.training.optimizing import Optimizer

WRITTEN_IN = "/tmp/warpsweep-released"
TRIALS = "simard_cnn", "simard_mlp", "cifar_cnn", "modern_cnn", "custom", "mixed_sizes"


def unpack(name, root):
    with tarfile.open(Path(__file__).with_name("released") / f"{name}.tar.xz") as archive:
        archive.extractall(root, filter="data")
    return root


def move_in(home, written_in, monkeypatch):
    """As if the release had written it here."""
    for path in [*home.rglob("*.yaml"), *home.rglob("*.json")]:
        path.write_text(path.read_text().replace(written_in, str(home)))
    monkeypatch.chdir(home)
    return home


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return unpack("format-1", tmp_path_factory.mktemp("released"))


@pytest.fixture
def home(unpacked, tmp_path, monkeypatch):
    return move_in(shutil.copytree(unpacked, tmp_path / "home"), WRITTEN_IN, monkeypatch)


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


def assert_same_predictions(rows, released):
    for row, then in zip(rows, released, strict=True):
        assert (row["path"], row["label"]) == (then["path"], then["label"])
        assert row["probability"] == pytest.approx(then["probability"], abs=1e-4)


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
    assert_same_predictions(rows, expected["predict"][name])
    assert contents(home) == before


@pytest.fixture
def colour(tmp_path, monkeypatch):
    """The release took one step in NAME/0 and three in NAME/1, whose predictions this gives."""
    home = move_in(unpack("format-1-colour", tmp_path), "/tmp/warpsweep-colour", monkeypatch)
    return json.loads((home / "expected.json").read_text())


def lengthen(trial, epochs):
    """As if killed after a save. Only the checkpoint then says which format it has."""
    trial.write_state(trial.read_result().but(format=1, status="running"))
    (trial.path / "result.json").unlink()
    config = trial.path / "config.yaml"
    config.write_text(re.sub(r"\n  epochs: \d", f"\n  epochs: {epochs}", config.read_text()))


@pytest.mark.parametrize("name", [*TRIALS[:4], "subclass", "container_adamw"])
def test_weights_and_moments_go_on_as_in_the_release(colour, run, name):
    def predicted(trial):
        return json.loads(run("predict", trial, "--images", "colours", "--json"))

    assert_same_predictions(predicted(f"{name}/1"), colour[name])
    trial = TrialFolder(Path(name, "0").rename("longer"))
    for epochs in (2, 3) if name == "simard_mlp" else (3,):
        lengthen(trial, epochs)
        run("resume", "longer")
        assert trial.checkpoint_steps() == [epochs]
    assert_same_predictions(predicted("longer"), colour[name])


def test_a_kernel_that_passes_from_muon_to_adam_gets_new_moments(colour):
    """The release's Muon misread a built-in net inside a user's module."""
    trial = TrialFolder(Path("container/0"))
    stored = load_checkpoint(trial)
    config = Trial.read(trial).runnable().config
    optimizer = Optimizer.of(config, 1, stored["params"], num_classes=3)
    like = {"optimizer": optimizer.init(stored["params"])}
    state = load_checkpoint(trial, like)["optimizer"].inner_states
    adam, muon = (optax.tree.get(state[name], "mu")["body"] for name in ("adam", "muon"))
    assert not adam["output"]["kernel"].any()
    assert adam["output"]["bias"].all()
    assert muon["conv2"]["kernel"].shape == (5, 5, 2, 3)
    assert muon["conv2"]["kernel"].any()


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
    assert "bit for bit" in printed or "order of some arithmetic" in printed
    assert_same_outcome(*(read_json(home / one / "result.json") for one in ("again", name)))
    for now, then in zip(
        *(read_json(home / one / "metrics.jsonl") for one in ("again", name)), strict=True
    ):
        assert {key: now[key] for key in then} == pytest.approx(then, rel=0.02, abs=0.09)
        # Format 1 left the masks of a user's Dropout to Flax, and they are in the training loss.
        share = 0.08 if name == "custom" else 0.02
        assert now["train_loss"] == pytest.approx(then["train_loss"], rel=share)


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


def test_factored_moments_of_an_earlier_kernel_start_again(configure):
    kernel = {"hidden": {"kernel": np.arange(24.0).reshape(2, 12)}}
    optimizer = {"whole": kernel, "by_input": {"hidden": {"kernel": np.arange(12.0)}}}
    model = configure("model=simard_mlp", "model.hidden=2").model
    migrated = with_outputs_last({"params": kernel, "optimizer": optimizer}, model, 10, (2, 2, 3))
    assert migrated["optimizer"]["whole"]["hidden"]["kernel"][:4, 0].tolist() == [0, 4, 8, 1]
    assert migrated["optimizer"]["by_input"]["hidden"]["kernel"] is None
    assert MAY_BE_NEW.match("optimizer/by_input/hidden/kernel")
