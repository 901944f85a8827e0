"""One real sweep: its folders, its W&B runs, its table, and reruns of its trials."""

import hashlib
import json
import shutil
import socket
import subprocess
import sys

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
import yaml

from warpsweep.data import load_dataset
from warpsweep.models import build_model
from warpsweep.store import TrialFolder

DIVERGED = (4, 5)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, warpsweep):
    """Six trials in one pack, of which the last two diverge."""
    cwd = tmp_path_factory.mktemp("sweep")
    done = warpsweep(
        *("train", "optimizer.lr=0.001,0.005,1e30", "-m", "model.dropout=0,0.25"),
        *("train.epochs=2", "hydra.sweep.dir=out", "hydra.launcher.workers=1", "wandb.tags=[a]"),
        cwd=cwd,
        env={"WANDB_PROJECT": "from-the-shell", "WANDB_RUN_ID": "not-for-all"},
    )
    return cwd / "out", done


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leet(*arguments):
    command = [sys.executable, "-m", "wandb", "leet", *map(str, arguments)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_each_trial_has_its_folder(sweep, read_json):
    root, _ = sweep
    others = "multirun.yaml", "wandb", "report.html", "report.csv"
    assert {path.name for path in root.glob("[!.]*")} == {*"012345", *others}
    result, metrics = read_json(root / "3/result.json"), read_json(root / "3/metrics.jsonl")
    assert [row["epoch"] for row in metrics] == [1, 2]
    assert [row["lr"] for row in metrics] == pytest.approx([0.005, 0.0025])
    assert (result["format"], result["status"], result["threads"]) == (3, "finished", 1)
    assert result["val_accuracy"] == metrics[-1]["val_accuracy"] > 0.85
    assert yaml.safe_load((root / "3/config.yaml").read_text())["model"]["dropout"] == 0.25
    assert "optimizer.lr=0.005" in yaml.safe_load((root / "3/.hydra/overrides.yaml").read_text())
    with np.load(root / "3/evaluation.npz") as arrays:
        right = arrays["val_labels"] == arrays["val_predictions"]
        assert right.mean() == result["val_accuracy"]
        assert not right[arrays["mistake_indices"]].any()
        assert arrays["mistake_images"].shape == (32, 28, 28, 1)
        assert arrays["filters"].shape == (5, 5, 5, 1)


def test_divergence_is_a_result(sweep, read_json):
    root, _ = sweep
    result = read_json(root / "4/result.json")
    assert (result["status"], result["epochs"], result["val_accuracy"]) == ("diverged", 1, None)
    assert read_json(root / "4/metrics.jsonl")[-1]["val_loss"] is None


def test_a_copied_trial_holds_all_that_prediction_needs(sweep, read_json, tmp_path):
    root, _ = sweep
    assert (root / "3/checkpoint/preprocess.npz").samefile(root / "0/checkpoint/preprocess.npz")
    trial = TrialFolder(shutil.copytree(root / "3", tmp_path / "moved", symlinks=True))
    config, result = trial.read_config(), read_json(trial.path / "result.json")
    params = ocp.StandardCheckpointer().restore(trial.checkpoint / "120")["params"]
    content = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(params))
    assert hashlib.sha256(content).hexdigest() == result["params_sha256"]
    images, labels = load_dataset(config.data).test
    inputs = trial.read_preprocessor().apply(images)
    logits = build_model(config.model, 10, (28, 28, 1)).module.apply(
        {"params": jax.device_put(params)}, jax.device_put(inputs), train=False
    )
    assert np.mean(np.asarray(logits).argmax(1) == labels) == result["test_accuracy"]


def test_the_table_ranks_on_validation_with_diverged_configs_last(sweep, read_json):
    root, done = sweep
    rows = [line.split() for line in done.stdout.split("\n\n")[1].splitlines()[2:]]
    accuracies = {n: read_json(root / f"{n}/result.json")["val_accuracy"] for n in range(4)}
    ranked = sorted(accuracies, key=accuracies.get, reverse=True)
    assert [int(row[-1]) for row in rows] == [*ranked, *DIVERGED]
    assert rows[0][3] == f"{accuracies[ranked[0]]:.2%}"
    assert "diverged" in rows[-1]
    assert "Report: out/report.html" in done.stdout
    assert f"warpsweep rerun out/{ranked[0]}\n" in done.stdout


