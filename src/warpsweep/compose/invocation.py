"""One command line as Hydra reads it: its folder, its jobs, and its plugins and callbacks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import configure_log
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, read_write

from warpsweep.compose.axes import Axes, Grid
from warpsweep.compose.composer import PRIMARY_CONFIG, USERS_FOLDER
from warpsweep.compose.errors import explained
from warpsweep.compose.internals import Callbacks, Hydra
from warpsweep.compose.jobs import Job, compose_grid, make_job, run_task
from warpsweep.compose.overrides import key_of, parse, quoted, superseded
from warpsweep.config import GROUPS, Config
from warpsweep.errors import InputError
from warpsweep.processes import environment
from warpsweep.store import Command, Trial
from warpsweep.store.files import to_yaml
from warpsweep.store.sweep import is_ours
from warpsweep.terminal import counted_off
from warpsweep.text import uninterpolated

_SAVED = "_saved_"


class Invocation:
    def __init__(self, hydra: Hydra, name: str, overrides: Sequence[str], mode: RunMode) -> None:
        self._hydra, self._name, self._overrides = hydra, name, tuple(overrides)
        self.is_sweep = mode == RunMode.MULTIRUN
        self.folder_key = "hydra.sweep.dir" if self.is_sweep else "hydra.run.dir"
        settled = [] if self.is_sweep else ["hydra.mode=RUN"]
        self._master = hydra.compose_config(name, [*overrides, *settled], mode)
        HydraConfig.instance().set_config(self._master)

    @classmethod
    def read(cls, hydra: Hydra, name: str, overrides: Sequence[str], *, multirun: bool) -> Self:
        """A preset or a search is a sweep even without -m, where Hydra would train one trial."""
        sweep, keys = cls(hydra, name, overrides, RunMode.MULTIRUN), set(map(key_of, overrides))
        own = sweep._master.hydra
        has_preset = "sweep" in keys or own.sweeper.get("params") or "n_trials" in own.sweeper
        if not (multirun or has_preset or own.mode == RunMode.MULTIRUN):
            return cls.single(hydra, name, overrides, "add -m to sweep over it")
        if "hydra.run.dir" in keys and "hydra.sweep.dir" not in keys:
            raise InputError("hydra.run.dir is for a single trial. A sweep takes hydra.sweep.dir")
        return sweep

    @classmethod
    def single(cls, hydra: Hydra, name: str, overrides: Sequence[str], advice: str) -> Self:
        for override in parse(overrides, hydra.config_loader):
            if override.is_sweep_override():
                raise InputError(
                    f"{override.input_line} gives several values: {advice}, or write a list "
                    "as [a,b]"
                )
        keys = set(map(key_of, overrides))
        if "hydra.sweep.dir" in keys and "hydra.run.dir" not in keys:
            raise InputError("hydra.sweep.dir is for a sweep. A single trial takes hydra.run.dir")
        return cls(hydra, name, overrides, RunMode.RUN)

    @classmethod
    def on_top_of(cls, hydra: Hydra, config: Config, overrides: Sequence[str]) -> Self:
        """With each saved section as a choice of its group, overrides work as they do in train."""
        store, saved = ConfigStore.instance(), _literal(config.as_dict())
        for group in GROUPS:
            store.store(_SAVED, saved.pop(group), group=group)
        defaults = [{f"override /{group}": _SAVED} for group in GROUPS]
        store.store(_SAVED, {"defaults": defaults, **saved}, group="experiment", package="_global_")
        overrides = [f"experiment={_SAVED}", *overrides]
        return cls.single(hydra, PRIMARY_CONFIG, overrides, "sweep over it with warpsweep train -m")

    @cached_property
    def command(self) -> Command:
        search_path = self._hydra.config_loader.get_search_path().get_path()
        sweeper = _plain(self._master.hydra.sweeper)
        return Command(
            config_name=self._name,
            overrides=self._overrides,
            config_dirs=tuple(
                Path(one.path.partition("://")[2])
                for one in search_path
                if one.provider == USERS_FOLDER
            ),
            working_dir=Path.cwd(),
            multirun=self.is_sweep,
            launcher=_plain(self._master.hydra.launcher),
            sweeper=sweeper,
            # Another sweeper would start its numbers, and perhaps its proposals, over again.
            replayable=is_ours(sweeper) and f"experiment={_SAVED}" not in self._overrides,
        )

    def wanted_folder(self) -> tuple[Path, bool]:
        """And whether its name comes from the clock."""
        section = self._master.hydra.sweep if self.is_sweep else self._master.hydra.run
        unresolved: Any = OmegaConf.to_container(section)
        return Path(section.dir).expanduser().absolute(), "${now:" in str(unresolved["dir"])

    def has_hooks(self) -> bool:
        """Whether training needs more of Hydra than the trials' configs."""
        return bool(self._master.hydra.callbacks or self._master.hydra.job.env_set)

    def as_yaml(self) -> bytes:
        return to_yaml(OmegaConf.to_container(self._master, enum_to_str=True))

    @contextmanager
    def running(self, root: Path, train: Callable[[Trial, Path], None]) -> Iterator[None]:
        """`train` is how a job of another launcher trains its trial, given the sweep's folder."""
        self._root, self._task, own = root, partial(run_task, train), self._master.hydra
        self._settled = [quoted("hydra.sweep.dir", root), "hydra.mode=MULTIRUN"]
        if self.is_sweep:
            typed: Any = OmegaConf.to_container(own.overrides.hydra)
            with read_write(own):
                own.sweep.dir, own.mode = uninterpolated(str(root)), RunMode.MULTIRUN
                own.overrides.hydra = superseded(typed, self._settled)
            HydraConfig.instance().set_config(self._master)
            configure_log(own.hydra_logging, own.verbose)
        self._callbacks, about = Callbacks(self._master), {"config_name": self._name}
        announces = self.is_sweep and is_ours(self.command.sweeper)  # Or else Hydra does.
        with explained(), environment(own.job.env_set):
            if announces:
                self._callbacks.on_multirun_start(self._master, **about)
            elif not self.is_sweep:
                self._callbacks.on_run_start(self._master, **about)
            yield
            if announces:
                self._callbacks.on_multirun_end(self._master, **about)
            elif not self.is_sweep:
                self._callbacks.on_run_end(self._master, **about, job_return=self._job.returned())

    @contextmanager
    def announced(self, jobs: Sequence[Job]) -> Iterator[None]:
        watched = [(job, job.composed) for job in jobs if job.composed is not None]
        for _, composed in watched:
            self._callbacks.on_job_start(composed, task_function=self._task)
        yield
        for job, composed in watched:
            self._callbacks.on_job_end(composed, job.returned())

    def axes(self) -> Axes:
        return Axes(self._hydra.config_loader, self._master)

    def single_job(self, folder: Path, adjust: Callable[[Trial], Trial] = lambda t: t) -> Job:
        job = make_job(self._master, folder)
        self._job = job._replace(trial=adjust(job.trial))
        return self._job

    def jobs(
        self,
        grid: Grid,
        placed: Mapping[str, Trial],
        first_position: int = 0,
        adjust: Callable[[Trial], Trial] = lambda trial: trial,
    ) -> list[Job]:
        """A job whose config is in `placed` keeps that folder. The others take the next numbers."""
        root = Path(self._master.hydra.sweep.dir)
        names = [trial.folder.path.name for trial in placed.values()]
        number = max([len(names), *(int(name) + 1 for name in names if name.isdecimal())])

        def numbered(composed: DictConfig, number: int) -> Job:
            composed.hydra.job.id = composed.hydra.job.num = number
            # `set_config` would copy it, which is slow.
            HydraConfig.instance().cfg = composed  # type: ignore[assignment]
            job = make_job(composed, root / composed.hydra.sweep.subdir)
            return job._replace(trial=adjust(job.trial))

        jobs, configs = [], compose_grid(self._hydra.config_loader, self._master, grid)
        with explained():
            for position, composed in enumerate(
                counted_off(configs, len(grid), "Composing"), first_position
            ):
                # First by its position, as a config may depend on its job's number.
                job = numbered(composed, position)
                if job.trial.key not in placed and number != position:
                    job = numbered(composed, number)
                if earlier := placed.get(job.trial.key):
                    job = job._replace(trial=replace(job.trial, folder=earlier.folder))
                else:
                    number += 1
                jobs.append(job)
        _check_grid([job.trial for job in jobs], root)
        return jobs

    def hand_over(self, trials: Sequence[Trial]) -> None:
        """To another launcher. Those number jobs in a row, so each is told its folder."""
        context = HydraContext(self._hydra.config_loader, self._callbacks)
        launcher = Plugins.instance().instantiate_launcher(context, self._task, self._master)
        folders = [trial.folder.path.relative_to(self._root) for trial in trials]
        grid = [
            [*trial.overrides, quoted("hydra.sweep.subdir", folder), "hydra.output_subdir=null"]
            for trial, folder in zip(trials, folders, strict=True)
        ]
        first = int(folders[0].name) if folders[0].name.isdecimal() else 0
        for returned in launcher.launch(grid, initial_job_idx=first):
            _ = returned.return_value  # Raises what the job raised.

    def run_other_sweeper(self, train_grid: Callable[[Grid], Sequence[Job]]) -> None:
        """Our launcher takes, for its task function, one that trains a whole batch of jobs."""
        task = train_grid if is_ours(self.command.launcher) else self._task
        self._hydra.multirun(self._name, task, superseded(self._overrides, self._settled))


