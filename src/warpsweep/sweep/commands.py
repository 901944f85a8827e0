"""Train and rerun. Each returns the folder that holds its trials."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, read_write

from warpsweep.compose.composer import PRIMARY_CONFIG, USERS_FOLDER
from warpsweep.compose.overrides import key_of, quoted, superseded
from warpsweep.compose.precedence import GROUPS, RECIPES
from warpsweep.errors import InputError
from warpsweep.store import Command, SweepFolder, TrialFolder
from warpsweep.sweep.hydra_settings import is_ours, plain
from warpsweep.sweep.jobs import Job, make_job, refuse_idle_schedule_keys
from warpsweep.sweep.launching import Launching, train_job
from warpsweep.sweep.output_folder import claim
from warpsweep.text import uninterpolated

_SAVED = "_saved_"


def train(hydra: Hydra, config_name: str, overrides: Sequence[str], *, multirun: bool) -> Path:
    master = hydra.compose_config(config_name, list(overrides), RunMode.MULTIRUN)
    HydraConfig.instance().set_config(master)
    keys = set(map(key_of, overrides))
    # A preset or a search is a sweep even without -m, where Hydra would silently train one trial.
    has_preset = "sweep" in keys or master.hydra.sweeper.get("params")
    has_preset = has_preset or "n_trials" in master.hydra.sweeper
    if not (multirun or has_preset or master.hydra.mode == RunMode.MULTIRUN):
        composed = _compose_single(hydra, config_name, overrides, "add -m to sweep over it")
        with claim(composed, "hydra.run.dir") as root:
            command = _command(hydra, composed, overrides, multirun=False)
            _launch_single(root, command, composed, make_job(composed, root.path))
        return root.path

    if "hydra.run.dir" in keys and "hydra.sweep.dir" not in keys:
        raise InputError("hydra.run.dir is for a single trial. A sweep takes hydra.sweep.dir")
    with claim(master, "hydra.sweep.dir") as root:
        command = _command(hydra, master, overrides, multirun=True)
        settled = [quoted("hydra.sweep.dir", root.path), "hydra.mode=MULTIRUN"]
        with read_write(master.hydra):
            master.hydra.sweep.dir = uninterpolated(str(root.path))
        with Launching(root, command, master).opened():
            hydra.multirun(config_name, train_job, superseded(overrides, settled))
    return root.path


def rerun(hydra: Hydra, original: TrialFolder, overrides: Sequence[str], out: Path | None) -> Path:
    """Train from the start with `original`'s resolved config, whatever conf/ says by now."""
    if not original.exists():
        first = original.path / "0"
        hint = f". For one of its trials, try {first}" if first.is_dir() else ""
        raise InputError(f"{original.path} is not a trial folder: it has no config.yaml{hint}")
    for key in set(RECIPES) & set(map(key_of, overrides)):
        raise InputError(f"{key}= would replace the trial's whole recipe. Use warpsweep train")
    if "hydra/launcher" in map(key_of, overrides):
        raise InputError("hydra/launcher is for sweeps. A rerun trains one trial, here")
    config, result = original.read_config(), original.read_standing()
    _offer_as_experiment(_literal(config.as_dict()))
    restored = [f"experiment={_SAVED}"]
    restored += [f"hydra.launcher.threads={result.threads}"] if result else []
    restored += [quoted("hydra.run.dir", out)] if out else []
    composed = _compose_single(
        hydra, PRIMARY_CONFIG, [*restored, *overrides], "sweep over it with warpsweep train -m"
    )
    if Path(composed.hydra.run.dir).expanduser().resolve().is_relative_to(original.path.resolve()):
        raise InputError(f"the rerun would write into {original.path}. Give --out another folder")

    with claim(composed, "hydra.run.dir") as root:
        job = make_job(composed, root.path)
        refuse_idle_schedule_keys([job.trial])
        changes = job.trial.overrides[1:]
        trial = replace(
            job.trial,
            overrides=tuple(superseded(original.read_overrides(), changes)),
            original=original,
        )
        command = _command(hydra, composed, overrides, multirun=False)
        command = command.model_copy(update={"replayable": False})
        _launch_single(root, command, composed, replace(job, trial=trial))
    return root.path


def _command(
    hydra: Hydra, composed: DictConfig, overrides: Sequence[str], *, multirun: bool
) -> Command:
    search_path = hydra.config_loader.get_search_path().get_path()
    sweeper = plain(composed.hydra.sweeper)
    return Command(
        config_name=composed.hydra.job.config_name,
        overrides=tuple(overrides),
        config_dirs=tuple(
            Path(one.path.partition("://")[2])
            for one in search_path
            if one.provider == USERS_FOLDER
        ),
        working_dir=Path.cwd(),
        multirun=multirun,
        launcher=plain(composed.hydra.launcher),
        sweeper=sweeper,
        # Another sweeper would start its numbers, and perhaps its proposals, over again.
        replayable=is_ours(sweeper),
    )


def _offer_as_experiment(saved: dict[str, object]) -> None:
    """With each saved section as a choice of its group, overrides work as they do in train."""
    store = ConfigStore.instance()
    for group in GROUPS:
        store.store(_SAVED, saved.pop(group), group=group)
    defaults = [{f"override /{group}": _SAVED} for group in GROUPS]
    store.store(_SAVED, {"defaults": defaults, **saved}, group="experiment", package="_global_")


def _literal(saved: Any) -> Any:
    """The saved values are resolved already, so a `${` in one is text."""
    if isinstance(saved, dict):
        return {key: _literal(value) for key, value in saved.items()}
    if isinstance(saved, list):
        return list(map(_literal, saved))
    return uninterpolated(saved) if isinstance(saved, str) else saved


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


def _launch_single(root: SweepFolder, command: Command, composed: DictConfig, job: Job) -> None:
    callbacks = Callbacks(composed)
    launching = Launching(root, command, composed)
    callbacks.on_run_start(config=composed, config_name=command.config_name)
    with launching.opened():
        (returned,) = launching.launch([job])
    callbacks.on_run_end(config=composed, config_name=command.config_name, job_return=returned)
