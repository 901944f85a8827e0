"""A trial that has yet to run."""

from dataclasses import dataclass

from warpsweep.config import Config
from warpsweep.store import TrialFolder


@dataclass(frozen=True)
class Trial:
    config: Config
    folder: TrialFolder
    overrides: tuple[str, ...]
    original: TrialFolder | None = None  # For a rerun on the same data: the trial that it repeats.
