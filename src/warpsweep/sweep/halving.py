"""Successive halving: at each rung, only the better configs train on.

Every decision is read from the trial folders, so a resumed sweep makes the same ones.
"""

import logging
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from warpsweep.config import GridSettings, objective_of
from warpsweep.store import Result, Trial
from warpsweep.store.result import comparable_data

log = logging.getLogger(__name__)


class _Record(NamedTuple):
    state: Result
    rows: list[dict[str, Any]]

    def is_paused_at(self, rung: int) -> bool:
        return self.state.is_paused_at(rung) and len(self.rows) == rung

    def has_ended(self, status: str, rung: int) -> bool:
        return self.state.status == status and self.state.epochs <= rung


class Halving:
    def __init__(self, settings: GridSettings) -> None:
        self._settings = settings
        self._ended: dict[Trial, _Record] = {}

    def rungs(self, trials: Sequence[Trial]) -> list[int]:
        return self._settings.rungs(max(trial.config.train.epochs for trial in trials))

    def short_of(self, rung: int, trials: Sequence[Trial]) -> list[Trial]:
        return [
            trial
            for trial, record in self._read(trials).items()
            if not (record.state.has_ended or len(record.rows) > rung or record.is_paused_at(rung))
        ]

    def prune(self, rung: int, trials: Sequence[Trial]) -> None:
        """A config's rivals are all those of `trials` on the same splits, ended or not."""
        records, objective = self._read(trials), objective_of(trials[-1].config)
        scored_on = comparable_data(record.state for record in records.values())
        rivals: dict[str, dict[str, list[Trial]]] = {}
        for trial, record in records.items():
            if trial.config.train.epochs > rung:
                configs = rivals.setdefault(scored_on[record.state.data_fingerprint], {})
                configs.setdefault(trial.key_without_seed, []).append(trial)

        def rows_of(seeds: Sequence[Trial]) -> list[dict[str, Any]]:
            rows = [row for seed in seeds for row in records[seed].rows[rung - 1 : rung]]
            return [row for row in rows if row["val_loss"] is not None]

        def merit(seeds: Sequence[Trial]) -> tuple[bool, float, float]:
            """A config with a diverged seed comes after all without one. The loss breaks ties."""
            scores = [row.get(objective.key) for row in rows_of(seeds)]
            return (
                not any(records[seed].has_ended("diverged", rung) for seed in seeds),
                fmean(-math.inf if score is None else objective.sign * score for score in scores),
                -fmean(row["val_loss"] for row in rows_of(seeds)),
            )

        for configs in rivals.values():
            entrants = sorted(filter(rows_of, configs.values()), key=merit, reverse=True)
            places, stopped = math.ceil(len(entrants) / self._settings.halving_factor), 0
            for rank, seeds in enumerate(entrants):
                # A seed that comes late, added or retried, shares the fate of those before it.
                goes_on = not any(records[seed].has_ended("pruned", rung) for seed in seeds) and (
                    rank < places or any(len(records[seed].rows) > rung for seed in seeds)
                )
                losers = [s for s in seeds if records[s].is_paused_at(rung) and not goes_on]
                stopped += bool(losers)
                for seed in losers:
                    seed.folder.write_result(records[seed].state.but(status="pruned"))
            if stopped:
                log.info(f"Pruned {stopped} of {len(entrants)} configs after epoch {rung}")

    def _read(self, trials: Sequence[Trial]) -> dict[Trial, _Record]:
        records = {}
        for trial in trials:
            if trial in self._ended:
                records[trial] = self._ended[trial]
            elif state := trial.folder.read_state():
                records[trial] = _Record(state, trial.folder.read_metrics())
                if state.has_ended and state.status != "failed":
                    self._ended[trial] = records[trial]
        return records
