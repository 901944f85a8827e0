"""Hydra, set up with warpsweep's configs and the user's own.

`hydra.main` is not used: it writes into the output folder before a program can refuse it, puts
--config-dir behind the packaged configs, and answers bad input with tracebacks.
"""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.hydra import Hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.plugins import Plugins
from omegaconf import DictConfig

from warpsweep.compose.config_folder import ConfigFolder
from warpsweep.compose.hydra_errors import explained
from warpsweep.compose.precedence import Loader
from warpsweep.config.code import forget_code
from warpsweep.errors import InputError

PRIMARY_CONFIG = "train"
USERS_FOLDER = "command-line"  # What Hydra calls the provider of a --config-dir.


@contextmanager
def open_hydra(config_dirs: Sequence[Path] = ()) -> Iterator[Hydra]:
    """A Hydra that looks in `config_dirs` first, and whose errors become `InputError`s."""
    for folder in config_dirs:
        if not folder.is_dir():
            raise InputError(f"--config-dir {folder} is not a folder")
    forget_code()
    version.setbase("1.3")
    Plugins.instance().register(ConfigFolder)
    search_path = ConfigSearchPathImpl()
    search_path.append("hydra", "pkg://hydra.conf")
    for folder in config_dirs:
        search_path.append(USERS_FOLDER, f"{ConfigFolder.scheme()}://{folder.absolute()}")
    search_path.append("main", f"{ConfigFolder.scheme()}://{_bundled() / 'conf'}")
    search_path.append("schema", "structured://")
    try:
        with explained():
            hydra = Hydra(PRIMARY_CONFIG, Loader(search_path))
            GlobalHydra.instance().initialize(hydra)
            yield hydra
    finally:
        GlobalHydra.instance().clear()


def compose_grid(
    loader: ConfigLoader, master: DictConfig, grid: Sequence[Sequence[str]]
) -> Iterator[DictConfig]:
    """What `loader.load_sweep_config` gives for each trial, but sooner.

    Config files are merged once for each choice of groups. Where a trial only sets other values
    than the last with its groups, that object is changed and given again, so do not keep it.
    """
    lines = list(dict.fromkeys(line for trial in grid for line in trial))
    parsed = dict(zip(lines, OverridesParser.create().parse_overrides(lines), strict=True))
    keys = {override.key_or_group for override in parsed.values()}
    groups = {key for key in keys if loader.get_group_options(key)}

    @cache
    def merged(choices: tuple[str, ...]) -> bytes:
        # Unpickling is quicker than OmegaConf's deep copy.
        return pickle.dumps(loader.load_sweep_config(master, list(choices)))

    def only_sets(override: Override) -> bool:
        is_plain = override.type in (OverrideType.CHANGE, OverrideType.FORCE_ADD)
        return is_plain and not isinstance(override.value(), dict)

    latest: dict[tuple[str, ...], tuple[list[Override], DictConfig]] = {}
    for trial in grid:
        choices = tuple(line for line in trial if parsed[line].key_or_group in groups)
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
            ConfigLoaderImpl._apply_overrides_to_config([new for _, new in changed], composed)
        else:
            composed = pickle.loads(merged(choices))
            ConfigLoaderImpl._apply_overrides_to_config(values, composed)
        latest[choices] = values, composed
        composed.hydra.overrides.task = list(trial)
        style = composed.hydra.job.config.override_dirname
        composed.hydra.job.override_dirname = get_overrides_dirname(
            [parsed[line] for line in trial], style.exclude_keys, style.item_sep, style.kv_sep
        )
        yield composed


def _bundled() -> Path:
    """The folder that holds conf/ and sweeps/: in the wheel, or else the checkout."""
    package = Path(__file__).parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parents[1]