def with_launcher(hydra: Hydra, command: Command, overrides: Sequence[str]) -> Command:
    """`overrides` choose another launcher, or change the settings of the command's own."""
    if is_ours(command.launcher) and "hydra/launcher" not in map(key_of, overrides):
        ConfigStore.instance().store(_SAVED, command.launcher, group="hydra/launcher")
        overrides = [f"hydra/launcher={_SAVED}", *overrides]
    composed = hydra.compose_config(PRIMARY_CONFIG, list(overrides), RunMode.RUN)
    return command.model_copy(update={"launcher": _plain(composed.hydra.launcher)})


def _plain(plugin: DictConfig) -> dict[str, Any]:
    """Another plugin's values may need a running job to be resolved."""
    values: Any = OmegaConf.to_container(plugin, enum_to_str=True)
    for key in values.keys() - {"params"} if is_ours(values) else ():
        value = plugin[key]
        is_tree = OmegaConf.is_config(value)
        values[key] = OmegaConf.to_container(value, resolve=True) if is_tree else value
    return dict(values)


def _literal(saved: Any) -> Any:
    """The saved values are resolved already, so a `${` in one is text."""
    if isinstance(saved, dict):
        return {key: _literal(value) for key, value in saved.items() if key != "_code_"}
    if isinstance(saved, list):
        return list(map(_literal, saved))
    return uninterpolated(saved) if isinstance(saved, str) else saved


def _check_grid(trials: Sequence[Trial], root: Path) -> None:
    """Twins would pass for independent seeds, and a shared folder would lose a result."""
    configs: dict[str, Trial] = {}
    for trial in trials:
        if configs.setdefault(trial.key, trial) is not trial:
            raise InputError(f"the grid holds one config twice: {' '.join(trial.overrides)}")
    folders, top = {trial.folder.path.resolve() for trial in trials}, root.resolve()
    if len(folders) < len(trials) or not all(top in path.parents for path in folders):
        raise InputError("hydra.sweep.subdir must give each trial its own folder in the sweep's")
