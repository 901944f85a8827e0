"""Train, rerun and resume: each finds its jobs, runs the loop, and returns the trials' folder."""

import logging
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Literal

from warpsweep.compose.axes import Grid
from warpsweep.compose.composer import open_hydra
from warpsweep.compose.internals import Hydra
from warpsweep.compose.invocation import Invocation, with_launcher
from warpsweep.compose.jobs import Job
from warpsweep.compose.overrides import key_of, quoted, superseded
from warpsweep.compose.precedence import RECIPES
from warpsweep.config import Config, SearchSettings
from warpsweep.config.code import forget_code
from warpsweep.errors import InputError
from warpsweep.store import Command, SweepFolder, Trial, TrialFolder, find_trials
from warpsweep.store.code import edited_files
from warpsweep.store.files import atomic
from warpsweep.store.sweep import is_ours
from warpsweep.sweep.folder import Contents, claim, locked, read_trials, resume_command
from warpsweep.sweep.grid import expand_grid, refuse_idle_schedule_keys
from warpsweep.sweep.loop import Sweep, train_alone
from warpsweep.sweep.precedent import Precedent, module_of, with_code_of
from warpsweep.text import short_path

log = logging.getLogger(__name__)

Code = Literal["saved", "current"]
_LAUNCHER = "hydra/launcher"


def train(
    hydra: Hydra, name: str, overrides: Sequence[str], *, multirun: bool, resuming: bool = False
) -> Path:
    invocation = Invocation.read(hydra, name, overrides, multirun=multirun)
    command, settings = invocation.command, invocation.command.settings()
    with claim(*invocation.wanted_folder(), invocation.folder_key) as root:
        precedent = Precedent(root, read_trials(root), resuming=resuming)
        contents = Contents(root, command, precedent.trials, invocation, resuming=resuming)
        with contents, invocation.running(root.path, train_alone), Sweep(contents) as sweep:

            def compose(grid: Grid) -> list[Job]:
                return invocation.jobs(grid, contents.trials, contents.position, precedent.follow)

            def train_jobs(jobs: list[Job]) -> list[Job]:
                refuse_idle_schedule_keys([job.trial for job in jobs])
                sweep.run([jobs])
                return jobs

            if not invocation.is_sweep:
                train_jobs([invocation.single_job(root.path, precedent.follow)])
            elif not is_ours(command.sweeper):
                invocation.run_other_sweeper(lambda grid: train_jobs(compose(grid)))
            elif isinstance(settings, SearchSettings):
                from warpsweep.sweep.search import Search  # Optuna is slow to import.

                sweep.run(Search(sweep, settings, invocation.axes(), compose).batches())
            else:
                train_jobs(compose(expand_grid(invocation.axes())))
    return root.path


def rerun(
    hydra: Hydra, folder: Path, overrides: Sequence[str], out: Path | None, code: Code = "saved"
) -> Path:
    """Train from the start with a trial's resolved config, whatever conf/ says by now."""
    if not TrialFolder(folder).exists():
        hint = f". For one of its trials, try {folder / '0'}" if (folder / "0").is_dir() else ""
        raise InputError(f"{folder} is not a trial folder: it has no config.yaml{hint}")
    for key in set(RECIPES) & set(map(key_of, overrides)):
        raise InputError(f"{key}= would replace the trial's whole recipe. Use warpsweep train")
    if _LAUNCHER in map(key_of, overrides):
        raise InputError("hydra/launcher is for sweeps. A rerun trains one trial, here")
    original = Trial.read(TrialFolder(folder))
    restored = [f"hydra.launcher.threads={original.state.threads}"] if original.state else []
    restored += [quoted("hydra.run.dir", out)] if out else []
    invocation = Invocation.on_top_of(hydra, original.config, [*restored, *overrides])
    wanted, is_timestamped = invocation.wanted_folder()
    if wanted.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"the rerun would write into {folder}. Give --out another folder")

    def as_rerun(trial: Trial) -> Trial:
        refuse_idle_schedule_keys([trial])
        typed = superseded(original.overrides, trial.overrides[1:])
        config = _with_code(trial.config, original, code)
        return Trial(trial.folder, config, tuple(typed), original.folder)

    with claim(wanted, is_timestamped, invocation.folder_key) as root:
        contents = Contents(root, invocation.command, read_trials(root), invocation)
        with contents, invocation.running(root.path, train_alone), Sweep(contents) as sweep:
            sweep.run([[invocation.single_job(root.path, as_rerun)]])
    return root.path


def _with_code(config: Config, original: Trial, code: Code) -> Config:
    if code == "current":
        config = config.with_current_code(here_first=True)
        if places := {str(c.code_folder) for c in config.components().values() if c.code_folder}:
            log.info(f"Running the current code, from {' and '.join(sorted(places))}")
        return config
    config = with_code_of(original, config)
    saved = {module_of(one) for one in original.config.components().values() if one.code_folder}
    if keys := [key for key, one in config.components().items() if module_of(one) in saved]:
        log.info(f"Running the saved code of {original.folder.path}, for {' and '.join(keys)}")
    if edited := _edits([config]):
        log.warning(f"{edited} since then. To run the edits, add --code current")
    return config


