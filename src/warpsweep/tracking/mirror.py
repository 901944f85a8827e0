"""Copy trial folders into W&B runs as they grow."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from warpsweep.config import Config
from warpsweep.store import RunIdentity, TrialFolder
from warpsweep.text import visible
from warpsweep.tracking.runs import RunStarter

if TYPE_CHECKING:
    from wandb import Run

# Each holds files open. Under halving, most of a sweep's trials can be unfinished at once.
_MOST_LIVE_RUNS = 64
_KILLED = 255  # The exit code that W&B gives a run after Ctrl-C.
# No test score: one click would sort the trials by it. The summary run has the winner's.
_SUMMARY_FIELDS = {"status", "epochs", "val_accuracy", "params_sha256"}


class Followed(NamedTuple):
    folder: TrialFolder
    config: Config
    name: str


@dataclass
class _LiveRun:
    run: "Run"
    folder: TrialFolder
    identity: RunIdentity
    rows_sent: int


class Mirror:
    """One run a trial, with the id in the trial's folder."""

    def __init__(self, root: Path, *, offline: bool) -> None:
        self._root = root
        self.starter = RunStarter(root, offline=offline)
        self._waiting: list[Followed] = []
        self._live: list[_LiveRun] = []

    def catch_up(self, new: Sequence[Followed]) -> None:
        self._live = [live for live in self._live if not _send(live)]
        waiting, self._waiting = [*self._waiting, *new], []
        for followed in waiting:
            if len(self._live) >= _MOST_LIVE_RUNS and followed.folder.read_result() is None:
                self._waiting.append(followed)
            elif not _send(live := self._start(followed)):
                self._live.append(live)

    def end_runs(self) -> None:
        for live in self._live:
            live.run.summary["status"] = "interrupted"
            live.run.finish(_KILLED)

    def _start(self, followed: Followed) -> _LiveRun:
        folder, config, name = followed
        identity = folder.read_run_identity()
        assert identity is not None
        folder.write_run_identity(identity.model_copy(update={"started": True, "complete": False}))
        run = self.starter.start(config, name, identity)
        run.summary["trial"] = visible(folder.path.relative_to(self._root.parent).as_posix())
        # The server keeps the epochs that it has, and an offline run is written afresh.
        return _LiveRun(run, folder, identity, max(0, run.step - 1) if run.resumed else 0)


def _send(live: _LiveRun) -> bool:
    """Send the new epochs, and end the run if its trial has ended. Returns whether it has."""
    result = live.folder.read_result()  # First, since the metrics are whole once it exists.
    for row in live.folder.read_metrics(skip=live.rows_sent):
        live.run.log(row, step=row["epoch"], commit=True)
        live.rows_sent += 1
    if result is not None:
        live.run.summary.update(result.model_dump(include=_SUMMARY_FIELDS))
        live.run.finish(1 if result.status == "failed" else 0)
        done = {"started": True, "complete": True}
        live.folder.write_run_identity(live.identity.model_copy(update=done))
    return result is not None


def run_names(overrides: Sequence[Sequence[str]]) -> list[str]:
    """What varies in a sweep; for a trial alone, what it changes."""
    common = set.intersection(*map(set, overrides)) if overrides[1:] else set()
    unimportant = ("wandb.",) if overrides[1:] else ("wandb.", "data.path")
    return [
        " ".join(o for o in own if o not in common and not o.startswith(unimportant)) or "defaults"
        for own in overrides
    ]


def group_name(root: Path) -> str:
    """The folder's name, with a hash of its path that keeps apart folders of one name."""
    own = f"{visible(root.name)}-{hashlib.sha256(bytes(root)).hexdigest()[:6]}"
    return os.environ.get("WANDB_RUN_GROUP") or own
