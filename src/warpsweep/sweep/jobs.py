"""Hydra's jobs as trials: resolved and checked first, and given their folders only afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, read_write

from warpsweep.config import parse_config
from warpsweep.errors import InputError
from warpsweep.store import TrialFolder
from warpsweep.store.files import to_yaml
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
    trial: Trial
    hydra_files: Mapping[str, bytes]
    # Kept only for Hydra's callbacks, since one takes hundreds of kilobytes.
    composed: DictConfig | None

    def returned(self) -> JobReturn:
        """Its value is the validation accuracy, or None if there is none."""
        returned = JobReturn(
            overrides=self.trial.overrides,
            working_dir=str(self.trial.folder.path),
            status=JobStatus.COMPLETED,
        )
        if self.composed is not None:
            task_keys = [str(key) for key in self.composed if key != "hydra"]
            returned.cfg = OmegaConf.masked_copy(self.composed, task_keys)
            returned.hydra_cfg = OmegaConf.masked_copy(self.composed, "hydra")
            returned.task_name = self.composed.hydra.job.name
        result = self.trial.folder.read_result()
        returned.return_value = result.val_accuracy if result else None
        return returned


def compose_jobs(
    loader: ConfigLoader,
    master: DictConfig,
    grid: Sequence[Sequence[str]],
    placed: Mapping[str, Trial],
    first_position: int = 0,
) -> list[Job]:
    """A job whose config is in `placed` keeps that folder. The others take the next numbers."""
    root = Path(master.hydra.sweep.dir)
    names = [trial.folder.path.name for trial in placed.values()]
    number = max([len(names), *(int(name) + 1 for name in names if name.isdecimal())])

    def numbered(composed: DictConfig, number: int) -> Job:
        with read_write(composed.hydra):
            composed.hydra.job.id = composed.hydra.job.num = number
        HydraConfig.instance().set_config(composed)
        return make_job(composed, root / composed.hydra.sweep.subdir)

    jobs = []
    for position, composed in enumerate(compose_grid(loader, master, grid), first_position):
        # First by its position, as a config may depend on its job's number.
        job = numbered(composed, position)
        if job.trial.key not in placed and number != position:
            job = numbered(composed, number)
        if earlier := placed.get(job.trial.key):
            job = replace(job, trial=replace(job.trial, folder=earlier.folder))
        else:
            number += 1
        jobs.append(job)
    _check_grid([job.trial for job in jobs], root)
    return jobs


def make_job(composed: DictConfig, folder: Path) -> Job:
    """Resolve and check a config that `HydraConfig` has been set to."""
    copies: list[Any] = [composed.hydra, HydraConfig.get()]
    for hydra in copies:
        with read_write(hydra):
            hydra.runtime.output_dir = str(folder)
    trial = resolve_trial(composed, composed.hydra)
    tree: Any = OmegaConf.to_container(composed, enum_to_str=True)
    files = {"hydra.yaml": to_yaml({"hydra": tree.pop("hydra")}), "config.yaml": to_yaml(tree)}
    return Job(trial, files, composed if composed.hydra.callbacks else None)


def resolve_trial(composed: DictConfig, hydra: Any) -> Trial:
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
        if configs.setdefault(trial.key, trial) is not trial:
            raise InputError(f"the grid holds one config twice: {' '.join(trial.overrides)}")
    folders, top = {trial.folder.path.resolve() for trial in trials}, root.resolve()
    if len(folders) < len(trials) or not all(top in path.parents for path in folders):
        raise InputError("hydra.sweep.subdir must give each trial its own folder in the sweep's")


def refuse_idle_schedule_keys(trials: Sequence[Trial]) -> None:
    given = {key_of(override) for trial in trials for override in trial.overrides}
    used = {trial.config.optimizer.schedule for trial in trials}
    for key, schedule in _SCHEDULE_OF.items():
        if key in given and schedule not in used:
            raise InputError(f"{key} has no effect without optimizer.schedule={schedule}")
