"""A trial's training state, saved by Orbax in checkpoint/STEP."""

import hashlib
import logging
import shutil
import sys
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from warpsweep.cache import utf8_alias
from warpsweep.errors import InputError
from warpsweep.store.trial import TrialFolder


def _unless_left_over(unraisable: "sys.UnraisableHookArgs") -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        _report_unraisable(unraisable)


# On a full disk, Orbax's threads log the error that it raises dozens of times, and the writes that
# were still under way each print that their save is over.
logging.getLogger("absl").setLevel(logging.CRITICAL)
_report_unraisable, sys.unraisablehook = sys.unraisablehook, _unless_left_over


def save_checkpoint(folder: TrialFolder, step: int, state: Any) -> None:
    """The checkpoint before is removed only once this one is whole."""
    path = utf8_alias(folder.path) / folder.checkpoint.name / str(step)
    try:
        if not path.exists():
            folder.sync_metrics()
            with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
                checkpointer.save(path, state)
    finally:
        _remove_all_but_latest(folder)


def _remove_all_but_latest(folder: TrialFolder) -> None:
    """That includes what a killed save, or one on a full disk, left behind."""
    latest = [str(step) for step in folder.checkpoint_steps()[-1:]]
    for path in folder.checkpoint.glob("[0-9]*"):
        if path.name not in latest:
            shutil.rmtree(path, ignore_errors=True)


def load_checkpoint(folder: TrialFolder, like: Any = None) -> Any:
    """The latest state, as NumPy arrays: in the structure of `like`, or else in dicts and lists."""
    if not (steps := folder.checkpoint_steps()):
        raise InputError(f"{folder.path} has no checkpoint")
    path = folder.checkpoint.absolute() / str(steps[-1])
    try:
        with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
            return checkpointer.restore(utf8_alias(path), like)
    except Exception as error:  # Orbax passes on the errors of several libraries.
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged, or does not fit the model: {cause}") from error


def params_sha256(params: Any) -> str:
    """Over the parameters' bytes, in the order of their sorted names."""
    digest = hashlib.sha256()
    for array in jax.tree.leaves(params):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
