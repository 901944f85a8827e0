"""Live progress on stderr: a bar on a terminal, and a line now and then in a log file."""

import logging
import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from warpsweep.config import objective_of
from warpsweep.store import Trial, TrialFolder

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10


class ProgressDisplay:
    def __init__(self, trials: Sequence[Trial], until_epoch: int | None) -> None:
        self._goals = {
            t.folder: min(until_epoch or math.inf, t.config.train.epochs) for t in trials
        }
        self._objective = objective_of(trials[-1].config)
        console = Console(stderr=True, soft_wrap=True)
        self._bar = Progress(
            BarColumn(bar_width=24),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_interactive,
        )
        self._task = self._bar.add_task("starting", total=sum(self._goals.values()))
        self._ended = 0
        self._epochs: dict[TrialFolder, float] = {}
        self._rows_read: Counter[TrialFolder] = Counter()
        self._best: float | None = None
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def set_epochs(self, trials: Sequence[Trial], epochs: float) -> None:
        for trial in trials:
            before = self._epochs.get(trial.folder, 0)
            self._epochs[trial.folder] = epochs
            self._bar.advance(self._task, epochs - before)
            self._note_scores(trial.folder)
        best = f", best validation so far {self._objective.text(self._best)}"
        status = f"{self._ended}/{len(self._goals)} trials done{'' if self._best is None else best}"
        self._bar.update(self._task, description=status)
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            log.info(f"{self._bar.tasks[0].percentage:3.0f}%: {status}")
            self._last_line = time.monotonic()

    def end_trials(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            self._ended += 1
            self.set_epochs([trial], self._goals[trial.folder])

    def _note_scores(self, folder: TrialFolder) -> None:
        for row in folder.read_metrics(skip=self._rows_read[folder]):
            self._rows_read[folder] += 1
            known = [one for one in (self._best, row.get(self._objective.key)) if one is not None]
            self._best = max(known, key=lambda one: self._objective.sign * one, default=None)
