"""Copy trial folders into W&B runs as they grow, on a thread that training never waits for."""

import hashlib
import logging
import os
import secrets
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from warpsweep.config import Config
from warpsweep.store import RunIdentity, TrialFolder
from warpsweep.tracking.runs import RunStarter, requested_mode

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_KILLED = 255  # The exit code that W&B gives a run after Ctrl-C.
_SUMMARY_FIELDS = {"status", "epochs", "val_accuracy", "test_accuracy", "params_sha256"}


@dataclass
class _LiveRun:
    run: "Run"
    folder: TrialFolder
    rows_sent: int = 0


class Mirror:
    """One run a trial. Leaving the context sends what is left, and ends every run."""

    def __init__(self, root: Path, overrides: Mapping[TrialFolder, Sequence[str]]) -> None:
        self._root = root
        self._names = dict(zip(overrides, _run_names(list(overrides.values())), strict=True))
        self._starter = RunStarter(root)
        self._to_start: deque[tuple[TrialFolder, Config]] = deque()
        self._live: list[_LiveRun] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def follow(self, folder: TrialFolder, config: Config) -> None:
        if requested_mode(config.wandb) != "disabled":
            self._to_start.append((folder, config))

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        for line in self._starter.advice():
            log.info(line)

    def _work(self) -> None:
        try:
            while not self._closing.wait(_POLL_SECONDS):
                self._catch_up()
            self._catch_up()
            for live in self._live:
                live.run.summary["status"] = "interrupted"
                live.run.finish(_KILLED)
        except Exception as error:
            log.warning(f"W&B logging stopped, and the trial folders are unaffected: {error}")
            for live in self._live:
                with suppress(Exception):
                    live.run.finish(1)

    def _catch_up(self) -> None:
        self._live = [live for live in self._live if not _send(live)]
        while self._to_start:
            folder, config = self._to_start.popleft()
            # A WANDB_RUN_ID from the shell would fold every trial into one run.
            identity = RunIdentity(id=secrets.token_hex(6), group=_group_name(self._root))
            folder.write_run_identity(identity)
            live = _LiveRun(self._starter.start(config, self._names[folder], identity), folder)
            live.run.summary["trial"] = folder.path.relative_to(self._root.parent).as_posix()
            if not _send(live):
                self._live.append(live)


def _send(live: _LiveRun) -> bool:
    """Send the new epochs, and end the run if its trial has ended. Returns whether it has."""
    result = live.folder.read_result()  # First, since the metrics are whole once it exists.
    for row in live.folder.read_metrics(skip=live.rows_sent):
        live.run.log(row, step=row["epoch"], commit=True)
        live.rows_sent += 1
    if result is not None:
        live.run.summary.update(result.model_dump(include=_SUMMARY_FIELDS))
        live.run.finish(1 if result.status == "failed" else 0)
    return result is not None


def _varying(overrides: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    common = set.intersection(*map(set, overrides))
    return [tuple(override for override in own if override not in common) for own in overrides]


def _run_names(overrides: Sequence[Sequence[str]]) -> list[str]:
    """What varies in a sweep; for a trial alone, what it changes."""
    if len(overrides) > 1:
        return [" ".join(own) for own in _varying(overrides)]
    unimportant = ("wandb.", "data.path")
    return [" ".join(o for o in overrides[0] if not o.startswith(unimportant)) or "defaults"]


def _group_name(root: Path) -> str:
    """The folder's name, with a hash of its path that keeps apart folders of one name."""
    own = f"{root.name}-{hashlib.sha256(bytes(root)).hexdigest()[:6]}"
    return os.environ.get("WANDB_RUN_GROUP") or own
