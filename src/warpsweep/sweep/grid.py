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


def expand_grid(loader: ConfigLoader, master: DictConfig, arguments: list[str]) -> list[list[str]]:
    params: Any = OmegaConf.to_container(master.hydra.sweeper)
    for key in params.keys() - {"_target_", "params"}:
        raise InputError(f"hydra.sweeper.{key} is not a setting. The grid is hydra.sweeper.params")
    lines = [*_preset_lines(params["params"] or {}), *arguments]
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

    if "sweep" in axes and size == 1 and not params["params"]:
        raise InputError(f"{axes['sweep'][0]} sweeps nothing: it has no hydra.sweeper.params")

    grid = [list(trial) for trial in itertools.product(*axes.values())]
    given = {key_of(argument) for argument in arguments}
    if "experiment" not in given:
        return grid
    assert isinstance(loader, Loader)
    fixed = [group for group in GROUPS if group not in given and len(axes.get(group, [])) <= 1]
    name = master.hydra.job.config_name
    wins: dict[str, list[str]] = {}
    for trial in grid:
        experiment = trial[list(axes).index("experiment")]
        if experiment not in wins:
            wins[experiment] = loader.experiment_choices(name, trial, fixed)
        replaced = set(map(key_of, wins[experiment]))
        trial[:] = [*(o for o in trial if key_of(o) not in replaced), *wins[experiment]]
    return grid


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
