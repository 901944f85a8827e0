"""warpsweep rerun"""

import argparse
from pathlib import Path

from warpsweep.cli.arguments import parse_with_overrides
from warpsweep.compose.composer import open_hydra


def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="warpsweep rerun",
        description="Train a trial again from its start, into a new folder.",
    )
    parser.add_argument("trial", type=Path, metavar="TRIAL", help="a trial's folder")
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="such as train.epochs=50")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the new trial's folder")
    parser.add_argument("--config-dir", "-cd", type=Path, metavar="DIR", help="your own configs")
    parser.add_argument(
        "--code",
        choices=("saved", "current"),
        default="saved",
        help="run your own code as the trial saved it (default), or as it is here and now",
    )
    args = parse_with_overrides(parser, argv)

    from warpsweep.store import TrialFolder
    from warpsweep.sweep import commands

    with open_hydra([args.config_dir] if args.config_dir else []) as hydra:
        folder = commands.rerun(hydra, args.trial, args.overrides, args.out, args.code)

    from warpsweep.cli.results import conclude, print_comparison

    status = conclude(folder)
    print_comparison(TrialFolder(args.trial), TrialFolder(folder))
    return status
