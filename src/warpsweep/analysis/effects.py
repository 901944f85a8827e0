"""How the objective goes with each swept setting, and with pairs of them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, cast

import numpy as np

from warpsweep.analysis.ranking import ConfigResults, Ranking
from warpsweep.analysis.settings import key_label, value_labels
from warpsweep.analysis.trials import status_of
from warpsweep.config import Objective
from warpsweep.store import Trial
from warpsweep.store.scores import read_score
from warpsweep.text import visible

_MOST_LEVELS = 8  # Of a number. More are gathered into ranges.
_MOST_RANGES = 5

Scores = dict[ConfigResults, float | None]  # None for a config that diverged.


@dataclass(frozen=True)
class Level:
    label: str
    configs: Scores

    @property
    def scores(self) -> list[float]:
        return [score for score in self.configs.values() if score is not None]

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def diverged(self) -> int:
        return sum(config.statuses["diverged"] for config in self.configs)


@dataclass(frozen=True)
class Effect:
    key: str
    levels: list[Level]
    continuous: bool
    companions: list[str]  # Settings that changed only together with it, and share its effect.
    objective: Objective

    @property
    def name(self) -> str:
        return visible(key_label(self.key))

    @property
    def best(self) -> Level:
        scored = (level for level in self.levels if level.scores)
        return max(scored, key=lambda level: self.objective.sign * fmean(level.scores))

    @property
    def size(self) -> float | None:
        """From the worst level's mean to the best's; None if only one level has a mean."""
        means = [level.mean for level in self.levels if level.mean is not None]
        return max(means) - min(means) if means[1:] else None


def common_epoch(ranking: Ranking) -> int | None:
    """Where a pruned sweep is compared: its survivors alone would hide what the poor values do."""
    return min((config.pruning.epoch for config in ranking.configs if config.pruning), default=None)


def _score(ranking: Ranking) -> Scores:
    epoch, scores = common_epoch(ranking), Scores()
    for config in ranking.configs:
        own = [_score_after(trial, ranking.objective.key, epoch) for trial in config.trials]
        if config.statuses["diverged"]:
            scores[config] = None
        elif known := [score for score in own if score is not None]:
            scores[config] = fmean(known)
    return scores


def _score_after(trial: Trial, key: str, epoch: int | None) -> float | None:
    """After `epoch`, or at the trial's end if that came first."""
    if epoch is not None and (rows := trial.folder.read_metrics(skip=epoch - 1)):
        return cast(float | None, rows[0].get(key))
    ended_by_then = trial.result and (epoch is None or trial.result.epochs <= epoch)
    return read_score(trial, key) if ended_by_then and status_of(trial) == "finished" else None


def find_effects(ranking: Ranking) -> list[Effect]:
    """The largest first."""
    scores = _score(ranking)
    effects: dict[object, Effect] = {}
    for key in ranking.keys:
        groups: dict[Any, Scores] = defaultdict(dict)
        for config, score in scores.items():
            if key in config.settings:
                groups[config.settings[key]][config] = score
        numbers = sorted(value for value in groups if isinstance(value, int | float))
        values = numbers + sorted(groups.keys() - numbers, key=partial(ranking.label, key))
        if continuous := len(numbers) == len(values) > _MOST_LEVELS:
            levels = _ranges(values, groups)
        else:
            levels = [Level(ranking.label(key, value), groups[value]) for value in values]
        if len(levels) > 1 and any(level.scores for level in levels):
            division = frozenset(frozenset(level.configs) for level in levels)
            effect = Effect(key, levels, continuous, [], ranking.objective)
            first = effects.setdefault(division, effect)
            if first.key != key:
                first.companions.append(visible(key_label(key)))
    return sorted(effects.values(), key=_bulk, reverse=True)


def _bulk(*effects: Effect) -> float:
    return sum(effect.size or 0 for effect in effects)


def _ranges(values: Sequence[float], groups: dict[Any, Scores]) -> list[Level]:
    """With equally many values each, which suits a logarithmic search as well as an even one."""
    count = min(_MOST_RANGES, len(values) // 3)
    parts = [part.tolist() for part in np.array_split(np.array(values), count)]
    labels = value_labels([part[0] for part in parts]) | value_labels([part[-1] for part in parts])
    return [
        Level(
            f"{labels[part[0]]} to {labels[part[-1]]}",
            {c: s for v in part for c, s in groups[v].items()},
        )
        for part in parts
    ]


def pairs(effects: Sequence[Effect]) -> list[tuple[Effect, Effect]]:
    """Of the settings that matter most, first."""
    return sorted(itertools.combinations(effects, 2), key=lambda pair: -_bulk(*pair))


def crossed(rows: Effect, columns: Effect) -> list[list[Level]]:
    return [
        [Level("", dict(row.configs.items() & column.configs.items())) for column in columns.levels]
        for row in rows.levels
    ]
