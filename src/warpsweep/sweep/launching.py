"""Give a command's jobs their folders, and have them trained by whichever launcher it chose."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, env_override
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, OmegaConf

from warpsweep.compose.overrides import quoted
from warpsweep.config import GridSettings, Resources
from warpsweep.errors import InputError
from warpsweep.store import Command, SweepFolder
from warpsweep.store.files import atomic, to_yaml
from warpsweep.sweep.hydra_settings import is_ours, resources_of, sweeper_of
from warpsweep.sweep.jobs import Job, compose_jobs, refuse_idle_schedule_keys, resolve_trial
from warpsweep.sweep.precedent import Precedent
from warpsweep.sweep.progress import counted_off
from warpsweep.sweep.session import Session
from warpsweep.sweep.trial import Trial

# Hydra builds the sweeper and the launcher, so they cannot be handed this.
current: ContextVar["Launching"] = ContextVar("launching")


class Launching:
    def __init__(self, root: SweepFolder, command: Command, master: DictConfig) -> None:
        self.root, self._command, self._master = root, command, master
        self._earlier = read_trials(root)
        self._precedent = Precedent(self._earlier) if self._earlier else None
        self._is_first = True
        if self._earlier and root.is_sweep() != command.multirun:
            held = "a sweep" if root.is_sweep() else "a single trial"
            raise self._refusal(f"it holds {held}")
        if self._earlier and command.multirun and not is_ours(command.sweeper):
            raise self._refusal("only warpsweep's own sweepers can add to a sweep")
        self.settings = sweeper_of(command.sweeper)
        if self.settings.halving and not (command.multirun and is_ours(command.launcher)):
            raise InputError(
                "hydra.sweeper.halving needs a sweep, and hydra/launcher=packed, ray or slurm"
            )
        self.session = Session(
            root.path, self._earlier, resources_of(command.launcher), self.settings
        )

    @contextmanager
    def opened(self) -> Iterator[None]:
        if not self._earlier:  # At once, so that a kill during the checks can be resumed.
            self.root.write_command(self._command)
        token = current.set(self)
        try:
            with env_override(self._master.hydra.job.env_set), self.session:
                yield
        except (KeyboardInterrupt, OSError) as error:
            if self._earlier and self._is_first:  # `resume` knows only the earlier command.
                error.add_note("To go on, run the same command again.")
            raise
        finally:
            current.reset(token)

    def compose(
        self, loader: ConfigLoader, master: DictConfig, grid: Sequence[Sequence[str]]
    ) -> list[Job]:
        placed = self.session.trials
        first = 0 if self._is_first else len(placed)
        return compose_jobs(loader, master, grid, placed, first, self._precedent)

    def check(self, trials: Sequence[Trial], most_at_once: int) -> None:
        """Refuse trials that cannot run, and train none."""
        if is_ours(self._command.launcher):
            self.session.check(trials, most_at_once)
        else:
            self.session.check_inputs(trials)

    def launch(self, jobs: Sequence[Job], launcher: Launcher | None = None) -> list[JobReturn]:
        trials = [job.trial for job in jobs]
        if self._is_first:
            self.refuse_if_earlier_trials_are_missing(trials)
        if type(self.settings) is GridSettings:
            # A rerun's overrides include the original's, which were checked with their own sweep.
            refuse_idle_schedule_keys([trial for trial in trials if not trial.original])
        new = [job for job in jobs if job.trial.key not in self.session.trials]
        for job in new:
            self._refuse_if_taken(job.trial.folder.path)
        pending = [job for job in jobs if job.trial.needs_training()]
        if launcher is not None and not is_ours(self._command.launcher):
            self.session.check_inputs([job.trial for job in pending])
            self._lay_out(new)
            self.session.admit(trials)
            self._hand_over(pending, launcher)
            return [job.returned() for job in jobs]

        callbacks = Callbacks(self._master)
        watched = [(job, job.composed) for job in pending if job.composed is not None]

        def begin() -> None:
            self._lay_out(new)
            for _, composed in watched:
                callbacks.on_job_start(config=composed, task_function=train_job)

        self.session.train(trials, begin)
        for job, composed in watched:
            callbacks.on_job_end(config=composed, job_return=job.returned())
        return [job.returned() for job in jobs]

    def refuse_if_earlier_trials_are_missing(self, trials: Sequence[Trial]) -> None:
        keys = {trial.key for trial in trials}
        if missing := [trial for trial in self._earlier if trial.key not in keys]:
            raise self._refusal(
                f"this command leaves out {len(missing)} of its trials, such as "
                f"{missing[0].folder.path.name} ({_difference(missing[0], trials)})"
            )

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self.root.path} is not empty, and nothing is overwritten: {reason}. Choose a new "
            "folder, or go on with this one through warpsweep resume"
        )

    def _refuse_if_taken(self, folder: Path) -> None:
        """Hidden files are what a kill leaves of a folder that was being made."""
        if any(not path.name.startswith(".") for path in folder.glob("*")):
            raise self._refusal(f"a new trial would go into {folder}, which holds other files")

    def _lay_out(self, new: Sequence[Job]) -> None:
        if self._is_first:
            self.root.write_command(self._command)
        if self._command.multirun and not self.root.is_sweep():
            with atomic(self.root.hydra_record) as file:
                file.write(to_yaml(OmegaConf.to_container(self._master, enum_to_str=True)))
        for job in counted_off(new, len(new), "Making folders for"):
            job.trial.folder.create(job.trial.config, job.trial.overrides, job.hydra_files)
        if self._is_first and not self._needs_hydra_to_go_on():
            self.root.write_command(self._command.model_copy(update={"laid_out": True}))
        self._is_first = False

    def _needs_hydra_to_go_on(self) -> bool:
        hydra = self._master.hydra
        is_grid = type(self.settings) is GridSettings and is_ours(self._command.launcher)
        return not is_grid or bool(hydra.callbacks or hydra.job.env_set)

    def _hand_over(self, jobs: Sequence[Job], launcher: Launcher) -> None:
        """Other launchers number their jobs in a row, so each is told its folder."""
        folders = [job.trial.folder.path.relative_to(self.root.path) for job in jobs]
        grid = [
            [*job.trial.overrides, quoted("hydra.sweep.subdir", folder)]
            for job, folder in zip(jobs, folders, strict=True)
        ]
        first = int(folders[0].name) if folders and folders[0].name.isdecimal() else 0
        for returned in launcher.launch(grid, initial_job_idx=first) if grid else []:
            _ = returned.return_value  # Raises what the job raised.


def read_trials(root: SweepFolder) -> list[Trial]:
    folders = root.trials()
    return [Trial.read(folder) for folder in counted_off(folders, len(folders), "Reading")]


def train_job(task_config: DictConfig) -> float | None:
    """The task function for Hydra's other launchers, which train one trial a job."""
    hydra = HydraConfig.get()
    trial = resolve_trial(task_config, hydra)
    folder, root = trial.folder, Path(hydra.sweep.dir)
    earlier = [trial := Trial.read(folder)] if folder.exists() else []
    with (
        TemporaryDirectory() as lease_folder,
        Session(root, earlier, Resources(), GridSettings(params={}), Path(lease_folder)) as session,
    ):
        session.train(
            [trial], lambda: None if earlier else folder.create(trial.config, trial.overrides, {})
        )
    result = folder.read_result()
    return result.val_accuracy if result else None


def _difference(trial: Trial, others: Sequence[Trial]) -> str:
    """Where `trial` differs from the nearest of `others`."""

    def settings(one: Trial) -> dict[str, Any]:
        tree = one.config.as_dict()
        sections = {name: part for name, part in tree.items() if name not in ("seed", "wandb")}
        flat = {f"{name}.{key}": v for name, part in sections.items() for key, v in part.items()}
        return {**flat, "seed": tree["seed"]}

    own = settings(trial)
    gaps = [
        [f"{key}={own.get(key)}" for key in {**own, **theirs} if own.get(key) != theirs.get(key)]
        for theirs in map(settings, others)
    ]
    return f"it has {' '.join(min(gaps, key=len)[:4])}" if gaps else "the command has no trials"
