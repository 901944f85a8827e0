"""The trial folder: its format, atomic writes, and checkpoints."""

from warpsweep.store.result import Result, RunIdentity
from warpsweep.store.sweep import Command, SweepFolder
from warpsweep.store.trial import TrialFolder, find_trials

__all__ = ["Command", "Result", "RunIdentity", "SweepFolder", "TrialFolder", "find_trials"]
