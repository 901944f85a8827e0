"""A preset's params and the command line, expanded into one list of overrides a trial."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from warpsweep.errors import InputError
from warpsweep.sweep.overrides import key_of
from warpsweep.sweep.precedence import GROUPS, Loader

MAX_TRIALS = 10_000

Grid = list[list[str]]


def expand_grid(loader: ConfigLoader, master: DictConfig, arguments: list[str]) -> Grid:
    sweeper: Any = OmegaConf.to_container(master.hydra.sweeper)
    for key in sweeper.keys() - {"_target_", "params"}:
        raise InputError(f"hydra.sweeper.{key} is not a setting. The grid is hydra.sweeper.params")
    lines = [*_preset_lines(sweeper["params"] or {}), *arguments]
    # By bare key, so that `++seed=0` on the command line replaces the preset's `seed`.
    axes = {
        key_of(line): _choices(override)
        for line, override in zip(
            lines, OverridesParser.create(loader).parse_overrides(lines), strict=True
        )
    }
    if len(axes.get("sweep", [])) > 1:
        raise InputError("sweep= takes one preset. Run each in a command of its own")
    if (size := math.prod(map(len, axes.values()))) > MAX_TRIALS:
        raise InputError(f"the grid has {size:,} trials, and the limit is {MAX_TRIALS:,}")

    if "sweep" in axes and size == 1 and not sweeper["params"]:
        raise InputError(f"{axes['sweep'][0]} sweeps nothing: it has no hydra.sweeper.params")

    assert isinstance(loader, Loader)
    name = master.hydra.job.config_name
    grid = [list(trial) for trial in itertools.product(*axes.values())]
    swept = [group for group in GROUPS if len(axes.get(group, [])) > 1]
    given = {key_of(argument) for argument in arguments}
    if "experiment" in given:
        fixed = [group for group in GROUPS if group not in given and group not in swept]
        grid = _let_experiments_choose(loader, name, grid, fixed)
    for group in swept:
        grid = _skip_keys_an_option_lacks(loader, name, grid, group)
    return grid


def _let_experiments_choose(loader: Loader, name: str, grid: Grid, groups: list[str]) -> Grid:
    wins: dict[str, list[str]] = {}
    settled = []
    for trial in grid:
        experiment = _override_of("experiment", trial)
        if experiment not in wins:
            wins[experiment] = loader.experiment_choices(name, trial, groups)
        replaced = set(map(key_of, wins[experiment]))
        settled.append([*(o for o in trial if key_of(o) not in replaced), *wins[experiment]])
    return settled


def _skip_keys_an_option_lacks(loader: Loader, name: str, grid: Grid, group: str) -> Grid:
    """`augment=none,elastic augment.alpha=17,34` is three trials, since `none` has no alpha."""
    given = {o.partition("=")[0] for trial in grid for o in trial if o.startswith(f"{group}.")}
    if not given:
        return grid
    keys_of = [loader.keys_of(name, group, trial) for trial in grid]
    # A key that no option has stays, and is refused as misspelt.
    known = given.intersection(itertools.chain(*keys_of))
    trimmed, seen = [], set()
    for trial, keys in zip(grid, keys_of, strict=True):
        lacking = known - keys
        for key in sorted(lacking):
            loader.notice(f"{_override_of(group, trial)} has no {key}, so that is left out")
        kept = tuple(override for override in trial if key_of(override) not in lacking)
        if not (lacking and kept in seen):
            trimmed.append(list(kept))
        seen.add(kept)
    return trimmed


def _override_of(key: str, trial: list[str]) -> str:
    return next(override for override in trial if key_of(override) == key)


def _preset_lines(params: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Overrides from params: `a.b: 1,2` and `a: {b: [1, 2]}` both give `a.b=1,2`."""
    if not isinstance(params, Mapping):
        raise InputError("hydra.sweeper.params must map keys to values, as in `seed: 0,1,2`")
    for key, value in params.items():
        if isinstance(value, Mapping):
            yield from _preset_lines(value, f"{prefix}{key}.")
        elif value is None or value == []:
            raise InputError(f"hydra.sweeper.params gives {prefix}{key} no values")
        else:
            values = value if isinstance(value, list) else [value]
            yield f"{prefix}{key}={','.join('null' if v is None else str(v) for v in values)}"


def _choices(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} is a continuous range; a grid needs its values")
    values = list(itertools.islice(override.sweep_string_iterator(), MAX_TRIALS + 1))
    if not 0 < len(values) <= MAX_TRIALS:
        raise InputError(f"{override.input_line} must give between 1 and {MAX_TRIALS:,} values")
    return [f"{override.get_key_element()}={value}" for value in values]
