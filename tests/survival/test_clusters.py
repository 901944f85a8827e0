"""Other launchers end on the bits of the local one, even after losing a node or a job."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

OUT = "hydra.sweep.dir=out"
OFTEN_SAVING = "hydra.launcher.checkpoint_seconds=0"
TWO_NODES = """
import signal
from ray.cluster_utils import Cluster

cluster, size = Cluster(), {"num_cpus": 1, "object_store_memory": 2**27}
quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
cluster.add_node(**size, include_dashboard=False, _system_config=quick)
second = cluster.add_node(**size)
print(cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
signal.pause()
"""


def lock_holders(processes, root):
    """Those that are training a trial."""
    holders = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            paths = [Path(file.path) for file in process.open_files()]
            holders += [process] if any(p.match(f"{root}/*/.lock") for p in paths) else []
    return holders


def has_checkpoint(root, trials):
    return all(list(root.glob(f"{trial}/checkpoint/[0-9]*[0-9]")) for trial in trials)


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


@pytest.fixture
def ray_cluster():
    """Its address, the environment to join it, and the raylet of its second node."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # These keep Ray on loopback, and from probing for a cloud.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        env = {"HOME": home, "RAY_TMPDIR": home, "RAY_AUTH_TOKEN": "a" * 64}
        env |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        command = [sys.executable, "-c", TWO_NODES]
        with psutil.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as host:
            try:
                address, raylet = host.stdout.readline().split()
                yield address, env, psutil.Process(int(raylet))
            finally:
                kill_tree(host)


def test_a_ray_cluster_that_loses_a_node(start, ray_cluster, grid, undisturbed, outcomes, tmp_path):
    (address, env, node), out = ray_cluster, tmp_path / "out"
    launcher = "hydra/launcher=ray", f"hydra.launcher.address={address}", OFTEN_SAVING
    running = start("train", *grid, OUT, *launcher, env=env)
    (worker,) = running.until(lambda: lock_holders(node.children(recursive=True), out))
    locks = [Path(file.path) for file in worker.open_files() if file.path.endswith("/.lock")]
    trials = [lock.parent.name for lock in locks]
    running.until(lambda: has_checkpoint(out, trials))
    kill_tree(node)
    assert not outcomes(out).keys() & set(trials)
    assert running.status() == 0, running.notices
    assert outcomes(out) == outcomes(undisturbed)


def test_ray_starts_and_stops_by_itself(start, grid, undisturbed, outcomes, tmp_path):
    running = start("train", *grid, OUT, "hydra/launcher=ray", "wandb.mode=disabled")
    running.until(lambda: list(tmp_path.glob("out/*/metrics.jsonl")))
    sockets = [one for process in running.descendants() for one in process.net_connections("tcp")]
    addresses = {one.laddr.ip for one in sockets} | {one.raddr.ip for one in sockets if one.raddr}
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert running.status() == 0, running.notices
    assert outcomes(tmp_path / "out") == outcomes(undisturbed)
    assert not running.survivors()


def test_a_preempted_slurm_job_requeues(start, grid, undisturbed, outcomes, tmp_path):
    out, launcher = tmp_path / "out", ("hydra/launcher=slurm", "hydra.launcher.cluster=local")
    running = start("train", *grid, OUT, *launcher, OFTEN_SAVING, "hydra.launcher.workers=2")
    running.until(lambda: has_checkpoint(out, "0") and has_checkpoint(out, "1"))
    for worker in lock_holders(running.descendants(), out):
        # As Slurm does it: to every process of the job.
        for process in (worker.parent(), worker):
            process.send_signal(signal.SIGUSR2)
    assert running.status() == 0, running.notices
    assert "Requeued" in "".join(log.read_text() for log in out.glob(".warpsweep/slurm/*.out"))
    assert outcomes(out) == outcomes(undisturbed)
    assert not running.survivors()


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_hydras_own_launchers(warpsweep, grid, undisturbed, outcomes, tmp_path, launcher):
    two = *grid, "model.dropout=0"
    warpsweep("train", *two, OUT, f"hydra/launcher={launcher}", cwd=tmp_path)
    assert outcomes(tmp_path / "out") == {n: outcomes(undisturbed)[n] for n in "01"}
    assert len(list(tmp_path.glob("out/wandb/offline-run-*"))) == 2


WATCH = """
from hydra.experimental.callback import Callback

class Watch(Callback):
    def on_multirun_start(self, config, **_):
        print("event start")

    def on_job_end(self, config, job_return, **_):
        print("event", job_return.return_value)

    def on_multirun_end(self, config, **_):
        print("event end")
"""


@pytest.mark.parametrize("sweeper", ["grid", "basic"])
def test_callbacks_and_other_sweepers_get_the_objective(
    warpsweep, bands, read_json, tmp_path, sweeper
):
    (tmp_path / "watch.py").write_text(WATCH)
    sweep = "-m", *bands, "model=simard_mlp", "augment=none", "train.epochs=1", "objective=loss"
    sweep += "wandb.mode=disabled", "+hydra.callbacks.mine._target_=watch.Watch"
    printed = warpsweep("train", *sweep, f"hydra/sweeper={sweeper}", OUT, cwd=tmp_path).stdout
    events = [line.split()[1] for line in printed.splitlines() if line.startswith("event")]
    assert events == ["start", str(read_json(tmp_path / "out/0/result.json")["val_loss"]), "end"]
