"""Group trials over their seeds, and rank the configs on their validation scores."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from warpsweep.analysis.settings import (
    Defaults,
    flat_settings,
    is_label,
    key_label,
    section_of,
    swept_keys,
    value_labels,
)
from warpsweep.analysis.significance import beaten, interval
from warpsweep.analysis.trials import settings_of, status_of
from warpsweep.config import GROUPS, Objective, objective_of, refuse_mixed_objectives
from warpsweep.config.flat import Settings
from warpsweep.errors import InputError
from warpsweep.store import Trial
from warpsweep.store.scores import read_score
from warpsweep.text import visible

log = logging.getLogger(__name__)

Verdict = Literal["best", "tied", "worse", "unknown"]
# Of two trials with one config and seed, the one that got further counts.
_PROGRESS = {"unfinished": 0, "failed": 1, "pruned": 2, "diverged": 3, "finished": 3}
_USUAL_VAL_SIZE = 1000


class Pruning(NamedTuple):
    epoch: int
    score: float | None


class Mistake(NamedTuple):
    image: NDArray[Any]
    actual: str
    predicted: str
    confidence: float


@dataclass(eq=False)
class ConfigResults:
    settings: Settings
    trials: list[Trial]  # One a seed, in the order of the seeds.
    objective: Objective
    interval: tuple[float, float] | None = None
    verdict: Verdict = "unknown"

    @cached_property
    def scores(self) -> dict[int, float]:
        """Of the finished seeds."""
        read = {trial.config.seed: read_score(trial, self.objective.key) for trial in self.finished}
        return {seed: score for seed, score in read.items() if score is not None}

    @cached_property
    def statuses(self) -> Counter[str]:
        return Counter(map(status_of, self.trials))

    @property
    def mean(self) -> float | None:
        return _mean(list(self.scores.values()))

    @property
    def merit(self) -> float:
        """The mean, turned so that higher is better. Only of a config that has one."""
        return self.objective.sign * fmean(self.scores.values())

    @cached_property
    def pruning(self) -> Pruning | None:
        """The first epoch at which seeds were pruned, and their mean score then."""
        pruned = {t: t.result.epochs for t in self.trials if t.result and status_of(t) == "pruned"}
        if not pruned:
            return None
        first = min(pruned.values())
        scores = [read_score(t, self.objective.key) for t in pruned if pruned[t] == first]
        return Pruning(first, _mean(scores))

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if status_of(trial) == "finished"]

    @property
    def example(self) -> Trial:
        """The lowest seed that finished, and so never one picked for its score."""
        return (self.finished or self.trials)[0]

    @property
    def eligible(self) -> bool:
        return bool(self.scores) and not self.statuses["diverged"]

    @property
    def testable(self) -> bool:
        """The seeds that survive pruning are the lucky ones. A failure says nothing of luck."""
        return self.eligible and len(self.scores) > 1 and not self.statuses["pruned"]


@dataclass(frozen=True)
class Ranking:
    configs: list[ConfigResults]  # Best first.
    repeats: int  # Trials left out because their config and seed were there already.
    evaluation: dict[str, Any] | None  # Of the winner's example.
    objective: Objective
    defaults: Defaults

    @property
    def winner(self) -> ConfigResults | None:
        """The config to use on present evidence, even if its verdict is `unknown`."""
        return self.configs[0] if self.configs[0].eligible else None

    @property
    def test_score(self) -> float | None:
        return self.winners_mean(self.objective.test_key)

    def winners_mean(self, key: str) -> float | None:
        """No other config's test score is ever shown, so none can be chosen on it."""
        return _mean([read_score(t, key) for t in self.winner.finished]) if self.winner else None

    @property
    def confusions(self) -> Counter[tuple[int, int]]:
        """The winner's count of validation images by actual and predicted class."""
        if not (arrays := self.evaluation):
            return Counter()
        labels, predictions = arrays["val_labels"].tolist(), arrays["val_predictions"].tolist()
        return Counter(zip(labels, predictions, strict=True))

    @property
    def mistakes(self) -> list[Mistake]:
        """The winner's, the most confident first."""
        if not (arrays := self.evaluation):
            return []
        classes = self.class_names
        return [
            Mistake(
                image,
                classes[arrays["val_labels"][n]],
                classes[arrays["val_predictions"][n]],
                float(arrays["val_confidence"][n]),
            )
            for n, image in zip(arrays["mistake_indices"], arrays["mistake_images"], strict=True)
        ]

    @cached_property
    def edited_targets(self) -> list[str]:
        """The user's components that these configs have in more than one version."""
        digests = defaultdict(set)
        for config in self.configs if any("code" in c.settings for c in self.configs) else []:
            for key, one in config.example.config.components().items():
                if key != "data":  # Data is known by its fingerprint.
                    digests[one.reference].add(one.code_digest)
        return [target for target, own in digests.items() if len(own) > 1]

    @cached_property
    def data_notes(self) -> list[str]:
        """What a reader must know about the images behind the scores."""
        trials = [config.example for config in self.configs]
        results = [trial.state for trial in trials if trial.state]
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
        return Counter(status_of(trial) for config in self.configs for trial in config.trials)

    @cached_property
    def keys(self) -> list[str]:
        """The settings that tell the configs apart, and then `code` if that does."""
        overridden = {key for config in self.configs for key in self._overridden(config)}
        swept = swept_keys([config.settings for config in self.configs], overridden)
        plain = [key for key in swept if key.rpartition(".")[2] != "_code_" and key != "code"]
        return [*plain, "code"] if self.edited_targets else plain

    def _overridden(self, config: ConfigResults) -> Iterator[str]:
        """The keys whose values are not what `optimizer=sgd`, say, would give."""
        given = flat_settings(config.example.config.as_dict())
        for key, value in given.items():
            if (group := section_of(key)) in GROUPS:
                option = self.defaults.options[group].get(given.get(GROUPS[group], ""))
                is_shown = key == f"{group}._target_" and _shows_target(config.settings, group)
                if option and not is_shown and option.get(key, ...) != value:
                    yield key

    @cached_property
    def _labels(self) -> dict[str, dict[Any, str]]:
        return {k: value_labels([c.settings.get(k) for c in self.configs]) for k in self.keys}

    def label(self, key: str, value: Any) -> str:
        return visible(self._labels[key][value])

    def labels(self, config: ConfigResults) -> list[str]:
        return [self.label(key, config.settings.get(key)) for key in self.keys]

    def named_settings(self, config: ConfigResults) -> list[str]:
        """Such as `augment=elastic` and `optimizer.lr=0.005`."""
        named = []
        for key in (key for key in self.keys if key in config.settings):
            name, value = visible(key_label(key)), self.label(key, config.settings[key])
            if name in GROUPS and _shows_target(config.settings, name):
                named += [f"{name}=custom", f"{name}._target_={value}"]
            else:
                named.append(f"{name}={value}")
        return named

    def name(self, config: ConfigResults) -> str:
        return " ".join(self.named_settings(config)) or "the defaults"


