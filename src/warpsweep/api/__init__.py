"""warpsweep from a notebook or a script. Refused input raises `InputError`."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from warpsweep.api.process import in_own_process
from warpsweep.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

Location = str | PathLike[str]


def train(*overrides: str, config_dir: Location | None = None) -> "DataFrame":
    """Train a trial, or a grid if an override has several values. Returns `load_results` of it.

    warpsweep.train("model.dropout=0,0.25", "seed=0,1,2", "train.epochs=10")
    """
    words = _checked(overrides)
    return load_results(in_own_process("api.commands:train", words, _paths(config_dir)))


def rerun(
    trial: Location,
    *overrides: str,
    out: Location | None = None,
    config_dir: Location | None = None,
    code: Literal["saved", "current"] = "saved",
) -> "DataFrame":
    """Train an earlier trial again from its start, into a new folder.

    It runs your own code as the trial saved it, or with `code="current"` as it is here and now.
    """
    if code not in ("saved", "current"):
        raise InputError(f'code={code!r} should be "saved" or "current"')
    arguments = _path(trial), _checked(overrides), out and _path(out), _paths(config_dir)
    return load_results(in_own_process("api.commands:rerun", *arguments, code))


def resume(folder: Location, *overrides: str) -> "DataFrame":
    """Go on with a sweep or trial that was cut short. Overrides may only say where it runs."""
    return load_results(in_own_process("api.commands:resume", _path(folder), _checked(overrides)))


def load_results(*folders: Location) -> "DataFrame":
    """A row for each trial in these folders: its settings, then its folder and results."""
    from warpsweep.api.table import results_table

    return results_table(_paths(folders))


def predict(
    trials: Location | Iterable[Location],
    images: Location | Iterable[Location],
    *,
    as_is: bool = False,
    save_inputs: Location | None = None,
    code: Literal["saved", "current"] = "saved",
) -> "DataFrame":
    """The `path`, `label` and `probability` of each image, by one trial or the mean of several.

    `rejected` says why an image cannot be what the nets know. Handwriting is brought into the form
    of the training images unless `as_is`. `save_inputs` names a new folder for what the nets saw.
    """
    from pandas import DataFrame

    arguments = _paths(trials), _paths(images), as_is, save_inputs and _path(save_inputs), code
    return DataFrame(in_own_process("inference.prediction:label_images", *arguments))


def _checked(overrides: tuple[str, ...]) -> tuple[str, ...]:
    for override in overrides:
        if not isinstance(override, str):
            raise TypeError(f'give each override as its own string, "KEY=VALUE", not {override!r}')
    return overrides


def _path(location: Location) -> Path:
    return Path(location).expanduser()


def _paths(given: Location | Iterable[Location] | None) -> list[Path]:
    if given is None:
        return []
    return [_path(given)] if isinstance(given, str | PathLike) else list(map(_path, given))
