"""Keep W&B in a process of its own, which training never waits for and which can be killed."""

import logging
import os
import secrets
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

from warpsweep.store import RunIdentity, TrialFolder
from warpsweep.sweep.progress import counted_off
from warpsweep.sweep.trial import Trial
from warpsweep.sweep.workers import Worker
from warpsweep.tracking.mirror import Followed, Mirror, group_name, run_names
from warpsweep.tracking.runs import requested_mode

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_SECONDS_WHEN_INTERRUPTED = 3.0


class Mirroring:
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
def _mirror(root: Path, offline: bool) -> Mirror:
    # Set by a caller that has used W&B. Its service would outlive this process, and keep the ids
    # of the runs that were stuck in it.
    os.environ.pop("WANDB_SERVICE", None)
    return Mirror(root, offline=offline)


def _catch_up(
    root: Path, new: Sequence[Followed], offline: bool, last: bool
) -> tuple[Sequence[str], str | None]:
    """In the other process. Returns what to tell the user at the end, and what to tell now."""
    mirror = _mirror(root, offline)
    try:
        mirror.catch_up(new)
        if last:
            mirror.end_runs()
    except Exception as error:  # The parent need not import W&B to unpickle it.
        raise RuntimeError(str(error)) from None
    return mirror.starter.advice(), mirror.starter.fallback_notice
