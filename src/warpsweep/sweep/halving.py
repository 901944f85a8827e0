"""Successive halving: at each rung, only the better configs train on.

Every decision is read from the trial folders, so a resumed sweep makes the same ones.
"""

import logging
import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from warpsweep.config import GridSettings
from warpsweep.store import Result, TrialFolder
from warpsweep.store.result import comparable_data
from warpsweep.sweep.trial import Trial

log = logging.getLogger(__name__)


class _Record(NamedTuple):
    result: Result | None
    rows: list[dict[str, Any]]


class Halving:
    def __init__(self, settings: GridSettings) -> None:
        self._settings = settings
        self._ended: dict[TrialFolder, _Record] = {}

    def run(
        self,
        trials: Sequence[Trial],
        among: Sequence[Trial],
        train: Callable[[Sequence[Trial], int | None], None],
    ) -> None:
        """Train `trials`. Their rivals are those in `among` on the same splits, ended or not."""
        rungs = self._settings.rungs(max(trial.config.train.epochs for trial in among))
        standings = {t: standing for t in among if rungs and (standing := t.folder.read_standing())}
        scored_on, rivals = comparable_data(standings.values()), dict[str, list[Trial]]()
        for trial, standing in standings.items():
            rivals.setdefault(scored_on[standing.data_fingerprint], []).append(trial)
        for rung in rungs:
            train([trial for trial in trials if self._is_short_of(trial.folder, rung)], rung)
            for of_one_data_set in rivals.values():
                self._prune(of_one_data_set, rung)
        train([trial for trial in trials if trial.folder.read_result() is None], None)

    def _read(self, folder: TrialFolder) -> _Record:
        record = self._ended.get(folder) or _Record(folder.read_result(), folder.read_metrics())
        if record.result and record.result.status != "failed":
            self._ended[folder] = record
        return record

    def _is_short_of(self, folder: TrialFolder, rung: int) -> bool:
        result, rows = self._read(folder)
        return result is None and len(rows) <= rung and not self._waits_at(folder, rung)

    def _waits_at(self, folder: TrialFolder, rung: int) -> bool:
        result, rows = self._read(folder)
        standing = folder.read_standing() if result is None and len(rows) == rung else None
        return standing is not None and standing.epochs == rung

    def _prune(self, trials: Sequence[Trial], rung: int) -> None:
        configs: dict[str, list[TrialFolder]] = {}
        for trial in trials:
            if trial.config.train.epochs > rung:
                configs.setdefault(trial.key_without_seed, []).append(trial.folder)
        entrants = [
            seeds for seeds in configs.values() if any(self._row(seed, rung) for seed in seeds)
        ]
        entrants.sort(key=lambda seeds: self._score(seeds, rung), reverse=True)
        places = math.ceil(len(entrants) / self._settings.halving_factor)
        stopped = 0
        for rank, seeds in enumerate(entrants):
            waiting = [seed for seed in seeds if self._waits_at(seed, rung)]
            if waiting and not self._survives(seeds, rung, has_place=rank < places):
                stopped += 1
                for seed in waiting:
                    standing = seed.read_standing()
                    assert standing is not None
                    seed.write_result(standing)
        if stopped:
            log.info(f"Pruned {stopped} of {len(entrants)} configs after epoch {rung}")

    def _row(self, folder: TrialFolder, rung: int) -> dict[str, Any] | None:
        rows = self._read(folder).rows
        return (
            rows[rung - 1] if rows[rung - 1 :] and rows[rung - 1]["val_loss"] is not None else None
        )

    def _score(self, seeds: Sequence[TrialFolder], rung: int) -> tuple[bool, float, float]:
        """A config with a diverged seed comes after all without one. The loss breaks ties."""
        rows = [row for seed in seeds if (row := self._row(seed, rung))]
        stable = not any(self._ended_by(seed, "diverged", rung) for seed in seeds)
        return stable, fmean(r["val_accuracy"] for r in rows), -fmean(r["val_loss"] for r in rows)

    def _survives(self, seeds: Sequence[TrialFolder], rung: int, *, has_place: bool) -> bool:
        """A seed that comes late, added or retried, shares the fate of those before it."""
        if any(self._ended_by(seed, "pruned", rung) for seed in seeds):
            return False
        return has_place or any(len(self._read(seed).rows) > rung for seed in seeds)

    def _ended_by(self, folder: TrialFolder, status: str, rung: int) -> bool:
        result = self._read(folder).result
        return result is not None and result.status == status and result.epochs <= rung
