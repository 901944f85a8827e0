"""Each command's arguments. Each returns its exit status."""

import argparse
from pathlib import Path

from hydra._internal.utils import get_args_parser

from warpsweep.errors import InputError
from warpsweep.sweep.composer import PRIMARY_CONFIG, open_hydra
from warpsweep.sweep.overrides import key_of, quote_paths
from warpsweep.sweep.precedence import GROUPS, Loader


def train(argv: list[str]) -> int:
    parser = get_args_parser()
    parser.prog = "warpsweep train"
    args = _parse(parser, argv)
    if args.experimental_rerun:
        raise InputError("--experimental-rerun is not supported. Use warpsweep rerun TRIAL")
    name = args.config_name or PRIMARY_CONFIG
    with open_hydra([Path(d) for d in (args.config_path, args.config_dir) if d]) as hydra:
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
            from warpsweep.sweep import commands

            return _report(commands.train(hydra, name, args.overrides, multirun=args.multirun))
    return 0


def rerun(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="warpsweep rerun",
        description="Train a trial again from its start, into a new folder.",
    )
    parser.add_argument("trial", type=Path, metavar="TRIAL", help="a trial's folder")
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="such as train.epochs=50")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the new trial's folder")
    parser.add_argument("--config-dir", "-cd", type=Path, metavar="DIR", help="your own configs")
    args = _parse(parser, argv)

    from warpsweep.store import TrialFolder
    from warpsweep.sweep import commands

    original = TrialFolder(args.trial)
    with open_hydra([args.config_dir] if args.config_dir else []) as hydra:
        folder = commands.rerun(hydra, original, args.overrides, args.out)
    status = _report(folder)

    from warpsweep.cli.results import print_comparison

    print_comparison(original, TrialFolder(folder))
    return status


def _parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Flags may stand between overrides."""
    args, more_overrides = parser.parse_known_args(argv)
    if flags := [word for word in more_overrides if word.startswith("-")]:
        parser.error(f"unknown flag {flags[0]}. Settings are written KEY=VALUE")
    args.overrides = quote_paths([*args.overrides, *more_overrides])
    return args


def _report(folder: Path) -> int:
    from warpsweep.cli.results import print_results

    return 1 if print_results(folder)["failed"] else 0
