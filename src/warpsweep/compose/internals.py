"""All that warpsweep takes from Hydra's private modules. Check it when Hydra is upgraded."""

from pathlib import Path

import yaml
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from warpsweep.errors import InputError

__all__ = [
    "Callbacks",
    "ConfigFolder",
    "ConfigLoaderImpl",
    "ConfigSearchPathImpl",
    "Hydra",
    "apply_overrides",
    "get_args_parser",
    "get_overrides_dirname",
]

apply_overrides = ConfigLoaderImpl._apply_overrides_to_config


class ConfigFolder(FileConfigSource):
    """A folder of config files, whose sweeps/ may hold the group `sweep`.

    Sweeps and experiments apply at the top level of the config, with or without Hydra's
    `# @package _global_` line.
    """

    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path)
        if Path(self.path, "sweep").is_dir() and Path(self.path, "sweeps").is_dir():
            raise InputError(f"{self.path} has both sweep/ and sweeps/. Keep presets in one")

    @staticmethod
    def scheme() -> str:
        return "warpsweep"

    def load_config(self, config_path: str) -> ConfigResult:
        location = self._locate(self._normalize_file_name(config_path))
        try:
            loaded = super().load_config(location)
        except (yaml.YAMLError, OmegaConfBaseException, ValueError, OSError) as error:
            raise InputError(f"{self.path}/{location} is not valid UTF-8 YAML: {error}") from None
        if not isinstance(loaded.config, DictConfig):
            raise InputError(f"{self.path}/{location} must hold keys and values, not a list")
        if config_path.startswith(("sweep/", "experiment/")):
            loaded.header["package"] = "_global_"
        return loaded

    def is_group(self, config_path: str) -> bool:
        return super().is_group(self._locate(config_path))

    def is_config(self, config_path: str) -> bool:
        return super().is_config(self._locate(config_path))

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names = super().list(self._locate(config_path), results_filter)
        if config_path == "" and results_filter != ObjectType.CONFIG and self.is_group("sweep"):
            return sorted({*names, "sweep"} - {"sweeps"})
        return names

    def _locate(self, config_path: str) -> str:
        group, slash, name = config_path.partition("/")
        if group != "sweep" or Path(self.path, "sweep").is_dir():
            return config_path
        # The bundled presets lie beside conf/, and a user's inside their folder.
        return ("../sweeps" if self.provider == "main" else "sweeps") + slash + name
