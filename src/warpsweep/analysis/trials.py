"""Read the trials of some folders, and divide them by the data that they saw."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from warpsweep.analysis.settings import flat_settings, section_of
from warpsweep.config import DataConfig
from warpsweep.config.flat import Settings
from warpsweep.errors import InputError
from warpsweep.store import Trial, TrialFolder, find_trials
from warpsweep.store.result import comparable_data
from warpsweep.text import short_path, visible


def status_of(trial: Trial) -> str:
    """A trial that is waiting, running or interrupted is `unfinished`."""
    return trial.result.status if trial.result else "unfinished"


def settings_of(trial: Trial) -> Settings:
    """All that makes a config, but for the data, which is known by its fingerprints."""
    config = trial.config
    # The seed of the split also picks the images of `train.examples`.
    picks = "data.split_seed" if config.train.examples != "all" else None
    return {
        key: value
        for key, value in flat_settings(config.as_meant()).items()
        if key == picks
        or (value is not None and section_of(key) not in ("seed", "objective", "wandb", "data"))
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
    return list(map(Trial.read, folders.values()))


def split_by_data(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    """By the start of a fingerprint. A trial that has none yet goes by its data settings."""
    scored_on = comparable_data(trial.state for trial in trials if trial.state)
    known = {t: scored_on[t.state.data_fingerprint][:8] for t in trials if t.state}
    names = {trial.config.data.model_dump_json(): name for trial, name in known.items()}
    pathless = {_pathless(trial.config.data): name for trial, name in known.items()}
    parts = defaultdict(list)
    for trial in trials:
        name = known.get(trial) or names.get(trial.config.data.model_dump_json())
        name = name or pathless.setdefault(_pathless(trial.config.data), f"new{len(pathless)}")
        parts[name].append(trial)
    return dict(parts)


def _pathless(data: DataConfig) -> str:
    return data.model_dump_json(exclude={"path", "size", "fit", "code_folder"})


def describe_data(parts: dict[str, list[Trial]]) -> dict[str, str]:
    """What sets each part's data apart."""
    settings = [part[0].config.data.as_meant() for part in parts.values()]
    keys = dict.fromkeys(key for own in settings for key in own)
    varied = [key for key in keys if any(own.get(key) != settings[0].get(key) for own in settings)]
    return {
        name: visible(
            f"{' '.join(f'data.{k}={own.get(k)}' for k in varied) or 'other images or labels'}, "
            f"as in {short_path(part[0].folder.path)}"
        )
        for (name, part), own in zip(parts.items(), settings, strict=True)
    }


def of_one_data_set(trials: Sequence[Trial], choice: str | None) -> list[Trial]:
    """Scores on different images cannot be compared, so a mixture needs a `choice`."""
    parts = split_by_data(trials)
    if choice in parts or (choice is None and len(parts) == 1):
        return parts[choice] if choice else list(trials)
    problem = (
        f"no trial has the data {visible(choice)}"
        if choice
        else "these trials saw different data or splits, so their scores cannot be pooled"
    )
    options = "; ".join(f"--data {name} ({text})" for name, text in describe_data(parts).items())
    raise InputError(f"{problem}. Choose one: {options}")
