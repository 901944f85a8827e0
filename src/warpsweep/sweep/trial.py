"""A trial that has yet to run."""

from dataclasses import dataclass

from warpsweep.config import Config
from warpsweep.store import TrialFolder


@dataclass(frozen=True)
class Trial:
    config: Config
    folder: TrialFolder
    overrides: tuple[str, ...]
    original: TrialFolder | None = None  # The trial that a rerun repeats.
