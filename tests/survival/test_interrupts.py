"""Whatever cuts a sweep short, it goes on to the bits of an undisturbed one."""

import os
import random
import resource
import signal
import socket
import time

import pytest

OUT = "hydra.sweep.dir=out"
ALWAYS_SAVING = "hydra.launcher.checkpoint_seconds=0"
CRASHING = """
import os
from pathlib import Path

from flax import linen as nn


class Net(nn.Module):
    num_classes: int
    crashes: bool

    @nn.compact
    def __call__(self, x, *, train):
        if self.crashes and Path("out/multirun.yaml").exists():  # The checks are over.
            os._exit(1)
        return nn.Dense(self.num_classes)(x.reshape(len(x), -1))
"""


def saved_steps(root):
    return {path for path in root.glob("*/checkpoint/*") if path.name.isdecimal()}


def test_kills_at_random_moments_change_nothing(
    start, grid, undisturbed, outcomes, offline_runs, read_json, tmp_path
):
    out, rng, ids = tmp_path / "out", random.Random(0), {}
    moments = [
        (lambda _: (out / ".warpsweep/command.json").exists(), 0.5),
        (lambda _: (out / "0").exists(), 0.02),
        (lambda _: list(out.glob("*/wandb.json")), 0.5),
        (lambda _: list(out.glob("*/checkpoint/*tmp*")), 0),
        (lambda before: saved_steps(out) - before, 0.3),
        (lambda before: saved_steps(out) - before, 0.3),
    ]
    same_command = "train", *grid, OUT, ALWAYS_SAVING
    for number, (has_come, spread) in enumerate(moments):
        before = saved_steps(out)
        running = start(*(("resume", "out") if number % 2 else same_command))
        running.until(lambda has_come=has_come, before=before: has_come(before))
        time.sleep(rng.uniform(0, spread))
        running.kill_all()
        ids = {path: read_json(path)["id"] for path in out.glob("*/wandb.json")} | ids
    assert len(outcomes(out)) < 4

    assert start("resume", "out", "hydra.launcher.workers=1").status() == 0
    assert outcomes(out) == outcomes(undisturbed)
    assert len(saved_steps(out)) == len(list(out.glob("*/checkpoint/[0-9]*"))) == 4
    runs = offline_runs(out)
    assert sorted(run["run_id"] for run in runs) == sorted(ids.values())
    assert [run["epochs"] for run in runs] == [[1, 2, 3, 4, 5, 6]] * 4


@pytest.fixture
def endless(start, bands, tmp_path):
    """A sweep whose first trial is under way and would run for hours, and that trial's worker."""
    sweep = "train.epochs=1000000,1", "model=simard_mlp", "augment=none", OUT
    running = start("train", "-m", *bands, *sweep, "hydra.launcher.workers=1")
    running.until(lambda: list(tmp_path.glob("out/wandb/offline-run-*/*.wandb")))
    lock = str(tmp_path / "out/0/.lock")
    (worker,) = [p for p in running.descendants() if lock in [f.path for f in p.open_files()]]
    return running, worker


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_says_how_to_go_on(endless, offline_runs, read_json, tmp_path, stop):
    (running, _), out = endless, tmp_path / "out"

    def statuses():
        return [read_json(out / f"{n}/.state.json")["status"] for n in (0, 1)]

    assert statuses() == ["running", "waiting"]
    os.killpg(running.process.pid, stop)  # As a terminal or a service manager sends it.
    assert running.status() == 130
    assert f"warpsweep resume {out}" in running.notices
    assert not running.survivors()
    assert statuses() == ["paused", "waiting"]
    (step,) = saved_steps(out)
    assert int(step.name) // 5 - len(read_json(out / "0/metrics.jsonl")) in (0, 1)
    assert not list(out.glob("*/result.json"))
    if stop == signal.SIGINT:
        assert [run["exit_code"] for run in offline_runs(out)] == [255]


def test_a_live_sweep_is_refused_and_a_killed_parent_leaves_no_worker(endless, warpsweep, tmp_path):
    running, _ = endless
    for second in (["resume", "out"], ["resume", "out/0"], ["train", "-m", "seed=0,1", OUT]):
        assert "in use by another" in warpsweep(*second, cwd=tmp_path, status=2).stderr
    running.process.kill()
    assert not running.survivors()


def test_a_trial_that_kills_every_worker_fails_alone(
    start, bands, offline_runs, read_json, tmp_path
):
    (tmp_path / "net.py").write_text(CRASHING)
    sweep = "model=custom", "model._target_=net.Net", "model.crashes=true,false", "train.epochs=1"
    running = start("train", "-m", *bands, *sweep, "augment=none", OUT, "hydra.launcher.workers=1")
    assert running.status() == 1
    assert "1 trial(s) failed" in running.notices
    assert running.notices.count("is tried again") == 2
    assert "warpsweep resume" in running.notices
    statuses = [read_json(tmp_path / f"out/{n}/result.json")["status"] for n in (0, 1)]
    assert statuses == ["failed", "finished"]
    codes = {run["name"]: run["exit_code"] for run in offline_runs(tmp_path / "out")}
    assert codes == {"model.crashes=True": 1, "model.crashes=False": 0}


def test_a_full_disk_is_named_and_earlier_results_stay(start, warpsweep, bands, outcomes, tmp_path):
    sweep = "-m", *bands, "model=simard_mlp", "model.hidden=8,4096", "augment=none", OUT
    sweep += "train.epochs=2", "wandb.mode=disabled", "hydra.launcher.workers=1"
    running = start("train", *sweep, "hydra.launcher.pack_size=1")
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (2**20, 2**20))
    assert running.status() == 2
    assert "out cannot be written: File too large" in running.notices
    before = outcomes(tmp_path / "out")
    assert list(before) == ["0"]
    warpsweep("resume", "out", cwd=tmp_path)
    after = outcomes(tmp_path / "out")
    assert (after["0"], after["1"][0]["status"]) == (before["0"], "finished")


def test_a_silent_wandb_server_does_not_hold_up_training(
    start, bands, offline_runs, read_json, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        trial = *bands, "model=simard_mlp", "augment=none", "train.epochs=2", "hydra.run.dir=out"
        env = {"WANDB_BASE_URL": address, "WANDB_API_KEY": "k" * 40}
        env["WANDB_SERVICE"] = f"3-1-unix-{tmp_path / 'a callers service'}"
        running = start("train", *trial, env=env)
        running.until((tmp_path / "out/result.json").exists)
        assert "offline" not in running.notices  # W&B has not given up yet.
        assert running.status() == 0
    assert "so it logs offline" in running.notices
    (run,) = offline_runs(tmp_path / "out")
    assert (run["run_id"], run["epochs"]) == (read_json(tmp_path / "out/wandb.json")["id"], [1, 2])
