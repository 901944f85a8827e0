"""Go on with a sweep or a trial that was cut short."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, chdir, nullcontext
from pathlib import Path

from hydra.core.config_store import ConfigStore
from hydra.types import RunMode

from warpsweep.compose.composer import PRIMARY_CONFIG, open_hydra
from warpsweep.compose.overrides import key_of, quoted, superseded
from warpsweep.errors import InputError
from warpsweep.store import Command, SweepFolder, TrialFolder
from warpsweep.sweep.commands import train
from warpsweep.sweep.hydra_settings import is_ours, plain, resources_of, sweeper_of
from warpsweep.sweep.launching import read_trials
from warpsweep.sweep.output_folder import locked, resume_command
from warpsweep.sweep.session import Session

_LAUNCHER = "hydra/launcher"


def resume(folder: Path, overrides: Sequence[str] = ()) -> Path:
    """Returns the folder. `overrides` may change where the trials run, and nothing else."""
    folder = folder.expanduser().resolve()
    for override in overrides:
        if not key_of(override).startswith((_LAUNCHER, "hydra.launcher.")):
            raise InputError(
                f"resume keeps every trial's config, so it cannot take {override}. Use warpsweep "
                "rerun to change a trial, or warpsweep train on the same folder to add trials"
            )
    root = SweepFolder.around(folder)
    command = root.read_command()
    if command and command.replayable and not command.laid_out and root.path == folder:
        _run_again(root, command, overrides)
    elif root.is_sweep() or TrialFolder(folder).exists():
        _train_as_saved(root, folder, command, overrides)
    else:
        state = "holds no sweep or trial that has begun" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {state}")
    return folder


def _run_again(root: SweepFolder, command: Command, overrides: Sequence[str]) -> None:
    earlier = list(command.overrides)
    if _LAUNCHER in map(key_of, overrides):
        earlier = [one for one in earlier if not key_of(one).startswith("hydra.launcher.")]
    here = quoted("hydra.sweep.dir" if command.multirun else "hydra.run.dir", root.path)
    with _in_folder_of(command), open_hydra(command.config_dirs) as hydra:
        line = superseded(earlier, [*overrides, here])
        train(hydra, command.config_name, line, multirun=command.multirun)


def _train_as_saved(
    root: SweepFolder, folder: Path, command: Command | None, overrides: Sequence[str]
) -> None:
    """From each trial's own config.yaml, whatever the config files say by now."""
    sweeper = sweeper_of(command.sweeper if command else {})
    if sweeper.halving and root.path != folder:
        raise InputError(f"halving decides for a whole sweep. Use {resume_command(root.path)}")
    with open_hydra() as hydra:
        if command and is_ours(command.launcher) and _LAUNCHER not in map(key_of, overrides):
            ConfigStore.instance().store("_saved_", command.launcher, group=_LAUNCHER)
            overrides = [f"{_LAUNCHER}=_saved_", *overrides]
        composed = hydra.compose_config(PRIMARY_CONFIG, list(overrides), RunMode.RUN)
        launcher = plain(composed.hydra.launcher)
    if not is_ours(launcher):
        raise InputError(f"resume takes {_LAUNCHER}=packed, ray or slurm here")
    resources = resources_of(launcher)
    with locked(root), _in_folder_of(command):
        trials = read_trials(root)
        with Session(root.path, trials, resources, sweeper) as session:
            session.train([t for t in trials if folder in (root.path, t.folder.path)])


def _in_folder_of(command: Command | None) -> AbstractContextManager[None]:
    return chdir(command.working_dir) if command and command.working_dir.is_dir() else nullcontext()
