"""Hydra's jobs as trials: resolved and checked first, and given their folders only afterwards."""

import pickle
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, read_write

from warpsweep.compose.composer import compose_grid
from warpsweep.compose.overrides import key_of
from warpsweep.config import parse_config
from warpsweep.errors import InputError
from warpsweep.report.overrides import SCHEDULE_OF
from warpsweep.store import TrialFolder
from warpsweep.store.files import to_yaml
from warpsweep.sweep.precedent import Precedent
from warpsweep.sweep.progress import counted_off
from warpsweep.sweep.trial import Trial
from warpsweep.text import uninterpolated

# Labels of a group's choice. Changing one would rename a recipe and leave it as it was.
_LABELS = ("augment.name", "model.name", "preprocess.name")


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
    precedent: Precedent | None = None,
) -> list[Job]:
    """A job whose config is in `placed` keeps that folder. The others take the next numbers."""
    root = Path(master.hydra.sweep.dir)
    names = [trial.folder.path.name for trial in placed.values()]
    number = max([len(names), *(int(name) + 1 for name in names if name.isdecimal())])

    def numbered(composed: DictConfig, number: int) -> Job:
        composed.hydra.job.id = composed.hydra.job.num = number
        # `set_config` would copy it, which is slow.
        HydraConfig.instance().cfg = composed  # type: ignore[assignment]
        job = make_job(composed, root / composed.hydra.sweep.subdir)
        return replace(job, trial=precedent.follow(job.trial)) if precedent else job

    jobs = []
    composing = counted_off(compose_grid(loader, master, grid), len(grid), "Composing")
    for position, composed in enumerate(composing, first_position):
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
    copies: list[Any] = [composed.hydra.runtime, HydraConfig.get().runtime]
    for runtime in copies:
        with read_write(runtime):
            runtime.output_dir = uninterpolated(str(folder))
    trial = resolve_trial(composed, composed.hydra)
    tree: Any = OmegaConf.to_container(composed, enum_to_str=True)
    own = _yaml_by_parts(tree.pop("hydra"), indent=b"  ")
    files = {"hydra.yaml": b"hydra:\n" + own, "config.yaml": _yaml_by_parts(tree)}
    return Job(trial, files, deepcopy(composed) if composed.hydra.callbacks else None)


def _yaml_by_parts(tree: dict[str, Any], indent: bytes = b"") -> bytes:
    """Most parts are the same in every job, and dumping them is slow."""
    return b"".join(_yaml_of(pickle.dumps({key: part}), indent) for key, part in tree.items())


@lru_cache(maxsize=256)
def _yaml_of(pickled: bytes, indent: bytes) -> bytes:
    return b"".join(indent + line for line in to_yaml(pickle.loads(pickled)).splitlines(True))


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
    return Trial(parse_config(values).with_current_code(), folder, tuple(overrides))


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
    """`++` insists on one, as a report does to give a config exactly."""
    given = {line.partition("=")[0] for trial in trials for line in trial.overrides}
    used = {trial.config.optimizer.schedule.target for trial in trials}
    for key, schedule in SCHEDULE_OF.items():
        if key in given and schedule not in used:
            raise InputError(f"{key} has no effect without optimizer.schedule={schedule}")
