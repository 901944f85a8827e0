"""A trial's training state, saved by Orbax in checkpoint/STEP."""

import hashlib
import logging
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import jax
import numpy as np

from warpsweep.cache import utf8_alias
from warpsweep.config import Config
from warpsweep.errors import InputError
from warpsweep.models.build import leaves_by_name, name_of
from warpsweep.store.code import with_saved_code
from warpsweep.store.layouts import MAY_BE_NEW, with_outputs_last
from warpsweep.store.result import FORMAT
from warpsweep.store.trial import TrialFolder


def _unless_left_over(unraisable: "sys.UnraisableHookArgs") -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        _report_unraisable(unraisable)


# On a full disk, Orbax's threads log the error that it raises dozens of times, and the writes that
# were still under way each print that their save is over.
logging.getLogger("absl").setLevel(logging.CRITICAL)
_report_unraisable, sys.unraisablehook = sys.unraisablehook, _unless_left_over


def import_orbax() -> Any:
    """It takes as long as a small trial's first epochs, and they need not wait for it."""
    return import_module("orbax.checkpoint")


def _checkpointer() -> Any:
    orbax = import_orbax()
    return orbax.Checkpointer(orbax.StandardCheckpointHandler())


def save_checkpoint(folder: TrialFolder, step: int, state: Any) -> None:
    """The checkpoint before is removed only once this one is whole.

    It holds its own format, since a resumed trial's other files may be of an earlier or later one.
    """
    fields = (state if isinstance(state, dict) else state._asdict()) | {"format": FORMAT}
    path = utf8_alias(folder.path) / folder.checkpoint.name / str(step)
    try:
        if not path.exists():
            folder.sync_metrics()
            with _checkpointer() as checkpointer:
                checkpointer.save(path, jax.tree.map(_plain, fields))
    finally:
        _remove_all_but_latest(folder)


def _remove_all_but_latest(folder: TrialFolder) -> None:
    """That includes what a killed save, or one on a full disk, left behind."""
    latest = [str(step) for step in folder.checkpoint_steps()[-1:]]
    for path in folder.checkpoint.glob("[0-9]*"):
        if path.name not in latest:
            shutil.rmtree(path, ignore_errors=True)


def load_checkpoint(folder: TrialFolder, like: Any = None, config: Config | None = None) -> Any:
    """The latest state, as NumPy arrays: in the structure of `like`, or else in dicts and lists.

    Arrays are found by their paths, so those that only an earlier format had are passed over.
    `config` has the code that will use them, if that is not the trial's own.
    """
    if not (steps := folder.checkpoint_steps()):
        raise InputError(f"{folder.path} has no checkpoint")
    path = folder.checkpoint.absolute() / str(steps[-1])
    with _reading(path), _checkpointer() as checkpointer:
        stored = checkpointer.restore(utf8_alias(path))
    if (version := stored.pop("format", 2)) > FORMAT:
        raise InputError(f"{path} is from a newer warpsweep")
    fresh = {}
    if version < 3:
        model = (config or with_saved_code(folder.path, folder.read_config())).model
        if not (state := folder.read_state()) or state.image_shape is None:
            raise InputError(f"{folder.path} has no record of its images' shape")
        with _reading(path):
            stored = with_outputs_last(stored, model, len(state.class_names), state.image_shape)
        fresh = {name: one for name, one in leaves_by_name(like).items() if MAY_BE_NEW.match(name)}
    with _reading(path):
        fitted = partial(_fitted, fresh | leaves_by_name(stored))
        return stored if like is None else jax.tree.map_with_path(fitted, like)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax passes on the errors of several libraries.
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged, or does not fit the model: {cause}") from error


def _fitted(arrays: dict[str, Any], place: Any, like: Any) -> Any:
    array: Any = np.asarray(arrays[name_of(place)])
    if array.shape != _plain(like).shape:
        raise ValueError(f"{name_of(place)} has the shape {array.shape}, not {like.shape}")
    return (
        jax.random.wrap_key_data(array, impl=jax.random.key_impl(like)) if _is_key(like) else array
    )


def _is_key(array: Any) -> bool:
    """An optimizer that adds noise keeps a random key, which NumPy cannot hold."""
    return isinstance(array, jax.Array) and jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key)


def _plain(array: Any) -> Any:
    return np.asarray(jax.random.key_data(array) if _is_key(array) else array)


def params_sha256(params: Any) -> str:
    """Over the parameters' bytes, in the order of their sorted names."""
    digest = hashlib.sha256()
    for array in jax.tree.leaves(params):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
