"""The launcher's and the sweeper's settings, which may be those of Hydra's own plugins."""

from typing import Any

from omegaconf import DictConfig, OmegaConf

from warpsweep.config import GridSettings, Resources, SearchSettings, parse_resources, parse_sweeper


def plain(plugin: DictConfig) -> dict[str, Any]:
    """Another plugin's values may need a running job to be resolved."""
    values: Any = OmegaConf.to_container(plugin, enum_to_str=True)
    if is_ours(values):
        for key in values.keys() - {"params"}:
            value = plugin[key]
            is_tree = OmegaConf.is_config(value)
            values[key] = OmegaConf.to_container(value, resolve=True) if is_tree else value
    return dict(values)


def is_ours(plugin: dict[str, Any]) -> bool:
    return str(plugin.get("_target_")).startswith("hydra_plugins.warpsweep_plugins.")


def resources_of(launcher: dict[str, Any]) -> Resources:
    return parse_resources(launcher) if is_ours(launcher) else Resources()


def sweeper_of(sweeper: dict[str, Any]) -> GridSettings:
    if not is_ours(sweeper):
        return GridSettings(params={})
    is_search = sweeper["_target_"].endswith(".SearchSweeper")
    return parse_sweeper(SearchSettings if is_search else GridSettings, sweeper)
