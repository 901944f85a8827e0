"""Whatever trains also reruns, and every command that is printed gives the trials it promises.

These are the real commands, through a real shell's reading of them. Only the training is left out.
"""

import json
import os
import random
import subprocess

import pytest

from warpsweep.cli import results
from warpsweep.cli.main import main
from warpsweep.store import Result, TrialFolder, find_trials
from warpsweep.sweep.loop import Sweep

NAMES = "plain", "it's a,b (é)", "${x}", os.fsdecode(b"caf\xe9"), "a\\${b} $HOME", "[1]=*"
RECIPES = [
    [],
    ["experiment=simard2003_cnn", "optimizer.schedule=cosine"],
    ["experiment=mnist_best", "model=simard_cnn", "~augment.skew"],
    ["experiment=simard2003_mlp", "optimizer=sgd_2003,adamw"],
    ["optimizer.schedule=step,cosine", "optimizer.step_epochs=5"],
    ["optimizer=sgd_2015,muon", "optimizer.time_decay=0.01"],
    ["model=custom", "model._target_=net.Net", r"model.tag='\${a} b'", "model.deep={x:[1,{y:no}]}"],
]
AXES = [
    ["model.dropout=range(0.1,0.35,0.2)"],
    ["train.label_smoothing=0.30000000000000004,1e-7"],
    ["train.examples=all,20"],
    ["preprocess=zca,scale", "preprocess.zca_epsilon=0.5"],
    ["data.size=8,[8,9]"],
    ["+augment.flip=true,false"],
]
PATTERNS = r"(\w+)_\d+", r"^\d{1,3}|[a-z]'s\\", "none"


@pytest.fixture
def run(monkeypatch, capsys, contained_main):
    def finish_at_once(sweep, batches):
        (jobs,) = batches
        trials = [job.trial for job in jobs]
        sweep.contents.refuse_clashes(trials)
        sweep.contents.lay_out(jobs)
        known = {"split_fingerprint": "f" * 64, "versions": {}, "device": "cpu", "threads": 1}
        for trial in trials:
            known["data_fingerprint"] = str(trial.config.data.size)
            score = random.Random(str(trial.config.seed) + trial.folder.path.name).uniform(
                0.8, 0.81
            )
            trial.folder.write_result(
                Result(
                    status="finished",
                    epochs=1,
                    val_accuracy=score,
                    class_names=["ab"],
                    **known,
                )
            )

    monkeypatch.setattr(Sweep, "run", finish_at_once)
    monkeypatch.setattr(results, "conclude", lambda _: 0)
    monkeypatch.setattr("warpsweep.cli.presenting._write_files", lambda *_: "")

    def in_process(*words, status=0):
        outcome, printed = main(list(map(str, words))), capsys.readouterr()
        assert outcome == status, (words, printed.err)
        return printed

    return in_process


def words_of(command):
    script = f"warpsweep() {{ printf '%s\\0' \"$@\"; }}; {command}"
    return os.fsdecode(subprocess.check_output(["bash", "-c", script])).split("\0")[:-1]


def keys_in(folder):
    return {t.read_config().with_values({"seed": 0}).trial_key() for t in find_trials(folder)}


@pytest.mark.parametrize("case", range(len(RECIPES)))
def test_trials_rerun_and_the_reports_commands_run(run, tmp_path, monkeypatch, case):
    rng = random.Random(case)
    home, data, out = (tmp_path / f"{n}{NAMES[(case + n) % len(NAMES)]}" for n in (3, 0, 1))
    for folder in home, data, out:
        folder.mkdir()
    (home / "net.py").touch()
    monkeypatch.chdir(home)
    pattern = PATTERNS[case % len(PATTERNS)]
    command = *RECIPES[case], *rng.choice(AXES), "data=folder", f"data.path={data}"
    run("train", "-m", *command, f"data.group={pattern}", "seed=0", f"hydra.sweep.dir={out}")

    monkeypatch.chdir(tmp_path)
    report = json.loads(run("report", out, "--json").out)
    assert len(report["configs"]) == len(find_trials(out))
    for number, config in enumerate(report["configs"]):
        (trial,) = config["trials"]
        original = TrialFolder(tmp_path / trial).read_config()
        assert (original.data.path, original.data.group) == (data, pattern)
        run("rerun", trial, "--out", f"rerun{number}")
        run("train", *config["overrides"], f"hydra.run.dir=train{number}")
        for again in ("rerun", "train"):
            assert TrialFolder(tmp_path / f"{again}{number}").read_config() == original

    *commands, last = map(words_of, report["commands"])
    for words in commands:
        run(*words)
    added = keys_in(out.with_name(f"{out.name}-seeds"))
    assert added == keys_in(out)
    configs = json.loads(run(*last, "--json").out)["configs"]
    assert [config["seeds"] for config in configs] == [[0, 1, 2, 3]] * len(added)


@pytest.mark.parametrize("name", NAMES[1:])
def test_the_hint_after_an_interrupt_goes_on(run, tmp_path, monkeypatch, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    (home := tmp_path / name).mkdir()
    (home / "sweeps").mkdir()
    (home / "sweeps/mine.yaml").write_text("hydra: {sweeper: {params: {seed: '4,5'}}}")
    monkeypatch.chdir(home)
    with monkeypatch.context() as patch:
        patch.setattr(Sweep, "run", interrupt)
        notices = run("train", "sweep=mine", "--config-dir", home, status=130).err
    monkeypatch.chdir(tmp_path)
    run(*words_of(notices.partition("To go on: ")[2]))
    assert [trial.read_config().seed for trial in find_trials(home)] == [4, 5]


def test_a_deliberate_interpolation_in_a_path_is_resolved(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATA", "images")
    folder = "hydra.run.dir=é/${x}/${model.name}-${seed}${now:%%}"
    run("train", "data=folder", "data.path=${oc.env:DATA}", folder)
    trial = TrialFolder(tmp_path / "é/${x}/simard_cnn-0%")
    assert trial.read_config().data.path == tmp_path / "images"


def test_a_rerun_checks_only_its_own_overrides_for_idle_keys(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("train", "optimizer.schedule=step", "optimizer.step_epochs=5", "hydra.run.dir=step")
    run("rerun", "step", "optimizer.schedule=cosine", "--out", "cosine")
    assert "no effect" in run("rerun", "cosine", "optimizer.step_epochs=6", status=2).err


def test_a_sweep_is_extended_whatever_the_last_digits_and_keeps_its_own(run, tmp_path):
    same = "train", "-m", f"hydra.sweep.dir={tmp_path}"
    run(*same, "data.val_fraction=0.30000000000000004", "model.dropout=0.30000000000000004")
    run(*same, "data.val_fraction=0.3", "model.dropout=0.3,0.5")
    configs = [trial.read_config() for trial in find_trials(tmp_path)]
    assert [config.model.dropout for config in configs] == [0.1 + 0.2, 0.5]
    assert [config.data.val_fraction for config in configs] == [0.1 + 0.2] * 2
