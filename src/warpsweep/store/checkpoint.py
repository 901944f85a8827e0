"""A trial's training state, saved by Orbax in checkpoint/STEP."""

import hashlib
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from warpsweep.errors import InputError
from warpsweep.store.trial import TrialFolder


def save_checkpoint(folder: TrialFolder, step: int, state: Any) -> None:
    with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
        checkpointer.save(folder.checkpoint.absolute() / str(step), state)


def load_checkpoint(folder: TrialFolder, like: Any = None) -> Any:
    """The latest state, as NumPy arrays: in the structure of `like`, or else in dicts and lists."""
    if not (steps := folder.checkpoint_steps()):
        raise InputError(f"{folder.path} has no checkpoint")
    path = folder.checkpoint.absolute() / str(steps[-1])
    try:
        with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
            return checkpointer.restore(path, like)
    except Exception as error:  # Orbax passes on the errors of several libraries.
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged, or does not fit the model: {cause}") from error


def params_sha256(params: Any) -> str:
    """Over the parameters' bytes, in the order of their sorted names."""
    digest = hashlib.sha256()
    for array in jax.tree.leaves(params):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
