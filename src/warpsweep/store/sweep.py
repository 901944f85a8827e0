"""The folder of one command's trials: a sweep's, or that of a single trial."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from warpsweep.store.files import read_record, write_record
from warpsweep.store.trial import TrialFolder, find_trials


class Command(BaseModel):
    """What `warpsweep resume` needs to know of the command that it continues."""

    format: Literal[1] = 1
    config_name: str
    overrides: tuple[str, ...]
    config_dirs: tuple[Path, ...]
    working_dir: Path
    multirun: bool
    launcher: dict[str, Any]
    sweeper: dict[str, Any]
    replayable: bool
    # Whether the trial folders alone say all that is left to do.
    laid_out: bool = False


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
        write_record(self.records / "command.json", command)

    def read_command(self) -> Command | None:
        return read_record(self.records / "command.json", Command)
