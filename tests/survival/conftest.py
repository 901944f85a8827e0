"""Real sweeps in the background, and an undisturbed one to hold them against."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from filelock import FileLock

PATIENCE = 180
# An epoch is three chunks of steps, so checkpoints also fall in the middle of one.
GRID = "-m", "model.dropout=0,0.25", "seed=0,1", "train.epochs=6", "model.channels=[3,8]"


class Running:
    def __init__(self, arguments, cwd, env=None):
        self._log, self._seen = cwd / f"stderr-{time.monotonic_ns()}", set()
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                [sys.executable, "-m", "warpsweep", *map(str, arguments)],
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
                # A shell's background job, as pytest may be, passes on an ignored Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def notices(self):
        return self._log.read_text()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert self.process.poll() is None, self.notices
            assert time.monotonic() < deadline, self.notices
            time.sleep(0.01)
        self.descendants()
        return found

    def descendants(self):
        """All that were ever seen, since an orphan is no longer listed."""
        with suppress(psutil.NoSuchProcess):
            self._seen |= set(self.process.children(recursive=True))
        return self._seen

    def status(self):
        status = self.process.wait(PATIENCE)
        assert "Traceback" not in self.notices
        return status

    def survivors(self):
        """The processes that it started and that do not end by themselves."""
        deadline = time.monotonic() + 30
        while (alive := list(filter(is_alive, self._seen))) and time.monotonic() < deadline:
            time.sleep(0.1)
        return alive

    def kill_all(self):
        for process in (self.process, *self.descendants()):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def start(tmp_path):
    started = []

    def run(*arguments, **options):
        started.append(Running(arguments, tmp_path, **options))
        return started[-1]

    yield run
    for running in started:
        running.kill_all()


@pytest.fixture(scope="session")
def grid():
    return GRID


@pytest.fixture(scope="session")
def outcomes(read_json):
    """Each trial's result and metrics, by the name of its folder."""

    def read(root):
        return {
            path.parent.name: (read_json(path), read_json(path.with_name("metrics.jsonl")))
            for path in root.glob("*/result.json")
        }

    return read


@pytest.fixture(scope="session")
def undisturbed(shared_folder, warpsweep):
    """The folder of `GRID`."""
    with FileLock(shared_folder / "undisturbed.lock"):
        if not (shared_folder / "undisturbed").exists():
            warpsweep("train", *GRID, "hydra.sweep.dir=undisturbed", cwd=shared_folder)
    return shared_folder / "undisturbed"


@pytest.fixture(scope="session")
def offline_runs():
    """W&B's own reading of a sweep's offline runs, with the epochs that each holds."""

    def leet(*arguments):
        command = [sys.executable, "-m", "wandb", "leet", *map(str, arguments)]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    def read(root):
        runs = leet("runs", root / "wandb")["runs"]
        for run in runs:
            rows = leet("history", run["file"], "--keys", "epoch")["rows"]
            run["epochs"] = [row["epoch"] for row in rows]
        return runs

    return read
