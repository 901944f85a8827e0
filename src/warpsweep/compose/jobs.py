"""Hydra's jobs as trials: resolved and checked here, and given their folders only afterwards."""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, read_write

from warpsweep.compose.overrides import key_of, parse
from warpsweep.compose.precedence import record_overrides
from warpsweep.compose.values import set_values, slot_of
from warpsweep.config import GROUPS, objective_of, parse_config
from warpsweep.errors import InputError
from warpsweep.store import Trial, TrialFolder
from warpsweep.store.files import to_yaml
from warpsweep.text import uninterpolated

# Labels of a group's choice. Changing one would rename a recipe and leave it as it was.
_LABELS = [key for key in GROUPS.values() if key.endswith(".name")]


class Job(NamedTuple):
    trial: Trial
    hydra_files: Mapping[str, bytes] = {}
    # Kept only for Hydra's callbacks, since one takes hundreds of kilobytes.
    composed: DictConfig | None = None

    def returned(self) -> JobReturn:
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
        returned.return_value = _score(self.trial)
        return returned


def run_task(train: Callable[[Trial, Path], None], task_config: DictConfig) -> float | None:
    """The task function for Hydra's other launchers, which give it one trial a job."""
    hydra = HydraConfig.get()
    train(trial := _resolve(task_config, hydra), Path(hydra.sweep.dir))
    return _score(trial)


def _score(trial: Trial) -> float | None:
    """What other sweepers get back: the objective on the validation images."""
    result = trial.folder.read_result()
    return result.score(objective_of(trial.config).key) if result else None


def compose_grid(
    loader: ConfigLoader, master: DictConfig, grid: Sequence[Sequence[str]]
) -> Iterator[DictConfig]:
    """What `loader.load_sweep_config` gives for each trial, but sooner.

    Config files are merged once for each choice of groups. Where a trial only sets other values
    than the last with its groups, that object is changed and given again, so do not keep it.
    """
    lines = list(dict.fromkeys(line for trial in grid for line in trial))
    parsed = dict(zip(lines, parse(lines), strict=True))
    groups = {key for key in set(map(key_of, lines)) if loader.get_group_options(key)}

    @cache
    def merged(choices: tuple[str, ...]) -> bytes:
        # Unpickling is quicker than OmegaConf's deep copy.
        return pickle.dumps(loader.load_sweep_config(master, list(choices)))

    def only_sets(override: Override) -> bool:
        is_plain = override.type in (OverrideType.CHANGE, OverrideType.FORCE_ADD)
        return is_plain and not (
            isinstance(override.value(), dict) or slot_of(override.key_or_group)
        )

    latest: dict[tuple[str, ...], tuple[list[Override], DictConfig]] = {}
    for trial in grid:
        choices = tuple(line for line in trial if key_of(line) in groups)
        values = [parsed[line] for line in trial if line not in choices]
        before, composed = latest.get(choices, ([], None))
        changed = [(old, new) for old, new in zip(before, values, strict=False) if old is not new]
        keys = {override.key_or_group for override in values}
        if (
            composed is not None
            and len(before) == len(values) == len(keys)
            and not any(key.startswith(f"{other}.") for key in keys for other in keys)
            and all(old.key_or_group == new.key_or_group for old, new in changed)
            and all(only_sets(override) for pair in changed for override in pair)
        ):
            set_values(composed, [new for _, new in changed])
        else:
            set_values(composed := pickle.loads(merged(choices)), values)
        latest[choices] = values, composed
        record_overrides(composed, [parsed[line] for line in trial])
        yield composed


def make_job(composed: DictConfig, folder: Path) -> Job:
    """Resolve and check a config that `HydraConfig` has been set to."""
    copies: list[Any] = [composed.hydra.runtime, HydraConfig.get().runtime]
    for runtime in copies:
        with read_write(runtime):
            runtime.output_dir = uninterpolated(str(folder))
    trial = _resolve(composed, composed.hydra)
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


def _resolve(composed: DictConfig, hydra: Any) -> Trial:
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
    return Trial(folder, parse_config(values).with_current_code(), tuple(overrides))
