"""How validation accuracy goes with each swept setting, and with pairs of them."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from warpsweep.analysis.ranking import ConfigResults, Ranking
from warpsweep.analysis.settings import key_label, value_labels
from warpsweep.analysis.text import visible

_MOST_LEVELS = 8  # Of a number. More are gathered into ranges.
_MOST_RANGES = 5


@dataclass(frozen=True)
class Level:
    label: str
    configs: list[ConfigResults]

    @property
    def mean(self) -> float | None:
        """Of the configs that finished and never diverged."""
        means = [config.mean or 0 for config in self.configs if config.eligible]
        return fmean(means) if means else None

    @property
    def diverged(self) -> int:
        return sum(config.statuses["diverged"] for config in self.configs)


@dataclass(frozen=True)
class Effect:
    key: str
    levels: list[Level]
    continuous: bool
    companions: list[str]  # Settings that changed only together with it, and share its effect.

    @property
    def name(self) -> str:
        return visible(key_label(self.key))

    @property
    def best(self) -> Level:
        return max(self.levels, key=lambda level: level.mean or 0)

    @property
    def size(self) -> float:
        """From the worst level's mean to the best's."""
        means = [level.mean for level in self.levels if level.mean is not None]
        return max(means) - min(means) if means else 0.0


def find_effects(ranking: Ranking) -> list[Effect]:
    """The largest first."""
    configs = [c for c in ranking.configs if c.eligible or c.statuses["diverged"]]
    effects: dict[object, Effect] = {}
    for key in ranking.keys if ranking.winner else []:
        groups = defaultdict(list)
        for config in configs:
            if key in config.settings:
                groups[config.settings[key]].append(config)
        numeric = all(isinstance(value, int | float) for value in groups)
        values = sorted(groups, key=None if numeric else partial(ranking.label, key))
        if continuous := numeric and len(values) > _MOST_LEVELS:
            levels = _ranges(values, groups)
        else:
            levels = [Level(ranking.label(key, value), groups[value]) for value in values]
        if len(levels) > 1:
            division = frozenset(frozenset(level.configs) for level in levels)
            first = effects.setdefault(division, Effect(key, levels, continuous, []))
            if first.key != key:
                first.companions.append(visible(key_label(key)))
    return sorted(effects.values(), key=lambda effect: -effect.size)


def _ranges(values: Sequence[float], groups: dict[Any, list[ConfigResults]]) -> list[Level]:
    """With equally many values each, which suits a logarithmic search as well as an even one."""
    count = min(_MOST_RANGES, len(values) // 3)
    parts = [part.tolist() for part in np.array_split(np.array(values), count)]
    labels = value_labels([part[0] for part in parts]) | value_labels([part[-1] for part in parts])
    return [
        Level(f"{labels[part[0]]} to {labels[part[-1]]}", [c for v in part for c in groups[v]])
        for part in parts
    ]


def pairs(effects: Sequence[Effect]) -> list[tuple[Effect, Effect]]:
    """Of the settings that matter most, first."""
    return sorted(itertools.combinations(effects, 2), key=lambda pair: -pair[0].size - pair[1].size)


def crossed(rows: Effect, columns: Effect) -> list[list[Level]]:
    members = [set(level.configs) for level in columns.levels]
    return [
        [Level("", [config for config in row.configs if config in column]) for column in members]
        for row in rows.levels
    ]
