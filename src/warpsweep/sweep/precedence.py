"""Who wins when a preset, an experiment and the command line disagree.

Hydra's merge order alone would let a preset beat `experiment=` on the command line, and would let
an experiment's `augment.alpha` turn distortion back on under `augment=none`.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from warpsweep.errors import InputError, suggest
from warpsweep.sweep.overrides import key_of

log = logging.getLogger(__name__)

GROUPS = ("data", "preprocess", "augment", "model", "optimizer")
RECIPES = ("experiment", "sweep")


class Loader(ConfigLoaderImpl):
    """Leaves out the keys that a recipe file wrote for another option of a group."""

    def __init__(self, config_search_path: ConfigSearchPath) -> None:
        super().__init__(config_search_path)
        self._plain: dict[tuple[str, ...], DictConfig] = {}
        self._noticed: set[str] = set()

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        try:
            composed = super().load_configuration(
                config_name, overrides, run_mode, from_shell, validate_sweep_overrides
            )
        except ValueError:
            self._refuse_nameless_choice(overrides)
            raise
        if run_mode == RunMode.RUN and config_name:
            for group, key in self._stray_keys(config_name, composed):
                if f"{group}.{key}" not in map(key_of, overrides):
                    with open_dict(composed):
                        del composed[group][key]
                    choice = composed.hydra.runtime.choices[group]
                    self.notice(f"{group}={choice} has no {group}.{key}, so that is left out")
        return composed

    def experiment_choices(
        self, config_name: str, overrides: Sequence[str], open_groups: Collection[str]
    ) -> list[str]:
        """Overrides that make the experiment's choices among `open_groups` beat the preset's."""
        named = {key_of(override): override for override in overrides}
        if not named.keys() >= set(RECIPES):
            return []
        experiment, preset = named["experiment"], named["sweep"]
        together = self._compose_plain(config_name, _selections(overrides)).hydra.runtime.choices
        defaults = self.compute_defaults_list(config_name, [experiment], RunMode.RUN)
        own = defaults.overrides.override_choices
        wins = [f"{g}={own[g]}" for g in open_groups if g in own and own[g] != together[g]]
        for choice in wins:
            self.notice(f"{experiment} chooses {choice}, in place of {preset}'s choice")

        chosen = [f"{group}={own.get(group, together[group])}" for group in GROUPS]
        without, with_preset = (
            _values(self._compose_plain(config_name, [*recipes, *chosen]))
            for recipes in ([experiment], [experiment, preset])
        )
        for key, value in without.items():
            if key not in named and with_preset.get(key, value) != value:
                self.notice(f"{preset} sets {key}={with_preset[key]}, on top of {experiment}")
        return wins

    def keys_of(self, config_name: str, group: str, overrides: Sequence[str]) -> set[str]:
        """The dotted keys that `group` has under the choices in `overrides`."""
        composed = self._compose_plain(config_name, _selections(overrides))
        stray = set(self._stray_keys(config_name, composed))
        return {f"{group}.{key}" for key in composed[group] if (group, key) not in stray}

    def notice(self, message: str) -> None:
        if message not in self._noticed:
            self._noticed.add(message)
            log.warning(message)

    def _stray_keys(self, config_name: str, composed: DictConfig) -> Iterator[tuple[str, Any]]:
        """Keys that neither the chosen option has, nor a recipe that itself runs that option."""
        choices = composed.hydra.runtime.choices
        recipes = [f"{recipe}={choices[recipe]}" for recipe in RECIPES if choices.get(recipe)]
        # A file may have put a plain value in a section's place, which the schema will refuse.
        groups = [g for g in GROUPS if choices.get(g) and OmegaConf.is_dict(composed.get(g))]
        if not recipes:
            return
        options = self._compose_plain(config_name, [f"{g}={choices[g]}" for g in groups])
        for group in groups:
            extra = composed[group].keys() - options[group].keys()
            for recipe in recipes if extra else []:
                alone = self._compose_plain(config_name, [recipe])
                if alone.hydra.runtime.choices[group] == choices[group]:
                    extra -= alone[group].keys()
            yield from ((group, key) for key in sorted(extra))

    def _compose_plain(self, config_name: str, overrides: list[str]) -> DictConfig:
        key = (config_name, *overrides)
        if key not in self._plain:
            self._plain[key] = super().load_configuration(config_name, overrides, RunMode.RUN)
        return self._plain[key]

    def _refuse_nameless_choice(self, overrides: list[str]) -> None:
        for override in OverridesParser.create().parse_overrides(overrides):
            options = self.get_group_options(override.key_or_group)
            if options and isinstance(override.value(), int | float | None):
                raise InputError(f"{override.input_line} does not exist. {suggest('', options)}")


def _selections(overrides: Sequence[str]) -> list[str]:
    return [override for override in overrides if key_of(override) in (*RECIPES, *GROUPS)]


def _values(composed: DictConfig) -> dict[str, Any]:
    """The settings by dotted key, unresolved."""
    tree: Any = OmegaConf.to_container(composed)
    sections = {name: part for name, part in tree.items() if name != "hydra"}
    flat = {name: value for name, value in sections.items() if not isinstance(value, dict)}
    for name in sections.keys() - flat.keys():
        flat |= {f"{name}.{key}": value for key, value in sections[name].items()}
    return flat
