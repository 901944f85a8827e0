"""The folder of one command's trials: a sweep's, or that of a single trial."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from warpsweep.config import GridSettings, Resources, SearchSettings, parse_resources, parse_sweeper
from warpsweep.store.files import read_record, relocated, write_record
from warpsweep.store.migrations import migrate_sweeper
from warpsweep.store.trial import TrialFolder, find_trials


class Command(BaseModel):
    """What `warpsweep resume` needs to know of the command that it continues."""

    format: Literal[1] = 1
    config_name: str = "train"
    overrides: tuple[str, ...] = ()
    config_dirs: tuple[Path, ...] = ()
    working_dir: Path = Field(default_factory=Path.cwd)
    folder: Path | None = None  # Where the sweep was when this was written.
    multirun: bool = False
    launcher: dict[str, Any] = {}
    sweeper: dict[str, Any] = {}
    replayable: bool = False
    # Whether the trial folders alone say all that is left to do.
    laid_out: bool = False

    def resources(self) -> Resources:
        return parse_resources(self.launcher) if is_ours(self.launcher) else Resources()

    def settings(self) -> GridSettings:
        if not is_ours(self.sweeper):
            return GridSettings(params={})
        is_search = migrate_sweeper(self.sweeper["_target_"]).endswith(".SearchSettings")
        return parse_sweeper(SearchSettings if is_search else GridSettings, self.sweeper)


def is_ours(plugin: dict[str, Any]) -> bool:
    """Of a launcher's or a sweeper's settings, which may be those of Hydra's own plugins."""
    return str(plugin.get("_target_")).startswith(
        ("warpsweep.", "hydra_plugins.warpsweep_plugins.")
    )


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    @classmethod
    def around(cls, path: Path) -> Self:
        """The folder of the command that made the trial at `path`, or else `path` itself."""
        if TrialFolder(path).exists():
            for folder in map(cls, (path, *path.parents)):
                if folder.is_sweep() or folder.records.is_dir():
                    return folder if folder.path == path or folder.is_sweep() else cls(path)
        return cls(path)

    @property
    def records(self) -> Path:
        return self.path / ".warpsweep"

    @property
    def lock_file(self) -> Path:
        return self.records / "lock"

    @property
    def hydra_record(self) -> Path:
        return self.path / "multirun.yaml"

    def is_sweep(self) -> bool:
        return self.hydra_record.is_file()

    def is_ours(self) -> bool:
        return self.records.is_dir() or self.is_sweep() or TrialFolder(self.path).exists()

    def trials(self) -> list[TrialFolder]:
        """Less those that another command put inside this folder."""
        return [trial for trial in find_trials(self.path) if self.around(trial.path) == self]

    def write_command(self, command: Command) -> None:
        here = command.model_copy(update={"folder": self.path.resolve()})
        write_record(self.records / "command.json", here)

    def read_command(self) -> Command | None:
        """With its folders where they are now, if they have moved along with this one."""
        if not (command := read_record(self.records / "command.json", Command)):
            return None
        locate, before = self.locator(), _names_in(command.working_dir)

        def is_project(folder: Path) -> bool:
            """Not if this folder alone was moved into it."""
            return len(_names_in(folder) & before) > 1 if before else folder.is_dir()

        moved = {"config_dirs": tuple(map(locate, command.config_dirs))}
        project = locate(command.working_dir, is_it=is_project)
        return command.model_copy(update={**moved, "working_dir": project})

    def locator(self) -> Callable[..., Path]:
        """From a path of the recorded command, to where that is now."""
        command = read_record(self.records / "command.json", Command)
        if command and not command.folder and (trials := self.trials()):
            return partial(relocated, then=trials[0].read_origin().folder, now=trials[0].path)
        return partial(relocated, then=(command and command.folder) or self.path, now=self.path)


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("*")}