def test_offline_wandb_runs_mirror_the_folders(sweep, read_json):
    root, done = sweep
    assert f"wandb leet {root / 'wandb'}" in done.stderr
    assert "wandb sync" in done.stderr
    runs = {run["name"]: run for run in leet("runs", root / "wandb")["runs"]}
    assert len({run["run_id"] for run in runs.values()}) == 6
    names = {3: "optimizer.lr=0.005 model.dropout=0.25", 4: "optimizer.lr=1e+30 model.dropout=0"}
    for number, name in names.items():
        folder, run = root / str(number), leet("summary", runs[name]["file"])
        result, metrics = read_json(folder / "result.json"), read_json(folder / "metrics.jsonl")
        assert (run["state"], run["project"], run["tags"]) == ("finished", "from-the-shell", ["a"])
        assert run["config"] == yaml.safe_load((folder / "config.yaml").read_text())
        for key in ("status", "val_accuracy", "params_sha256"):
            assert run["summary"].get(key) == result[key]
        rows = leet("history", run["file"], "--keys", ",".join(metrics[0]))["rows"]
        assert [{key: row.get(key) for key in metrics[0]} for row in rows] == metrics


def test_wandb_runs_share_a_group_and_say_nothing_of_the_machine(sweep):
    root, _ = sweep
    group = f"out-{hashlib.sha256(bytes(root)).hexdigest()[:6]}".encode()
    logs = [path.read_bytes() for path in root.glob("wandb/offline-run-*/*.wandb")]
    assert len(logs) == 6
    for log in logs:
        assert group in log
        assert bytes(root.parent) not in log
        assert len(socket.gethostname()) < 6 or socket.gethostname().encode() not in log


def test_a_trial_from_mid_pack_reruns_alone_to_the_same_bits(sweep, warpsweep, read_json, tmp_path):
    root, _ = sweep
    before = snapshot(root / "3")
    done = warpsweep("rerun", root / "3", "--out", "again", cwd=tmp_path)
    assert read_json(tmp_path / "again/result.json") == read_json(root / "3/result.json")
    assert read_json(tmp_path / "again/metrics.jsonl") == read_json(root / "3/metrics.jsonl")
    assert "bit for bit" in done.stdout
    assert snapshot(root / "3") == before


def test_a_rerun_takes_values_and_groups(sweep, warpsweep, read_json, tmp_path):
    root, _ = sweep
    changes = "train.epochs=3", "augment=none", "wandb.mode=disabled"
    warpsweep("rerun", root / "3", *changes, cwd=tmp_path)
    (new,) = tmp_path.glob("outputs/*/*")
    expected = yaml.safe_load((root / "3/config.yaml").read_text())
    expected["train"]["epochs"], expected["wandb"]["mode"] = 3, "disabled"
    expected["augment"] = {"name": "none"}
    assert yaml.safe_load((new / "config.yaml").read_text()) == expected
    kept = "optimizer.lr=0.005", "model.dropout=0.25", "wandb.tags=[a]"
    assert TrialFolder(new).read_overrides() == (*kept, *changes)
    assert len(read_json(new / "metrics.jsonl")) == 3
    assert not (new / "wandb").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "would write into"),
        ([".", "--out", "../2"], "is not empty"),
        ([".."], "not a trial folder"),
        ([".", "--out", "../new", "experiment=cifar2015"], "experiment="),
        ([".", "--out", "../new", "seed=1,2"], "warpsweep train -m"),
    ],
)
def test_rerun_refuses(sweep, warpsweep, arguments, message):
    root, _ = sweep
    before = snapshot(root)
    assert message in warpsweep("rerun", *arguments, cwd=root / "3", status=2).stderr
    assert snapshot(root) == before
