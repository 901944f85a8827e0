"""Who wins when a preset, an experiment and the command line disagree.

Hydra's merge order alone would let a preset beat `experiment=` on the command line, would let an
experiment's `augment.alpha` turn distortion back on under `augment=none`, and would run AdamW at
the rate that an experiment chose for SGD.
"""

import logging
from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import Any

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from warpsweep.compose.internals import ConfigLoaderImpl, get_overrides_dirname
from warpsweep.compose.overrides import key_of, parse, preset_lines
from warpsweep.compose.values import (
    is_always_open,
    laid_over,
    set_values,
    slots_in,
    takes_any_field,
)
from warpsweep.config import GROUPS
from warpsweep.config.flat import flatten
from warpsweep.errors import InputError, suggest

log = logging.getLogger(__name__)

RECIPES = ("experiment", "sweep")
# Their options share the names of keys, but not the values that suit them.
TUNED_GROUPS = ("model", "optimizer")


class Loader(ConfigLoaderImpl):
    """Leaves out the values that a file wrote for another option of a group."""

    def __init__(self, config_search_path: ConfigSearchPath) -> None:
        super().__init__(config_search_path)
        self._noticed: set[str] = set()
        self._asked = [""]  # The config that is being composed, and its overrides.
        self._left_out: dict[str, str] = {}  # By key, a notice of why.
        self._slots: dict[str, Any] = {}  # As the files so far have filled them.
        # Not functools.cache, since Hydra's other launchers pickle the loader.
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._listed: dict[tuple[str, ...], Any] = {}

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        self._asked, self._left_out = [str(config_name), *overrides], {}
        parsed = parse(overrides)
        own = [override for override in parsed if not override.is_hydra_override()]
        values = [o for o in own if _is_value(o.key_or_group) and not o.is_sweep_override()]
        others = [str(override.input_line) for override in parsed if override not in values]
        try:
            composed = super().load_configuration(
                config_name, others, run_mode, from_shell, validate_sweep_overrides
            )
        except ValueError:
            self._refuse_nameless_choice(parsed)
            raise
        # A sweep's own config has the default option of each swept group, which may lack a key that
        # its trials have. Each trial is checked by itself.
        set_values(composed, values, force=run_mode == RunMode.MULTIRUN)
        record_overrides(composed, own)
        for key, notice in self._left_out.items() if run_mode == RunMode.RUN else []:
            if key not in map(key_of, overrides):
                self.notice(notice)
        return composed

    def experiment_choices(
        self, config_name: str, overrides: Sequence[str], open_groups: Collection[str]
    ) -> list[str]:
        """Overrides that make the experiment's choices among `open_groups` beat the preset's."""
        named = {key_of(override): override for override in overrides}
        if not named.keys() >= set(RECIPES):
            return []
        experiment, preset = named["experiment"], named["sweep"]
        together = self._choices(config_name, *_selections(overrides)).known_choices
        own = self._choices(config_name, experiment).override_choices
        wins = [f"{g}={own[g]}" for g in open_groups if g in own and own[g] != together[g]]
        for choice in wins:
            self.notice(f"{experiment} chooses {choice}, in place of {preset}'s choice")

        chosen = [f"{group}={own.get(group, together[group])}" for group in GROUPS]
        without, with_preset = (
            flatten(_tree(self._compose_quietly(config_name, *recipes, *chosen)))
            for recipes in ([experiment], [experiment, preset])
        )
        for key, value in without.items():
            if key not in named and with_preset.get(key, value) != value:
                self.notice(f"{preset} sets {key}={with_preset[key]}, on top of {experiment}")
        return wins

    def section_of(self, config_name: str, group: str, overrides: Sequence[str]) -> dict[str, Any]:
        """As the files fill it in, under the choices in `overrides`."""
        composed = self._compose_quietly(config_name, *_selections(overrides))
        section: Any = OmegaConf.to_container(composed[group])
        return dict(section)

    def foreign_params(
        self, config_name: str, params: Sequence[str], trial: Sequence[str]
    ) -> set[str]:
        """The keys among a preset's `params` that it wrote for other options than the trial's."""
        foreign = set()
        for line in params:
            group, key, *_ = *key_of(line).split("."), ""
            if key and group in TUNED_GROUPS:
                chosen = self._choices(config_name, *_selections(trial)).known_choices
                preset = f"sweep={chosen.get('sweep')}"
                is_axis = parse([line])[0].is_sweep_override()
                own = self._named_options(config_name, preset, group, params, is_axis=is_axis)
                if own and chosen[group] not in own and not self._is_misspelt(group, key, own):
                    self.notice(_written_for_another(preset, group, key, own, chosen[group]))
                    foreign.add(key_of(line))
        return foreign

    def notice(self, message: str) -> None:
        if message not in self._noticed:
            self._noticed.add(message)
            log.warning(message)

    def _compose_config_from_defaults_list(self, defaults: Any, repo: Any) -> DictConfig:
        outer, self._slots = self._slots, {}
        merged = super()._compose_config_from_defaults_list(defaults, repo)
        slots, self._slots, tree = self._slots, outer, _tree(merged)
        for slot in slots_in(tree):
            OmegaConf.update(merged, slot, slots[slot], merge=False)
        for group in GROUPS:
            if isinstance(tree.get(group), dict) and takes_any_field(tree[group]):
                OmegaConf.set_struct(merged[group], False)
        return merged

    def _load_single_config(self, default: ResultDefault, repo: Any) -> ConfigResult:
        loaded = self._for_chosen_options(super()._load_single_config(default, repo), default)
        for slot, value in slots_in(_tree(loaded.config)).items():
            self._slots[slot] = laid_over(self._slots.get(slot, {}), value)
        return loaded

    def _for_chosen_options(self, loaded: ConfigResult, default: ResultDefault) -> ConfigResult:
        primary, *overrides = self._asked
        kind, _, name = str(default.config_path).partition("/")
        if kind not in RECIPES and (kind in GROUPS or not default.primary):
            return loaded
        file = f"{kind}={name}" if kind in RECIPES else ""
        loaded = deepcopy(loaded)  # The repository keeps the file's content.
        tree: Any = OmegaConf.to_container(loaded.config)
        params = OmegaConf.select(loaded.config, "hydra.sweeper.params", default={})
        lines = list(preset_lines(tree["hydra"]["sweeper"]["params"])) if params else []
        # A file may have put a plain value in a section's place, which the schema will refuse.
        for group in (g for g in GROUPS if isinstance(tree.get(g), dict)):
            if not (chosen := self._choices(primary, *overrides).known_choices).get(group):
                continue
            recipe = [f"{kind}={chosen[kind]}"] if chosen.get(kind) else []
            alone = {self._choices(primary, *recipe).known_choices.get(group)}
            is_tuned = group in TUNED_GROUPS
            named = self._named_options(primary, file, group, lines) if is_tuned and file else None
            own, option = named or alone, chosen[group]
            # A preset that names no option is laid over any. An experiment is a whole recipe.
            is_bound = is_tuned and (bool(named) or kind != "sweep")
            for key in tree[group]:
                self._left_out.pop(f"{group}.{key}", None)  # This file has the last word.
                is_taken = key in self._option(group, option) or is_always_open(f"{group}.{key}")
                if option in own or (not is_bound and is_taken):
                    continue
                if "_target_" in tree[group] or not self._is_misspelt(group, key, own):
                    del loaded.config[group][key]
                    self._left_out[f"{group}.{key}"] = (
                        _written_for_another(file or primary, group, key, own, option)
                        if is_bound
                        else f"{group}={option} has no {group}.{key}, so that is left out"
                    )
                elif self._is_misspelt(group, key, [option]):
                    nearest = suggest(str(key), self._option(group, option))
                    raise InputError(
                        f"{file or primary}: {group}.{key} is not a setting. {nearest}"
                    )
        return loaded

    def _named_options(
        self, name: str, file: str, group: str, params: Sequence[str], *, is_axis: bool = False
    ) -> set[str]:
        """Those of `group` that a file chooses: in `params`, by itself, or by what it includes.

        An axis is the question that a preset asks, so the experiment it starts on does not bind it.
        """
        given = {key_of(line): line for line in _selections(params)}
        if group in given:
            (axis,) = parse([given[group]], self)
            is_sweep = axis.is_sweep_override()
            return set(axis.sweep_string_iterator()) if is_sweep else {str(axis.value())}
        experiment = [
            line for key, line in given.items() if key == "experiment" and "," not in line
        ]
        choices = self._choices(name, file, *experiment)
        if group not in choices.override_choices:
            return set()
        chooser = str(choices.override_metadata[group].containing_config_path)
        is_binding = not is_axis or chooser.startswith("sweep/")
        return {choices.known_choices[group]} if is_binding else set()

    def _is_misspelt(self, group: str, key: str, own: Collection[str]) -> bool:
        """No option has it. A user's module, though, may have fields of any name."""
        options = [self._option(group, option) for option in [*own, *self.get_group_options(group)]]
        is_open = is_always_open(f"{group}.{key}") or any(map(takes_any_field, options[: len(own)]))
        return not is_open and not any(key in option for option in options)

    def _option(self, group: str, option: str) -> dict[str, Any]:
        return dict(_tree(self._compose_quietly(f"{group}/{option}")).get(group) or {})

    def _compose_quietly(self, *asked: str) -> DictConfig:
        """Of a config's name and overrides. It may be called in the middle of a composition."""
        if asked not in self._composed:
            outer = self._asked, self._left_out
            self._asked, self._left_out = list(asked), {}
            composed = super().load_configuration(asked[0], list(asked[1:]), RunMode.RUN)
            self._composed[asked], (self._asked, self._left_out) = composed, outer
        return self._composed[asked]

    def _choices(self, *asked: str) -> Any:
        """Hydra's record of which option each group has, and of who chose it."""
        if asked not in self._listed:
            listed = self.compute_defaults_list(asked[0], list(asked[1:]), RunMode.RUN)
            self._listed[asked] = listed.overrides
        return self._listed[asked]

    def _refuse_nameless_choice(self, overrides: Sequence[Override]) -> None:
        for override in overrides:
            options = self.get_group_options(override.key_or_group)
            if options and isinstance(override.value(), int | float | None):
                raise InputError(f"{override.input_line} does not exist. {suggest('', options)}")


def record_overrides(composed: DictConfig, overrides: Sequence[Override]) -> None:
    """As Hydra does of those that it applies itself."""
    composed.hydra.overrides.task = [override.input_line for override in overrides]
    style = composed.hydra.job.config.override_dirname
    composed.hydra.job.override_dirname = get_overrides_dirname(
        list(overrides), style.exclude_keys, style.item_sep, style.kv_sep
    )


def _written_for_another(file: str, group: str, key: str, own: Collection[str], chosen: str) -> str:
    return (
        f"{file} sets {group}.{key} for {group}={','.join(sorted(map(str, own)))}, so that is left "
        f"out under {group}={chosen}"
    )


def _is_value(key: str) -> bool:
    """Any other key may be a group's."""
    return "." in key or is_always_open(key)


def _selections(overrides: Sequence[str]) -> list[str]:
    return [override for override in overrides if key_of(override) in (*RECIPES, *GROUPS)]


def _tree(composed: Any) -> dict[str, Any]:
    """The settings as plain values, unresolved."""
    parts = composed.items_ex(resolve=False) if isinstance(composed, DictConfig) else []
    return {
        str(key): OmegaConf.to_container(part) if OmegaConf.is_config(part) else part
        for key, part in parts
        if key != "hydra"
    }
