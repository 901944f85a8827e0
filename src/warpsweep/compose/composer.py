"""Hydra, set up with warpsweep's configs and the user's own.

`hydra.main` is not used: it writes into the output folder before a program can refuse it, puts
--config-dir behind the packaged configs, and answers bad input with tracebacks.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra import version
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins

from warpsweep.compose.errors import explained
from warpsweep.compose.internals import ConfigFolder, ConfigSearchPathImpl, Hydra
from warpsweep.compose.overrides import key_of
from warpsweep.compose.precedence import Loader
from warpsweep.config import GROUPS
from warpsweep.config.bundled import bundled_folder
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
    search_path.append("main", f"{ConfigFolder.scheme()}://{bundled_folder() / 'conf'}")
    search_path.append("schema", "structured://")
    try:
        with explained():
            hydra = Hydra(PRIMARY_CONFIG, Loader(search_path))
            GlobalHydra.instance().initialize(hydra)
            yield hydra
    finally:
        GlobalHydra.instance().clear()


def answer_flags(hydra: Hydra, name: str, parser: ArgumentParser, args: Namespace) -> bool:
    """Act on those of Hydra's flags that print and train nothing. Returns whether there was one."""
    if args.experimental_rerun:
        raise InputError("--experimental-rerun is not supported. Use warpsweep rerun TRIAL")
    if args.help:
        hydra.app_help(name, parser, args)
    elif args.hydra_help:
        hydra.hydra_help(name, parser, args)
    elif args.cfg:
        assert isinstance(hydra.config_loader, Loader)
        open_groups = set(GROUPS) - set(map(key_of, args.overrides))
        wins = hydra.config_loader.experiment_choices(name, args.overrides, open_groups)
        hydra.show_cfg(name, [*args.overrides, *wins], args.cfg, args.package, args.resolve)
    elif args.info:
        hydra.show_info(args.info, name, args.overrides)
    elif args.shell_completion:
        hydra.shell_completion(name, args.overrides)
    elif args.resolve or args.package:
        raise InputError("--resolve and --package go with --cfg job")
    else:
        return False
    return True
