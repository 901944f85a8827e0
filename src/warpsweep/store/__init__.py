"""The trial folder: its format, atomic writes, and checkpoints."""

from warpsweep.store.result import Result, RunIdentity
from warpsweep.store.sweep import Command, SweepFolder
from warpsweep.store.trial import Trial, TrialFolder, find_trials

__all__ = ["Command", "Result", "RunIdentity", "SweepFolder", "Trial", "TrialFolder", "find_trials"]
