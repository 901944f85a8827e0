"""warpsweep train"""

from pathlib import Path

from warpsweep.cli.arguments import parse_with_overrides
from warpsweep.compose.composer import PRIMARY_CONFIG, answer_flags, open_hydra
from warpsweep.compose.internals import get_args_parser


def run(argv: list[str]) -> int:
    parser = get_args_parser()
    parser.prog = "warpsweep train"
    args = parse_with_overrides(parser, argv)
    name = args.config_name or PRIMARY_CONFIG
    with open_hydra([Path(d) for d in (args.config_path, args.config_dir) if d]) as hydra:
        if answer_flags(hydra, name, parser, args):
            return 0
        from warpsweep.cli.results import conclude
        from warpsweep.sweep import commands

        return conclude(commands.train(hydra, name, args.overrides, multirun=args.multirun))
