"""Train and rerun. Each returns the folder that holds its trials."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

from warpsweep.errors import InputError
from warpsweep.store import TrialFolder
from warpsweep.sweep.composer import PRIMARY_CONFIG
from warpsweep.sweep.jobs import Job, launch_jobs, make_job, train_job
from warpsweep.sweep.output_folder import new_folder
from warpsweep.sweep.overrides import key_of, quoted, superseded
from warpsweep.sweep.precedence import GROUPS, RECIPES

_SAVED = "_saved_"


def train(hydra: Hydra, config_name: str, overrides: Sequence[str], *, multirun: bool) -> Path:
    master = hydra.compose_config(config_name, list(overrides), RunMode.MULTIRUN)
    HydraConfig.instance().set_config(master)
    keys = set(map(key_of, overrides))
    # A preset is a sweep even without -m; Hydra alone would train one trial and say nothing.
    has_preset = "sweep" in keys or master.hydra.sweeper.get("params")
    if not (multirun or has_preset or master.hydra.mode == RunMode.MULTIRUN):
        composed = _compose_single(hydra, config_name, overrides, "add -m to sweep over it")
        with new_folder(composed, "hydra.run.dir") as folder:
            _launch_single(make_job(composed, folder))
        return folder

    if "hydra.run.dir" in keys and "hydra.sweep.dir" not in keys:
        raise InputError("hydra.run.dir is for a single trial. A sweep takes hydra.sweep.dir")
    with new_folder(master, "hydra.sweep.dir") as folder:
        settled = [quoted("hydra.sweep.dir", folder), "hydra.mode=MULTIRUN"]
        hydra.multirun(config_name, train_job, superseded(overrides, settled))
    return folder


def rerun(hydra: Hydra, original: TrialFolder, overrides: Sequence[str], out: Path | None) -> Path:
    """Train from the start with `original`'s resolved config, whatever conf/ says by now."""
    if not (original.path / "config.yaml").is_file():
        first = original.path / "0"
        hint = f". For one of its trials, try {first}" if first.is_dir() else ""
        raise InputError(f"{original.path} is not a trial folder: it has no config.yaml{hint}")
    for key in set(RECIPES) & set(map(key_of, overrides)):
        raise InputError(f"{key}= would replace the trial's whole recipe. Use warpsweep train")
    if "hydra/launcher" in map(key_of, overrides):
        raise InputError("hydra/launcher is for sweeps. A rerun trains one trial, here")
    config, result = original.read_config(), original.read_result()
    _offer_as_experiment(config.as_dict())
    restored = [f"experiment={_SAVED}"]
    restored += [f"hydra.launcher.threads={result.threads}"] if result else []
    restored += [quoted("hydra.run.dir", out)] if out else []
    composed = _compose_single(
        hydra, PRIMARY_CONFIG, [*restored, *overrides], "sweep over it with warpsweep train -m"
    )
    if Path(composed.hydra.run.dir).expanduser().resolve().is_relative_to(original.path.resolve()):
        raise InputError(f"the rerun would write into {original.path}. Give --out another folder")

    with new_folder(composed, "hydra.run.dir") as folder:
        job = make_job(composed, folder)
        changes = job.trial.overrides[1:]
        trial = replace(
            job.trial,
            overrides=tuple(superseded(original.read_overrides(), changes)),
            original=original,
        )
        _launch_single(replace(job, trial=trial))
    return folder


def _offer_as_experiment(saved: dict[str, object]) -> None:
    """With each saved section as a choice of its group, overrides work as they do in train."""
    store = ConfigStore.instance()
    for group in GROUPS:
        store.store(_SAVED, saved.pop(group), group=group)
    defaults = [{f"override /{group}": _SAVED} for group in GROUPS]
    store.store(_SAVED, {"defaults": defaults, **saved}, group="experiment", package="_global_")


def _compose_single(hydra: Hydra, name: str, overrides: Sequence[str], advice: str) -> DictConfig:
    for override in OverridesParser.create(hydra.config_loader).parse_overrides(list(overrides)):
        if override.is_sweep_override():
            raise InputError(
                f"{override.input_line} gives several values: {advice}, or write a list as [a,b]"
            )
    keys = set(map(key_of, overrides))
    if "hydra.sweep.dir" in keys and "hydra.run.dir" not in keys:
        raise InputError("hydra.sweep.dir is for a sweep. A single trial takes hydra.run.dir")
    composed = hydra.compose_config(name, [*overrides, "hydra.mode=RUN"], RunMode.RUN)
    HydraConfig.instance().set_config(composed)
    return composed


def _launch_single(job: Job) -> None:
    callbacks, name = Callbacks(job.composed), job.composed.hydra.job.config_name
    callbacks.on_run_start(config=job.composed, config_name=name)
    (returned,) = launch_jobs([job], callbacks)
    callbacks.on_run_end(config=job.composed, config_name=name, job_return=returned)
