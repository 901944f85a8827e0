"""Claim a folder for a command's output, without ever writing over earlier results."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from warpsweep.errors import InputError


@contextmanager
def new_folder(composed: DictConfig, key: str) -> Iterator[Path]:
    """The empty folder that `key` names. A command that writes nothing leaves nothing behind."""
    wanted = Path(OmegaConf.select(composed, key)).expanduser().absolute()
    section, _, field = key.rpartition(".")
    generated = OmegaConf.is_interpolation(OmegaConf.select(composed, section), field)
    new_parents = [parent for parent in wanted.parents if not parent.exists()]
    made_here = generated or not wanted.exists()
    try:
        folder = _claim_numbered(wanted) if generated else _claim(wanted)
    except OSError as error:
        raise InputError(f"{key}={wanted} cannot be created: {error.strerror}") from None
    try:
        yield folder
    finally:
        with suppress(OSError):  # It is not empty.
            for path in [folder, *new_parents] if made_here else []:
                path.rmdir()


def _claim(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty, and nothing is overwritten. Choose a new folder")
    return folder


def _claim_numbered(wanted: Path) -> Path:
    """Two commands that start in the same second get the same name from Hydra."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = wanted.with_name(f"{wanted.name}-{number}") if number > 1 else wanted
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
