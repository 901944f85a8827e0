"""warpsweep report"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from warpsweep.analysis.ranking import Ranking


def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="warpsweep report",
        description="Rank configs on validation scores over their seeds, say which differences "
        "are real, and write report.html and report.csv. The sweep may still be running.",
    )
    parser.add_argument(
        "sweeps", nargs="+", type=Path, metavar="SWEEP", help="a sweep's or a trial's folder"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument(
        "--figures",
        action="append",
        choices=("svg", "png"),
        default=[],
        help="also save each plot as a file, in report-figures/",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="write here, not in the first SWEEP"
    )
    add_ranking_flags(parser)
    args = parser.parse_intermixed_args(argv)

    from warpsweep.cli.presenting import present

    roots = list(dict.fromkeys(args.sweeps))
    present(
        read_ranking(roots, args),
        roots,
        data=args.data,
        objective=args.objective,
        out=args.out,
        figures=args.figures,
        json_only=args.json,
    )
    return 0


def add_ranking_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", metavar="ID", help="which data to rank on, if the trials saw more than one"
    )
    parser.add_argument(
        "--objective",
        metavar="NAME",
        help="rank by accuracy, balanced_accuracy, macro_f1, loss or a metric of your own, "
        "in place of the sweep's objective",
    )


def read_ranking(roots: list[Path], flags: argparse.Namespace) -> "Ranking":
    from warpsweep.analysis.ranking import rank
    from warpsweep.analysis.trials import of_one_data_set, read_trials
    from warpsweep.compose.defaults import bundled_defaults

    return rank(
        of_one_data_set(read_trials(roots), flags.data), bundled_defaults(), flags.objective
    )
