"""Group trials over their seeds, and rank the configs on validation accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from warpsweep.store import Result, TrialFolder


@dataclass(frozen=True)
class ConfigResults:
    overrides: tuple[str, ...]  # Those that tell it from the other configs.
    results: dict[TrialFolder, Result]

    @property
    def accuracies(self) -> list[float]:
        return [r.val_accuracy for r in self.results.values() if r.val_accuracy is not None]


def varying(overrides: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """Each trial's overrides, less those that all trials have."""
    common = set.intersection(*map(set, overrides)) if overrides else set()
    return [tuple(override for override in own if override not in common) for own in overrides]


def rank_configs(folders: Sequence[TrialFolder]) -> list[ConfigResults]:
    """Best mean first. A config with a seed that did not finish comes after all that have none."""
    configs: dict[tuple[str, ...], ConfigResults] = {}
    distinct = varying([folder.read_overrides() for folder in folders])
    for folder, overrides in zip(folders, distinct, strict=True):
        if result := folder.read_result():
            key = tuple(o for o in overrides if not o.lstrip("+").startswith("seed="))
            configs.setdefault(key, ConfigResults(key, {})).results[folder] = result
    return sorted(
        configs.values(),
        key=lambda c: (len(c.accuracies) < len(c.results), -fmean(c.accuracies or [0])),
    )
