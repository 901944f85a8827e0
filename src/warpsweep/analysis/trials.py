"""Read the trials of some folders, and divide them by the data that they saw."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from warpsweep.analysis.settings import section_of
from warpsweep.config import Config, DataConfig
from warpsweep.config.flat import Settings, flatten
from warpsweep.errors import InputError
from warpsweep.store import Result, TrialFolder, find_trials
from warpsweep.store.result import comparable_data
from warpsweep.text import short_path, visible


@dataclass(frozen=True, eq=False)
class Trial:
    folder: TrialFolder
    config: Config
    result: Result | None

    @property
    def status(self) -> str:
        """A trial that is waiting, running or interrupted is `unfinished`."""
        return self.result.status if self.result else "unfinished"

    @property
    def val_accuracy(self) -> float | None:
        """Only of a finished trial: a pruned one's is from an earlier epoch."""
        return self.result.val_accuracy if self.result and self.status == "finished" else None

    @cached_property
    def standing(self) -> Result | None:
        return self.result or self.folder.read_standing()

    @property
    def fitting(self) -> tuple[tuple[str, object], ...]:
        """The settings that change what a net sees of the images, and not which ones it sees."""
        data = self.config.data
        return ("data.size", data.size), ("data.fit", data.fit)

    def settings(self) -> Settings:
        """All that makes a config, but for the data, which is known by its fingerprints."""
        flat = flatten(self.config.as_meant())
        # The seed of the split also picks the images of `train.examples`.
        picks = "data.split_seed" if self.config.train.examples != "all" else None
        return {
            key: value
            for key, value in flat.items()
            if key == picks
            or (value is not None and section_of(key) not in ("seed", "wandb", "data", "objective"))
        }


def read_trials(roots: Iterable[Path]) -> list[Trial]:
    """Each trial once, however many of `roots` hold it."""
    folders: dict[Path, TrialFolder] = {}
    for root in roots:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder")
        if not (found := find_trials(root)):
            raise InputError(f"{root} holds no trials")
        for folder in found:
            folders.setdefault(folder.path.resolve(), folder)
    return [Trial(f, f.read_config(), f.read_result()) for f in folders.values()]


def split_by_data(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    """By the start of a fingerprint. A trial that has none yet goes by its data settings."""
    scored_on = comparable_data(trial.standing for trial in trials if trial.standing)
    known = {t: scored_on[t.standing.data_fingerprint][:8] for t in trials if t.standing}
    names = {trial.config.data: name for trial, name in known.items()}
    pathless = {_pathless(data): name for data, name in names.items()}
    parts = defaultdict(list)
    for trial in trials:
        name = known.get(trial) or names.get(trial.config.data)
        name = name or pathless.setdefault(_pathless(trial.config.data), f"new{len(pathless)}")
        parts[name].append(trial)
    return dict(parts)


def _pathless(data: DataConfig) -> DataConfig:
    return data.with_values({"path": None, "size": None, "fit": None})


def describe_data(parts: dict[str, list[Trial]]) -> dict[str, str]:
    """What sets each part's data apart."""
    settings = [part[0].config.data.model_dump(mode="json") for part in parts.values()]
    keys = [key for key in settings[0] if any(own[key] != settings[0][key] for own in settings)]
    return {
        name: visible(
            f"{' '.join(f'data.{key}={own[key]}' for key in keys) or 'other images or labels'}, "
            f"as in {short_path(part[0].folder.path)}"
        )
        for (name, part), own in zip(parts.items(), settings, strict=True)
    }


def of_one_data_set(trials: Sequence[Trial], choice: str | None) -> list[Trial]:
    """Accuracies on different images cannot be compared, so a mixture needs a `choice`."""
    parts = split_by_data(trials)
    if choice in parts or (choice is None and len(parts) == 1):
        return parts[choice] if choice else list(trials)
    problem = (
        f"no trial has the data {visible(choice)}"
        if choice
        else "these trials saw different data or splits, so their accuracies cannot be pooled"
    )
    options = "; ".join(f"--data {name} ({text})" for name, text in describe_data(parts).items())
    raise InputError(f"{problem}. Choose one: {options}")
