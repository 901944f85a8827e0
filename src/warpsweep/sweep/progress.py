"""Live progress on stderr: a bar on a terminal, and a line now and then in a log file."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Self, TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from warpsweep.store import TrialFolder
from warpsweep.sweep.packs import Pack
from warpsweep.sweep.trial import Trial

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 10
_MANY_TRIALS = 500


def counted_off(items: Iterable[Item], count: int, doing: str) -> Iterator[Item]:
    """For work on each trial before training: say what it is, and then each fifth of the way."""
    for done, item in enumerate(items):
        if count >= _MANY_TRIALS and done % math.ceil(count / 5) == 0:
            log.info(f"{doing} {count:,} trials" + (f": {done / count:.0%}" if done else ""))
        yield item


class ProgressDisplay:
    def __init__(self, packs: Sequence[Pack]) -> None:
        self._goals = {
            trial.folder: min(pack.until_epoch or math.inf, trial.config.train.epochs)
            for pack in packs
            for trial in pack.trials
        }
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
            self._note_accuracy(trial.folder)
        best = "" if self._best is None else f", best validation so far {self._best:.2%}"
        status = f"{self._ended}/{len(self._goals)} trials done{best}"
        self._bar.update(self._task, description=status)
        if self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            log.info(f"{self._bar.tasks[0].percentage:3.0f}%: {status}")
            self._last_line = time.monotonic()

    def end_trials(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            self._ended += 1
            self.set_epochs([trial], self._goals[trial.folder])

    def _note_accuracy(self, folder: TrialFolder) -> None:
        for row in folder.read_metrics(skip=self._rows_read[folder]):
            self._rows_read[folder] += 1
            self._best = max(self._best or 0, row["val_accuracy"] or 0)