def resume(folder: Path, overrides: Sequence[str] = (), code: Code = "saved") -> Path:
    """`overrides` may change where the trials run, and nothing else."""
    folder = folder.expanduser().resolve()
    for override in overrides:
        if not key_of(override).startswith((_LAUNCHER, "hydra.launcher.")):
            raise InputError(
                f"resume keeps every trial's config, so it cannot take {override}. Use warpsweep "
                "rerun to change a trial, or warpsweep train on the same folder to add trials"
            )
    root = SweepFolder.around(folder)
    command = root.read_command() or Command(multirun=root.is_sweep())
    replays = command.replayable and not command.laid_out and root.path == folder
    if not (replays or root.is_sweep() or TrialFolder(folder).exists()):
        state = "holds no sweep or trial that has begun" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {state}")
    forget_code()
    with chdir(command.working_dir if command.working_dir.is_dir() else Path.cwd()):
        if code == "current":
            return _restart_failed(root, folder, _relaunched(command, overrides))
        if edited := _edited_since(folder):
            log.warning(f"{edited} since {folder} began. It goes on with the code that it saved")
        try:
            if replays:
                _run_again(root, command, overrides)
            else:
                _train_as_saved(root, folder, _relaunched(command, overrides))
        finally:  # The saved code may not even pass the checks.
            if edited and (failed := _failed_in(folder)):
                again = f"{resume_command(folder)} --code current"
                log.info(f"To restart the {len(failed)} failed trial(s) on the new code: {again}")
    return folder


def _train_as_saved(root: SweepFolder, folder: Path, command: Command) -> None:
    """From each trial's own config.yaml, whatever the config files say by now."""
    if command.settings().halving and root.path != folder:
        raise InputError(f"halving decides for a whole sweep. Use {resume_command(root.path)}")
    with locked(root), Sweep(Contents(root, command, read_trials(root))) as sweep:
        own = [t for t in sweep.contents.earlier if folder in (root.path, t.folder.path)]
        sweep.run([[Job(trial.runnable() if trial.needs_training() else trial) for trial in own]])


def _run_again(root: SweepFolder, command: Command, overrides: Sequence[str]) -> None:
    earlier = list(command.overrides)
    if _LAUNCHER in map(key_of, overrides):
        earlier = [one for one in earlier if not key_of(one).startswith("hydra.launcher.")]
    here = quoted("hydra.sweep.dir" if command.multirun else "hydra.run.dir", root.path)
    with open_hydra(command.config_dirs) as hydra:
        line = superseded(earlier, [*overrides, here])
        train(hydra, command.config_name, line, multirun=command.multirun, resuming=True)


def _restart_failed(root: SweepFolder, folder: Path, command: Command) -> Path:
    """Into a new folder beside `root`, so that none holds results of two versions of the code."""
    if not (failed := list(map(Trial.read, _failed_in(folder)))):
        raise InputError(f"--code current restarts failed trials, and {folder} has none")
    command = command.model_copy(update={"sweeper": {}, "replayable": False})
    with (
        claim(root.path, True, "the new folder") as new,
        Sweep(Contents(new, command, [])) as sweep,
    ):
        jobs = []
        for trial in failed:
            place = TrialFolder(new.path / trial.folder.path.relative_to(root.path))
            config = trial.config.with_current_code(here_first=True)
            jobs.append(Job(Trial(place, config, trial.overrides, trial.folder)))
        log.info(f"Restarting {len(failed)} failed trial(s) on the current code")
        sweep.check([job.trial for job in jobs], len(jobs))
        new.write_command(command)
        if root.is_sweep():
            with atomic(new.hydra_record) as file:
                file.write(root.hydra_record.read_bytes())
        sweep.run([jobs])
    return new.path


def _relaunched(command: Command, overrides: Sequence[str]) -> Command:
    with open_hydra() as hydra:
        command = with_launcher(hydra, command, overrides)
    if not is_ours(command.launcher):
        raise InputError(f"resume takes {_LAUNCHER}=packed, ray or slurm here")
    return command


def _failed_in(folder: Path) -> list[TrialFolder]:
    return [t for t in find_trials(folder) if (end := t.read_result()) and end.status == "failed"]


def _edited_since(folder: Path) -> str:
    with_code = [trial for trial in find_trials(folder) if (trial.path / "code").is_dir()]
    return _edits([Trial.read(trial).runnable().config for trial in with_code])


def _edits(configs: Sequence[Config]) -> str:
    names = sorted({short_path(Path(name)) for config in configs for name in edited_files(config)})
    return f"{' and '.join(names)} {'have' if names[1:] else 'has'} been edited" if names else ""
