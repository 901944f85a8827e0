"""A command's folder: claim it, and lay trials out in it, without writing over earlier results."""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from warpsweep.compose.invocation import Invocation
from warpsweep.compose.jobs import Job
from warpsweep.config import GridSettings, refuse_mixed_objectives
from warpsweep.config.flat import flatten
from warpsweep.errors import InputError
from warpsweep.store import Command, SweepFolder, Trial, find_trials
from warpsweep.store.code import edited_files, git_state
from warpsweep.store.files import atomic
from warpsweep.store.sweep import is_ours
from warpsweep.terminal import counted_off
from warpsweep.text import shell_words


class Contents:
    """A folder's trials. Only a command with an `invocation` of Hydra is recorded in it."""

    def __init__(
        self,
        root: SweepFolder,
        command: Command,
        earlier: Sequence[Trial],
        invocation: Invocation | None = None,
        *,
        resuming: bool = False,
    ) -> None:
        self.root, self.command, self.earlier, self.invocation = root, command, earlier, invocation
        self.trials = {trial.key: trial for trial in earlier}
        self._resuming, self._is_first, self._git_state = (
            resuming,
            bool(invocation),
            cache(git_state),
        )

    def __enter__(self) -> Self:
        if self.earlier and self.root.is_sweep() != self.command.multirun:
            raise self._refusal(f"it holds a {'sweep' if self.root.is_sweep() else 'single trial'}")
        if self.earlier and self.command.multirun and not is_ours(self.command.sweeper):
            raise self._refusal("only warpsweep's own sweepers can add to a sweep")
        if not (self.earlier or self._resuming):  # So that a kill during the checks can be resumed.
            self.root.write_command(self.command)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        is_unknown = self.earlier and self._is_first and not self._resuming  # To `resume`.
        if is_unknown and isinstance(error, KeyboardInterrupt | OSError):
            error.add_note("To go on, run the same command again.")

    @property
    def position(self) -> int:
        """Of the next batch's first job, among all the command's."""
        return 0 if self._is_first else len(self.trials)

    def refuse_clashes(self, trials: Sequence[Trial]) -> None:
        keys = {trial.key for trial in trials}
        if self._is_first and (missing := [t for t in self.earlier if t.key not in keys]):
            raise self._refusal(
                f"this command leaves out {len(missing)} of its trials, such as "
                f"{missing[0].folder.path.name} ({_difference(missing[0], trials)})"
            )
        if self.invocation and trials:
            refuse_mixed_objectives([trial.config for trial in trials])
        for folder in (trial.folder.path for trial in trials if trial.key not in self.trials):
            # A kill may leave hidden files, and then the code, of a folder that was being made.
            left_over = {"code"} if (folder / ".hydra").is_dir() else set()
            if self.invocation and {path.name for path in folder.glob("[!.]*")} - left_over:
                raise self._refusal(f"a new trial would go into {folder}, which holds other files")

    def lay_out(self, jobs: Sequence[Job]) -> None:
        """Make the new trials' folders, and withdraw earlier failures so as to try again."""
        if self._is_first and not self._resuming:
            self.root.write_command(self.command)
        if self.invocation and self.command.multirun and not self.root.is_sweep():
            with atomic(self.root.hydra_record) as file:
                file.write(self.invocation.as_yaml())
        new = [job for job in jobs if job.trial.key not in self.trials]
        for trial, files, _ in counted_off(new, len(new), "Making folders for"):
            trial.folder.create(trial.config, trial.overrides, files, self._git_of(trial))
        for job in jobs:
            job.trial.folder.reopen_if_failed()
        self.trials |= {job.trial.key: job.trial for job in jobs}
        is_grid = type(self.command.settings()) is GridSettings and is_ours(self.command.launcher)
        if self._is_first and is_grid and self.invocation and not self.invocation.has_hooks():
            self.root.write_command(self.command.model_copy(update={"laid_out": True}))
        self._is_first = False

    def _git_of(self, trial: Trial) -> dict[str, str | bool] | None:
        """Saved code that has since been edited belongs to the commit that it was saved at."""
        source = trial.original or (self.earlier[0].folder if self.earlier else None)
        if source and edited_files(trial.config):
            return source.read_origin().git
        projects = (one.code_folder for one in trial.config.components().values())
        return self._git_state(next(filter(None, projects), Path.cwd()))

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self.root.path} is not empty, and nothing is overwritten: {reason}. Choose a new "
            "folder, or go on with this one through warpsweep resume"
        )


@contextmanager
def claim(wanted: Path, generated: bool, key: str) -> Iterator[SweepFolder]:
    """Locked, and numbered if its name is `generated`. A refused command leaves nothing behind."""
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


def read_trials(root: SweepFolder) -> list[Trial]:
    folders = root.trials()
    return [Trial.read(folder) for folder in counted_off(folders, len(folders), "Reading")]


def _create_numbered(wanted: Path) -> Path:
    """Two commands that start in the same second get the same name from Hydra."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = wanted.with_name(f"{wanted.name}-{number}") if number > 1 else wanted
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _difference(trial: Trial, others: Sequence[Trial]) -> str:
    """Where `trial` differs from the nearest of `others`."""
    own, *theirs = (flatten(t.config.as_dict() | {"wandb": {}}) for t in (trial, *others))
    gaps = [
        [f"{key}={own.get(key)}" for key in {**own, **other} if own.get(key) != other.get(key)]
        for other in theirs
    ]
    return f"it has {' '.join(min(gaps, key=len)[:4])}" if gaps else "the command has no trials"
