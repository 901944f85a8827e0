"""The trial folder: its format, atomic writes, and checkpoints."""

from warpsweep.store.result import Result
from warpsweep.store.trial import TrialFolder, find_trials

__all__ = ["Result", "TrialFolder", "find_trials"]