def rank(trials: Sequence[Trial], defaults: Defaults, objective_name: str | None = None) -> Ranking:
    """Rank trials that saw the same data, by their own objective unless one is named."""
    refuse_mixed_objectives((trial.config for trial in trials), objective_name)
    objective = objective_of(trials[0].config, objective_name)
    configs = sorted(_group(trials, objective), key=_order)
    _name_components(configs)
    evaluation = _read_evaluation(configs[0].example)
    resolution = 1 / (len(evaluation["val_labels"]) if evaluation else _USUAL_VAL_SIZE)
    tested = [config for config in configs if config.testable]
    # One image moves a share of the images by `resolution`, and another score in proportion.
    images = [score / resolution for config in tested for score in config.scores.values()]
    is_share = objective.is_fraction or all(math.isclose(n, round(n), rel_tol=1e-5) for n in images)
    scale = max(float(is_share), median([abs(config.merit) for config in tested] or [0])) or 1
    merits = [{seed: objective.sign * x / scale for seed, x in c.scores.items()} for c in tested]
    for config, is_beaten in zip(tested, beaten(merits, resolution), strict=True):
        config.verdict = "best" if config is configs[0] else "worse" if is_beaten else "tied"
        config.interval = interval(list(config.scores.values()), resolution * scale)
        if config.interval and objective.is_fraction:
            config.interval = max(0.0, config.interval[0]), min(1.0, config.interval[1])
    for config in configs:
        trained = sum(config.statuses[status] for status in ("finished", "diverged", "pruned"))
        if config.statuses["diverged"] and trained > 1 and configs[0].eligible:
            config.verdict = "worse"
    repeats = len(trials) - sum(len(config.trials) for config in configs)
    return Ranking(configs, repeats, evaluation, objective, defaults)


