"""A trial's training state, saved by Orbax in checkpoint/STEP."""

import hashlib
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from warpsweep.store.trial import TrialFolder


def save_checkpoint(folder: TrialFolder, step: int, state: Any) -> None:
    with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
        checkpointer.save(folder.checkpoint.absolute() / str(step), state)


def params_sha256(params: Any) -> str:
    """Over the parameters' bytes, in the order of their sorted names."""
    digest = hashlib.sha256()
    for array in jax.tree.leaves(params):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
