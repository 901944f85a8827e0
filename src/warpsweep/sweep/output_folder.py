"""Claim a folder for a command's output, without ever writing over earlier results."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import DictConfig, OmegaConf

from warpsweep.compose.hydra_errors import explained
from warpsweep.errors import InputError
from warpsweep.store import SweepFolder, find_trials
from warpsweep.text import shell_words


@contextmanager
def claim(composed: DictConfig, key: str) -> Iterator[SweepFolder]:
    """The folder that `key` names, locked. A command that is refused leaves nothing behind."""
    wanted = Path(OmegaConf.select(composed, key)).expanduser().absolute()
    section, _, field = key.rpartition(".")
    generated = _is_timestamped(OmegaConf.select(composed, section), field)
    new_parents = [parent for parent in wanted.parents if not parent.exists()]
    made_here = generated or not wanted.exists()
    try:
        root = SweepFolder(_create_numbered(wanted) if generated else wanted)
        root.path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{key}={wanted} cannot be created: {error.strerror}") from None
    if not root.is_ours() and any(root.path.iterdir()):
        raise InputError(
            f"{root.path} is not empty, and nothing is overwritten. Choose a new folder"
        )
    if (owner := SweepFolder.around(real := root.path.resolve())).path != real:
        raise InputError(
            f"{real} is not empty: it is a trial of the sweep in {owner.path}. Choose a new folder"
        )
    try:
        with locked(root):
            yield root
    finally:
        with suppress(OSError):  # It is not empty.
            for path in [root.path, *new_parents] if made_here else []:
                path.rmdir()


@contextmanager
def locked(root: SweepFolder) -> Iterator[None]:
    """Keep other commands out, and say how to go on if this one is cut short."""
    had_records = root.records.is_dir()
    root.records.mkdir(exist_ok=True)
    lock = FileLock(root.lock_file)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{root.path} is in use by another warpsweep process") from None
    try:
        with explained():
            yield
    except InputError:
        if not (had_records or (find_trials(root.path) and root.read_command())):
            shutil.rmtree(root.records, ignore_errors=True)
        raise
    except (KeyboardInterrupt, OSError) as error:
        if not hasattr(error, "__notes__"):
            error.add_note(f"To go on: {resume_command(root.path)}")
        raise
    finally:
        lock.release()


def resume_command(folder: Path) -> str:
    return shell_words(["warpsweep", "resume", str(folder)])


def _is_timestamped(section: DictConfig, field: str) -> bool:
    unresolved = OmegaConf.to_container(section)
    return isinstance(unresolved, dict) and "${now:" in str(unresolved[field])


def _create_numbered(wanted: Path) -> Path:
    """Two commands that start in the same second get the same name from Hydra."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = wanted.with_name(f"{wanted.name}-{number}") if number > 1 else wanted
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
