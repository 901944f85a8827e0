"""A preset's params and the command line, expanded into one list of overrides a trial."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from warpsweep.compose.overrides import key_of, preset_lines
from warpsweep.compose.precedence import GROUPS, RECIPES, Loader
from warpsweep.config.types import meant
from warpsweep.errors import InputError

MAX_TRIALS = 10_000

Grid = list[list[str]]


def expand_grid(loader: ConfigLoader, master: DictConfig, arguments: list[str]) -> Grid:
    axes = Axes(loader, master, arguments)
    for override in axes.overrides.values():
        if override.is_sweep_override() and not override.is_discrete_sweep():
            raise InputError(
                f"{override.input_line} is a continuous range. Give a grid its values, or search "
                "it with hydra/sweeper=tpe"
            )
    size = math.prod(map(count_of, axes.overrides.values()))
    if size > MAX_TRIALS:
        raise InputError(f"the grid has {size:,} trials, and the limit is {MAX_TRIALS:,}")
    if "sweep" in axes.overrides and size == 1 and not master.hydra.sweeper.params:
        raise InputError(
            f"{axes.overrides['sweep'].input_line} sweeps nothing: it has no hydra.sweeper.params"
        )
    grid, seen = [], set()
    for given in itertools.product(*map(choices_of, axes.overrides.values())):
        trial = axes.settle(given)
        # Twins that the user wrote stay, and are refused.
        if len(trial) >= len(given) or tuple(trial) not in seen:
            grid.append(trial)
        seen.add(tuple(trial))
    return grid


class Axes:
    """A sweep's overrides, by key."""

    def __init__(self, loader: ConfigLoader, master: DictConfig, arguments: list[str]) -> None:
        assert isinstance(loader, Loader)
        self._loader, self._name = loader, master.hydra.job.config_name
        sweeper: Any = OmegaConf.to_container(master.hydra.sweeper)
        self._params = list(preset_lines(sweeper["params"] or {}))
        lines = [*self._params, *arguments]
        parsed = OverridesParser.create(loader).parse_overrides(lines)
        # By bare key, so that `++seed=0` on the command line replaces the preset's `seed`.
        self.overrides = dict(zip(map(key_of, lines), parsed, strict=True))
        selections = {
            key: choices_of(override)
            for key, override in self.overrides.items()
            if key in (*RECIPES, *GROUPS)
        }
        if len(selections.get("sweep", [])) > 1:
            raise InputError("sweep= takes one preset. Run each in a command of its own")
        self._selections = selections
        self._swept = [group for group in GROUPS if len(selections.get(group, [])) > 1]
        self._given = given = set(map(key_of, arguments))
        self._open_groups = [g for g in GROUPS if g not in given and g not in self._swept]
        self._experiment_given = "experiment" in given
        self._wins: dict[str, list[str]] = {}
        self._known: dict[str, set[str]] = {}
        self._foreign: dict[tuple[str, ...], set[str]] = {}

    def settle(self, trial: Sequence[str]) -> list[str]:
        """One value of each axis, as the overrides that it stands for."""
        settled = self._skip_foreign_params(self._let_experiment_choose(trial))
        for group in self._swept:
            settled = self._skip_keys_the_option_lacks(settled, group)
        return settled

    def _let_experiment_choose(self, trial: Sequence[str]) -> list[str]:
        if not self._experiment_given:
            return list(trial)
        experiment = _override_of("experiment", trial)
        if experiment not in self._wins:
            wins = self._loader.experiment_choices(self._name, trial, self._open_groups)
            self._wins[experiment] = wins
        replaced = set(map(key_of, self._wins[experiment]))
        return [*(o for o in trial if key_of(o) not in replaced), *self._wins[experiment]]

    def _skip_foreign_params(self, trial: list[str]) -> list[str]:
        chosen = tuple(line for line in trial if key_of(line) in (*RECIPES, *GROUPS))
        if "sweep" in self._given and chosen not in self._foreign:
            params = [p for p in self._params if "." not in p or key_of(p) not in self._given]
            self._foreign[chosen] = self._loader.foreign_params(self._name, params, chosen)
        return [line for line in trial if key_of(line) not in self._foreign.get(chosen, ())]

    def _skip_keys_the_option_lacks(self, trial: list[str], group: str) -> list[str]:
        """`augment=none,elastic augment.alpha=17,34` is three trials, since `none` has no alpha."""
        given = {o.partition("=")[0] for o in trial if o.startswith(f"{group}.")}
        if not given:
            return trial
        if group not in self._known:
            self._known[group] = {
                key
                for chosen in itertools.product(*self._selections.values())
                for key in self._loader.keys_of(
                    self._name, group, self._let_experiment_choose(chosen)
                )
            }
        # A key that no option has stays, and is refused as misspelt.
        lacking = (given & self._known[group]) - self._loader.keys_of(self._name, group, trial)
        for key in sorted(lacking):
            self._loader.notice(f"{_override_of(group, trial)} has no {key}, so that is left out")
        return [override for override in trial if key_of(override) not in lacking]


def count_of(override: Override) -> int:
    """Of a discrete axis, without listing it."""
    span: Any = override.value()
    if override.is_range_sweep() and span.step:
        count: int = math.ceil((span.stop - span.start) / span.step)
        if count > MAX_TRIALS:
            return count
    return len(choices_of(override))


def choices_of(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} needs a list of values")
    values = list(itertools.islice(override.sweep_string_iterator(), 10 * MAX_TRIALS))
    if not values:
        raise InputError(f"{override.input_line} gives no values")
    if override.is_range_sweep():
        values = [str(meant(json.loads(value))) for value in values]
    return [f"{override.get_key_element()}={value}" for value in values]


def _override_of(key: str, trial: Sequence[str]) -> str:
    return next(override for override in trial if key_of(override) == key)