def _group(trials: Sequence[Trial], objective: Objective) -> list[ConfigResults]:
    groups: dict[frozenset[tuple[str, Any]], tuple[Settings, dict[int, Trial]]] = {}
    # Settings that give the same pixels, as data.size=28 does on such images, are the same.
    fingerprints = {_fitting(t): t.state.data_fingerprint for t in trials if t.state}
    fittings: dict[object, Settings] = {}
    for trial in trials:
        pixels = fingerprints.get(fitting := _fitting(trial), fitting)
        settings = settings_of(trial) | fittings.setdefault(pixels, dict(fitting))
        identity = frozenset(item for item in settings.items() if not is_label(item[0], settings))
        _, seeds = groups.setdefault(identity, (settings, {}))
        earlier = seeds.setdefault(trial.config.seed, trial)
        if _PROGRESS[status_of(trial)] > _PROGRESS[status_of(earlier)]:
            seeds[trial.config.seed] = trial
    return [
        ConfigResults(settings, [seeds[seed] for seed in sorted(seeds)], objective)
        for settings, seeds in groups.values()
    ]


def _fitting(trial: Trial) -> tuple[tuple[str, object], ...]:
    """The settings that change what a net sees of the images, and not which ones it sees."""
    return ("data.size", trial.config.data.size), ("data.fit", trial.config.data.fit)


def _name_components(configs: Sequence[ConfigResults]) -> None:
    """Beside other options, `custom` gives way to its target. `code` stands for all the digests."""
    for group, key in GROUPS.items():
        if len({config.settings.get(key) for config in configs}) > 1:
            for settings in (c.settings for c in configs if c.settings.get(key) == "custom"):
                settings[key] = settings.get(f"{group}._target_", "custom")
    for settings in (config.settings for config in configs):
        if digests := [value[:7] for key, value in settings.items() if key.endswith("._code_")]:
            settings["code"] = "+".join(dict.fromkeys(digests))


def _shows_target(settings: Settings, group: str) -> bool:
    return bool(settings.get(GROUPS[group]) == settings.get(f"{group}._target_", ...))


def _order(config: ConfigResults) -> tuple[float, ...]:
    """One lucky seed must not outrank a mean of several, nor a survivor a whole config."""
    diverged, pruned = (config.statuses[s] / len(config.trials) for s in ("diverged", "pruned"))
    if config.scores:
        return 0, diverged, pruned, not config.testable, -config.merit
    epoch, score = config.pruning or (0, None)
    still_running = config.statuses["unfinished"] > 0  # It has outlasted the pruned ones.
    shortfall = math.inf if score is None else -config.objective.sign * score
    return 1, diverged, not still_running, -epoch, shortfall


def _mean(scores: Sequence[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None


def _read_evaluation(trial: Trial) -> dict[str, Any] | None:
    try:
        return trial.folder.read_evaluation()
    except InputError as error:
        log.warning(f"{error}, so the winner's mistakes are not shown")
        return None
