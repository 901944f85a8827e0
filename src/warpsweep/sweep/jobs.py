"""Hydra's jobs as trials: resolved and checked first, and given their folders only afterwards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus, env_override
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, read_write

from warpsweep.config import parse_config, parse_resources
from warpsweep.errors import InputError
from warpsweep.store import TrialFolder
from warpsweep.sweep.composer import compose_grid
from warpsweep.sweep.overrides import key_of
from warpsweep.sweep.trial import Trial

# Labels of a group's choice. Changing one would rename a recipe and leave it as it was.
_LABELS = ("augment.name", "model.name", "preprocess.name")
_SCHEDULE_OF = {
    "optimizer.step_epochs": "step",
    "optimizer.step_factor": "step",
    "optimizer.time_decay": "inverse_time",
}


@dataclass(frozen=True)
class Job:
    composed: DictConfig
    trial: Trial

    @cached_property
    def task_config(self) -> DictConfig:
        return OmegaConf.masked_copy(self.composed, [str(k) for k in self.composed if k != "hydra"])

    @cached_property
    def hydra_config(self) -> DictConfig:
        return OmegaConf.masked_copy(self.composed, "hydra")


def compose_jobs(
    context: HydraContext, master: DictConfig, grid: Sequence[Sequence[str]], first_number: int
) -> list[Job]:
    jobs = []
    configs = compose_grid(context.config_loader, master, grid)
    for number, composed in enumerate(configs, first_number):
        composed.hydra.job.id = composed.hydra.job.num = number
        HydraConfig.instance().set_config(composed)
        jobs.append(make_job(composed, Path(master.hydra.sweep.dir, composed.hydra.sweep.subdir)))
    _check_grid([job.trial for job in jobs], Path(master.hydra.sweep.dir))
    return jobs


def make_job(composed: DictConfig, folder: Path) -> Job:
    """Resolve and check a config that `HydraConfig` has been set to."""
    copies: list[Any] = [composed.hydra, HydraConfig.get()]
    for hydra in copies:
        with read_write(hydra):
            hydra.runtime.output_dir = str(folder)
    return Job(composed, _trial(composed, composed.hydra))


def launch_jobs(jobs: Sequence[Job], callbacks: Callbacks) -> list[JobReturn]:
    """Train jobs together. Each returns its validation accuracy, or None if it has none."""

    def begin() -> None:
        for job in jobs:
            trial = job.trial
            parts = {"config.yaml": job.task_config, "hydra.yaml": job.hydra_config}
            files = {name: OmegaConf.to_yaml(part).encode() for name, part in parts.items()}
            trial.folder.create(trial.config, trial.overrides, files)
            callbacks.on_job_start(config=job.composed, task_function=train_job)

    _refuse_idle_schedule_keys([job.trial for job in jobs])
    hydra = jobs[0].composed.hydra
    with env_override(hydra.job.env_set):
        _run([job.trial for job in jobs], hydra, begin)
    return [_finish(job, callbacks) for job in jobs]


def train_job(task_config: DictConfig) -> float | None:
    """The task function for Hydra's other launchers, which train one trial a job."""
    trial = _trial(task_config, HydraConfig.get())
    _run([trial], HydraConfig.get(), begin=lambda: None)
    return _val_accuracy(trial)


def is_packed(launcher: DictConfig) -> bool:
    return str(launcher._target_).endswith(".PackedLauncher")


def _trial(composed: DictConfig, hydra: Any) -> Trial:
    overrides: Any = OmegaConf.to_container(hydra.overrides.task)  # As typed: not resolved.
    for override in overrides:
        if (key := key_of(override)) in _LABELS:
            raise InputError(f"{key} is only a label. Choose with {override.replace('.name', '')}")
    values = {
        key: OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
        if OmegaConf.is_config(value)
        else value
        for key, value in composed.items()
        if key != "hydra"
    }
    folder = TrialFolder(Path(hydra.runtime.output_dir))
    return Trial(parse_config(values), folder, tuple(overrides))


def _check_grid(trials: Sequence[Trial], root: Path) -> None:
    """Twins would pass for independent seeds, and a shared folder would lose a result."""
    configs: dict[str, Trial] = {}
    for trial in trials:
        twin = configs.setdefault(trial.config.model_dump_json(), trial)
        if twin is not trial:
            raise InputError(f"the grid holds one config twice: {' '.join(trial.overrides)}")
    folders = {trial.folder.path.resolve() for trial in trials}
    if len(folders) < len(trials) or not all(root.resolve() in path.parents for path in folders):
        raise InputError("hydra.sweep.subdir must give each trial its own folder in the sweep's")


def _refuse_idle_schedule_keys(trials: Sequence[Trial]) -> None:
    given = {key_of(override) for trial in trials for override in trial.overrides}
    used = {trial.config.optimizer.schedule for trial in trials}
    for key, schedule in _SCHEDULE_OF.items():
        if key in given and schedule not in used:
            raise InputError(f"{key} has no effect without optimizer.schedule={schedule}")


def _run(trials: Sequence[Trial], hydra: Any, begin: Callable[[], None]) -> None:
    options: Any = OmegaConf.to_container(hydra.launcher) if is_packed(hydra.launcher) else {}
    resources = parse_resources({key: options[key] for key in options if key != "_target_"})
    # Imported late, so that a bad config is refused without waiting for it.
    from warpsweep.sweep.runner import run_trials

    if hydra.mode == RunMode.MULTIRUN:
        run_trials(trials, Path(hydra.sweep.dir), resources, begin)
    else:
        run_trials(trials, trials[0].folder.path, resources, begin)


def _finish(job: Job, callbacks: Callbacks) -> JobReturn:
    returned = JobReturn(
        overrides=job.trial.overrides,
        cfg=job.task_config,
        hydra_cfg=job.hydra_config,
        working_dir=str(job.trial.folder.path),
        task_name=job.composed.hydra.job.name,
        status=JobStatus.COMPLETED,
    )
    returned.return_value = _val_accuracy(job.trial)
    callbacks.on_job_end(config=job.composed, job_return=returned)
    return returned


def _val_accuracy(trial: Trial) -> float | None:
    result = trial.folder.read_result()
    return result.val_accuracy if result else None
