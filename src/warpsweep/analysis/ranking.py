"""Group trials over their seeds, and rank the configs on validation accuracy."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, NamedTuple

from warpsweep.analysis.overrides import overridden_keys
from warpsweep.analysis.settings import LABEL_KEYS, key_label, swept_keys, value_labels
from warpsweep.analysis.significance import beaten, interval
from warpsweep.analysis.trials import Trial
from warpsweep.config.flat import Settings
from warpsweep.errors import InputError
from warpsweep.text import visible

log = logging.getLogger(__name__)

Verdict = Literal["best", "tied", "worse", "unknown"]
# Of two trials with one config and seed, the one that got further counts.
_PROGRESS = {"unfinished": 0, "failed": 1, "pruned": 2, "diverged": 3, "finished": 3}
_USUAL_VAL_SIZE = 1000


class Pruning(NamedTuple):
    epoch: int
    accuracy: float


@dataclass(eq=False)
class ConfigResults:
    settings: Settings
    trials: list[Trial]  # One a seed, in the order of the seeds.
    interval: tuple[float, float] | None = None
    verdict: Verdict = "unknown"

    @cached_property
    def accuracies(self) -> dict[int, float]:
        """Of the finished seeds."""
        return {t.config.seed: t.val_accuracy for t in self.trials if t.val_accuracy is not None}

    @cached_property
    def statuses(self) -> Counter[str]:
        return Counter(trial.status for trial in self.trials)

    @property
    def mean(self) -> float | None:
        return fmean(self.accuracies.values()) if self.accuracies else None

    @cached_property
    def pruning(self) -> Pruning | None:
        """The first epoch at which seeds were pruned, and their mean accuracy then."""
        pruned = [t.result for t in self.trials if t.result and t.status == "pruned"]
        if not pruned:
            return None
        epoch = min(result.epochs for result in pruned)
        return Pruning(epoch, fmean(r.val_accuracy or 0 for r in pruned if r.epochs == epoch))

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.val_accuracy is not None]

    @property
    def example(self) -> Trial:
        """The lowest seed that finished, and so never one picked for its score."""
        return (self.finished or self.trials)[0]

    @property
    def eligible(self) -> bool:
        return bool(self.accuracies) and not self.statuses["diverged"]

    @property
    def testable(self) -> bool:
        """The seeds that survive pruning are the lucky ones. A failure says nothing of luck."""
        return self.eligible and len(self.accuracies) > 1 and not self.statuses["pruned"]


@dataclass(frozen=True)
class Ranking:
    configs: list[ConfigResults]  # Best first.
    repeats: int  # Trials left out because their config and seed were there already.
    evaluation: dict[str, Any] | None  # Of the winner's example.

    @property
    def winner(self) -> ConfigResults | None:
        """The config to use on present evidence, even if its verdict is `unknown`."""
        return self.configs[0] if self.configs[0].eligible else None

    @property
    def test_accuracy(self) -> float | None:
        """The winner's mean. No other config's is ever shown, so none can be chosen on it."""
        results = [trial.result for trial in self.winner.finished] if self.winner else []
        scores = [r.test_accuracy for r in results if r and r.test_accuracy is not None]
        return fmean(scores) if scores else None

    @cached_property
    def data_notes(self) -> list[str]:
        """What a reader must know about the images behind the scores."""
        trials = [config.example for config in self.configs]
        results = [trial.standing for trial in trials if trial.standing]
        notes = list(dict.fromkeys(note for result in results for note in result.data_notes))
        in_pixels = any(t.config.augment.alpha or t.config.augment.crop_padding for t in trials)
        if in_pixels and len({r.image_shape[:2] for r in results if r.image_shape}) > 1:
            notes.append(
                "Distortion is measured in pixels, so it varies with data.size: "
                "the same setting distorts a larger image less."
            )
        return notes

    @property
    def class_names(self) -> list[str]:
        result = self.configs[0].example.result
        return [visible(name) for name in result.class_names] if result else []

    @cached_property
    def statuses(self) -> Counter[str]:
        return Counter(trial.status for config in self.configs for trial in config.trials)

    @cached_property
    def keys(self) -> list[str]:
        overridden = {key for c in self.configs for key in overridden_keys(c.example.config)}
        return swept_keys([config.settings for config in self.configs], overridden)

    @cached_property
    def _labels(self) -> dict[str, dict[Any, str]]:
        return {k: value_labels([c.settings.get(k) for c in self.configs]) for k in self.keys}

    def label(self, key: str, value: Any) -> str:
        return visible(self._labels[key][value])

    def labels(self, config: ConfigResults) -> list[str]:
        return [self.label(key, config.settings.get(key)) for key in self.keys]

    def named_settings(self, config: ConfigResults) -> list[str]:
        """Such as `augment=elastic` and `optimizer.lr=0.005`."""
        return [
            f"{visible(key_label(key))}={self.label(key, config.settings[key])}"
            for key in self.keys
            if key in config.settings
        ]

    def name(self, config: ConfigResults) -> str:
        return " ".join(self.named_settings(config)) or "the defaults"


def rank(trials: Sequence[Trial]) -> Ranking:
    """Rank trials that saw the same data."""
    configs = sorted(_group(trials), key=_standing)
    evaluation = _read_evaluation(configs[0].example)
    resolution = 1 / (len(evaluation["val_labels"]) if evaluation else _USUAL_VAL_SIZE)
    tested = [config for config in configs if config.testable]
    outcomes = beaten([config.accuracies for config in tested], resolution)
    for config, is_beaten in zip(tested, outcomes, strict=True):
        config.verdict = "best" if config is configs[0] else "worse" if is_beaten else "tied"
        config.interval = interval(list(config.accuracies.values()), resolution)
    for config in configs:
        trained = sum(config.statuses[status] for status in ("finished", "diverged", "pruned"))
        if config.statuses["diverged"] and trained > 1 and configs[0].eligible:
            config.verdict = "worse"
    return Ranking(configs, len(trials) - sum(len(c.trials) for c in configs), evaluation)


def _group(trials: Sequence[Trial]) -> list[ConfigResults]:
    groups: dict[frozenset[tuple[str, Any]], tuple[Settings, dict[int, Trial]]] = {}
    # Settings that give the same pixels, as data.size=28 does on such images, are the same.
    fingerprints = {t.fitting: t.standing.data_fingerprint for t in trials if t.standing}
    fittings: dict[object, Settings] = {}
    for trial in trials:
        pixels = fingerprints.get(trial.fitting, trial.fitting)
        settings = trial.settings() | fittings.setdefault(pixels, dict(trial.fitting))
        identity = frozenset(item for item in settings.items() if item[0] not in LABEL_KEYS)
        _, seeds = groups.setdefault(identity, (settings, {}))
        if _PROGRESS[trial.status] > _PROGRESS[seeds.setdefault(trial.config.seed, trial).status]:
            seeds[trial.config.seed] = trial
    return [
        ConfigResults(settings, [seeds[seed] for seed in sorted(seeds)])
        for settings, seeds in groups.values()
    ]


def _standing(config: ConfigResults) -> tuple[float, ...]:
    """One lucky seed must not outrank a mean of several, nor a survivor a whole config."""
    diverged, pruned = (config.statuses[s] / len(config.trials) for s in ("diverged", "pruned"))
    if config.mean is not None:
        return 0, diverged, pruned, not config.testable, -config.mean
    epoch, accuracy = config.pruning or (0, 0)
    still_running = config.statuses["unfinished"] > 0  # It has outlasted the pruned ones.
    return 1, diverged, not still_running, -epoch, -accuracy


def _read_evaluation(trial: Trial) -> dict[str, Any] | None:
    try:
        return trial.folder.read_evaluation()
    except InputError as error:
        log.warning(f"{error}, so the winner's mistakes are not shown")
        return None
