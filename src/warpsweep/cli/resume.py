"""warpsweep resume"""

import argparse
from pathlib import Path

from warpsweep.cli.arguments import parse_with_overrides


def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="warpsweep resume",
        description="Keep the trials that have ended, retry the failed ones, and continue the rest "
        "from their checkpoints.",
    )
    parser.add_argument("folder", type=Path, metavar="SWEEP_OR_TRIAL")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="OVERRIDE",
        help="where to run, such as hydra.launcher.workers=4 or hydra/launcher=ray",
    )
    parser.add_argument(
        "--code",
        choices=("saved", "current"),
        default="saved",
        help="current restarts the failed trials on your code as it is now, in a new folder",
    )
    args = parse_with_overrides(parser, argv)

    from warpsweep.sweep.commands import resume

    folder = resume(args.folder, args.overrides, args.code)

    from warpsweep.cli.results import conclude

    return conclude(folder)
