"""A sweep's axes, from a preset's params and the command line."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from warpsweep.compose.overrides import key_of, parse, preset_lines
from warpsweep.compose.precedence import RECIPES, Loader
from warpsweep.compose.values import is_always_open, slot_of, takes_any_field
from warpsweep.config import GROUPS
from warpsweep.config.slots import Loss, Schedule
from warpsweep.config.types import meant
from warpsweep.errors import InputError

MAX_TRIALS = 10_000

# Choices for a slot that take no fields.
_FIELDLESS = {*Loss.NAMED, *Schedule.NAMED, "null"} - {"focal"}

Grid = list[list[str]]


class Axis:
    """One override, with one value or many."""

    def __init__(self, override: Override) -> None:
        self._override, self.line = override, str(override.input_line)
        self.is_swept, self.is_continuous = (
            override.is_sweep_override(),
            override.is_interval_sweep(),
        )
        self.span: Any = override.value()  # Of an interval or a range, Hydra's record of its ends.
        self.is_range = override.is_range_sweep()
        self.is_log = "log" in getattr(self.span, "tags", ())

    def set_to(self, value: object) -> str:
        return f"{self._override.get_key_element()}={value}"

    def count(self) -> int:
        """Without listing a long range."""
        if self.is_range and (span := self.span).step:
            count: int = math.ceil((span.stop - span.start) / span.step)
            if count > MAX_TRIALS:
                return count
        return len(self.choices())

    def choices(self) -> list[str]:
        if not self.is_swept:
            return [self.line]
        if self.is_continuous:
            raise InputError(f"{self.line} needs a list of values")
        values = list(itertools.islice(self._override.sweep_string_iterator(), 10 * MAX_TRIALS))
        if not values:
            raise InputError(f"{self.line} gives no values")
        return [self.set_to(meant(json.loads(one)) if self.is_range else one) for one in values]


class Axes(dict[str, Axis]):
    """By bare key, so that `++seed=0` on the command line replaces the preset's `seed`."""

    def __init__(self, loader: ConfigLoader, master: DictConfig) -> None:
        assert isinstance(loader, Loader)
        self._loader, self._name = loader, master.hydra.job.config_name
        sweeper: Any = OmegaConf.to_container(master.hydra.sweeper)
        arguments: Any = OmegaConf.to_container(master.hydra.overrides.task)
        self.params = list(preset_lines(sweeper["params"] or {}))
        lines = [*self.params, *arguments]
        super().__init__(zip(map(key_of, lines), map(Axis, parse(lines, loader)), strict=True))
        selections = {key: self[key].choices() for key in self if key in (*RECIPES, *GROUPS)}
        if len(selections.get("sweep", [])) > 1:
            raise InputError("sweep= takes one preset. Run each in a command of its own")
        self._selections = selections
        self._swept = [group for group in GROUPS if len(selections.get(group, [])) > 1]
        self._given = given = set(map(key_of, arguments))
        self._open_groups = [g for g in GROUPS if g not in given and g not in self._swept]
        self._wins: dict[str, list[str]] = {}
        self._known: dict[str, list[dict[str, Any]]] = {}
        self._foreign: dict[tuple[str, ...], set[str]] = {}

    def settle(self, trial: Sequence[str]) -> list[str]:
        """One value of each axis, as the overrides that it stands for."""
        settled = self._skip_foreign_params(self._let_experiment_choose(trial))
        for group in self._swept:
            settled = self._skip_keys_the_option_lacks(settled, group)
        for key, axis in self.items():
            if axis.is_swept and (slot := slot_of(key)) and key in (slot, f"{slot}._target_"):
                settled = self._skip_fields_of_other_targets(settled, slot, key)
        return settled

    def _let_experiment_choose(self, trial: Sequence[str]) -> list[str]:
        if "experiment" not in self._given:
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
            params = [p for p in self.params if "." not in p or key_of(p) not in self._given]
            self._foreign[chosen] = self._loader.foreign_params(self._name, params, chosen)
        return [line for line in trial if key_of(line) not in self._foreign.get(chosen, ())]

    def _skip_keys_the_option_lacks(self, trial: list[str], group: str) -> list[str]:
        """`augment=none,elastic augment.alpha=17,34` is three trials, since `none` has no alpha."""
        given = {o.partition("=")[0] for o in trial if o.startswith(f"{group}.")}
        if not (fields := {key.split(".")[1] for key in given if not is_always_open(key)}):
            return trial
        if group not in self._known:
            self._known[group] = [
                self._loader.section_of(self._name, group, self._let_experiment_choose(chosen))
                for chosen in itertools.product(*self._selections.values())
            ]

        def has(section: dict[str, Any], field: str) -> bool:
            # Several of a user's models may be compared, and each one's file lists its fields.
            return field in section or (group != "model" and takes_any_field(section))

        own = self._loader.section_of(self._name, group, trial)
        # A key that no option has stays, and is refused as misspelt.
        known = {field for field in fields if any(has(one, field) for one in self._known[group])}
        lacking = [f"{group}.{field}" for field in sorted(known) if not has(own, field)]
        return self._without(lacking, trial, _override_of(group, trial))

    def _skip_fields_of_other_targets(self, trial: list[str], slot: str, key: str) -> list[str]:
        """`train.loss=cross_entropy,focal train.loss.gamma=1,2` is three trials."""
        fieldless = {line for line in self[key].choices() if line.partition("=")[2] in _FIELDLESS}
        if fieldless == set(self[key].choices()) or not (chosen := fieldless.intersection(trial)):
            return trial
        fields = [other for other in self if other.startswith(f"{slot}.") and other != key]
        return self._without(fields, trial, chosen.pop())

    def _without(self, keys: Sequence[str], trial: list[str], choice: str) -> list[str]:
        for key in keys:
            self._loader.notice(f"{choice} has no {key}, so that is left out")
        starts = tuple(f"{key}." for key in keys)
        return [line for line in trial if not f"{key_of(line)}.".startswith(starts)]


def _override_of(key: str, trial: Sequence[str]) -> str:
    return next(override for override in trial if key_of(override) == key)
