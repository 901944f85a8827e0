"""Copy trial folders into W&B runs as they grow.

W&B is kept in a process of its own, which training never waits for and which can be killed.
"""

import hashlib
import logging
import os
import secrets
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from warpsweep.config import Config
from warpsweep.processes import Worker
from warpsweep.store import RunIdentity, Trial, TrialFolder
from warpsweep.terminal import counted_off
from warpsweep.text import visible
from warpsweep.tracking.runs import RunStarter, requested_mode

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_SECONDS_WHEN_INTERRUPTED = 3.0
# Each holds files open. Under halving, most of a sweep's trials can be unfinished at once.
_MOST_LIVE_RUNS = 64
_KILLED = 255  # The exit code that W&B gives a run after Ctrl-C.
# No test score: one click would sort the trials by it. The summary run has the winner's.
_SUMMARY_FIELDS = "status", "epochs", "val_", "params_sha256"


class Followed(NamedTuple):
    folder: TrialFolder
    config: Config
    name: str


class Mirror:
    """Leaving the context sends what is left. What an interrupt cuts off is sent on resume."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._names: dict[TrialFolder, str] = {}
        self._followed: dict[TrialFolder, Followed] = {}
        self._new: list[Followed] = []
        self._worker: Worker | None = None
        self._call: Future[tuple[Sequence[str], str | None]] | None = None
        self._next_poll = 0.0
        self._faults = 0
        self._advice: dict[str, None] = {}
        self._fallback_shown = False

    def enrol(self, trials: Sequence[Trial], among: Sequence[Trial]) -> None:
        """Give ids to the trials yet to end, and follow the ended ones whose runs are not whole."""
        names = run_names([trial.overrides for trial in among])
        self._names |= {trial.folder: name for trial, name in zip(among, names, strict=True)}
        known = next(filter(None, (trial.folder.read_run_identity() for trial in among)), None)
        group = known.group if known else group_name(self._root)
        tracked = list(filter(_is_tracked, trials))
        for trial in counted_off(tracked, len(tracked), "Giving W&B ids to"):
            identity, ended = trial.folder.read_run_identity(), trial.folder.read_result()
            if not (identity or ended):
                # A WANDB_RUN_ID from the shell would fold every trial into one run.
                trial.folder.write_run_identity(RunIdentity(id=secrets.token_hex(6), group=group))
            elif identity and identity.complete and not ended:  # It had failed.
                trial.folder.write_run_identity(identity.model_copy(update={"complete": False}))
            elif identity and ended and not identity.complete:
                self.follow([trial])

    def follow(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if trial.folder not in self._followed and _is_tracked(trial):
                followed = Followed(trial.folder, trial.config, self._names[trial.folder])
                self._followed[trial.folder] = followed
                self._new.append(followed)

    def poll(self) -> None:
        if time.monotonic() >= self._next_poll and (self._call is None or self._call.done()):
            self._next_poll = time.monotonic() + _POLL_SECONDS
            self._collect()
            self._send(last=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self._collect()
                while self._send(last=True) and not self._collect():
                    pass
            elif self._send(last=True) and self._call:
                with suppress(Exception):  # Out of time, or a fault that resume will mend.
                    self._advice |= dict.fromkeys(self._call.result(_SECONDS_WHEN_INTERRUPTED)[0])
        finally:
            if self._worker:
                self._worker.stop()
        for line in self._advice:
            log.info(line)

    def _send(self, *, last: bool) -> bool:
        if not self._followed or self._faults > 1:
            return False
        self._worker = self._worker or Worker({})
        self._call = self._worker.submit(_catch_up, self._root, self._new, self._faults > 0, last)
        self._new = []
        return True

    def _collect(self) -> bool:
        """Wait for the last call. After a fault, runs that are not whole start again offline."""
        call, self._call = self._call, None
        if call is None or self._worker is None:
            return True
        if (error := call.exception()) is None:
            advice, fallback = call.result()
            self._advice |= dict.fromkeys(advice)
            if fallback and not self._fallback_shown:
                log.warning(fallback)
                self._fallback_shown = True
            return True
        self._faults += 1
        self._worker.stop()
        self._worker = None
        self._new = [one for one in self._followed.values() if not _is_whole(one.folder)]
        cause = str(error).partition("\n")[0]
        if self._faults == 1:
            log.warning(f"W&B has stopped answering, so it logs offline: {cause}")
        else:
            log.warning(f"W&B logging stopped, and the trial folders are unaffected: {cause}")
        return False


def _is_tracked(trial: Trial) -> bool:
    return requested_mode(trial.config.wandb) != "disabled"


def _is_whole(folder: TrialFolder) -> bool:
    identity = folder.read_run_identity()
    return identity is not None and identity.complete


@cache
def _runs(root: Path, offline: bool) -> "_Runs":
    # Set by a caller that has used W&B. Its service would outlive this process, and keep the ids
    # of the runs that were stuck in it.
    os.environ.pop("WANDB_SERVICE", None)
    return _Runs(root, offline=offline)


def _catch_up(
    root: Path, new: Sequence[Followed], offline: bool, last: bool
) -> tuple[Sequence[str], str | None]:
    """In the other process. Returns what to tell the user at the end, and what to tell now."""
    runs = _runs(root, offline)
    try:
        runs.catch_up(new)
        if last:
            runs.end_runs()
    except Exception as error:  # The parent need not import W&B to unpickle it.
        raise RuntimeError(str(error)) from None
    return runs.starter.advice(), runs.starter.fallback_notice


@dataclass
class _LiveRun:
    run: "Run"
    folder: TrialFolder
    identity: RunIdentity
    rows_sent: int


class _Runs:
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
        known = result.model_dump()
        live.run.summary.update(
            {key: known[key] for key in known if key.startswith(_SUMMARY_FIELDS)}
        )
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
