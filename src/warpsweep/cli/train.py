"""warpsweep train"""

from pathlib import Path

from hydra._internal.utils import get_args_parser

from warpsweep.cli.arguments import parse_with_overrides
from warpsweep.compose.composer import PRIMARY_CONFIG, open_hydra
from warpsweep.compose.overrides import key_of
from warpsweep.compose.precedence import GROUPS, Loader
from warpsweep.errors import InputError


def run(argv: list[str]) -> int:
    parser = get_args_parser()
    parser.prog = "warpsweep train"
    args = parse_with_overrides(parser, argv)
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
            from warpsweep.cli.results import conclude
            from warpsweep.sweep import commands

            return conclude(commands.train(hydra, name, args.overrides, multirun=args.multirun))
    return 0
