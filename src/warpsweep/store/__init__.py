"""The trial folder: its format, atomic writes, and checkpoints."""

from warpsweep.store.result import Result, RunIdentity
from warpsweep.store.trial import TrialFolder, find_trials

__all__ = ["Result", "RunIdentity", "TrialFolder", "find_trials"]
