"""warpsweep dashboard"""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from warpsweep.cli.report import add_ranking_flags, read_ranking
from warpsweep.errors import InputError
from warpsweep.text import shell_words, short_path, visible

if TYPE_CHECKING:
    from warpsweep.analysis.ranking import Ranking
    from warpsweep.tracking.dashboard import Outcome
    from warpsweep.tracking.summary import Sample

log = logging.getLogger(__name__)

_SAMPLES = 16
_NO_WARP = {"name", "cutout", "mixup", "image", "batch"}


def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="warpsweep dashboard",
        description="Save a W&B workspace for a sweep, and log its ranking and the winner's "
        "confusion matrix in one summary run. With no credentials, the run is kept offline.",
    )
    parser.add_argument("sweep", type=Path, metavar="SWEEP", help="a sweep's folder")
    parser.add_argument(
        "--images",
        action=argparse.BooleanOptionalAction,
        help="log distorted samples and mistakes; by default, only of the named public data sets",
    )
    parser.add_argument(
        "--checkpoint", action="store_true", help="log the winner's checkpoint, and its code"
    )
    add_ranking_flags(parser)
    args = parser.parse_args(argv)

    from warpsweep.tracking.dashboard import Dashboard
    from warpsweep.tracking.summary import code_files, is_public, winning_checkpoint

    ranking = read_ranking([args.sweep], args)
    config = ranking.configs[0].example.config
    # A sweep is often logged offline only because it runs where there is no network.
    dashboard = Dashboard(
        ranking, args.sweep, config.wandb.with_values({"mode": "auto"}), args.data
    )
    checkpoint = winning_checkpoint(ranking) if args.checkpoint else None
    if checkpoint and (files := code_files(checkpoint)):
        print("\n  ".join(["The checkpoint is uploaded with your code:", *map(visible, files)]))
    with_images = is_public(config.data) if args.images is None else args.images
    if args.images is None and not with_images:
        log.info("These images may be your own, so none is logged. --images logs them.")
    _print_outcome(dashboard.publish(_samples(ranking) if with_images else None, checkpoint), argv)
    return 0


def _samples(ranking: "Ranking") -> list["Sample"]:
    """Training images beside their warps, by the best config that warps. No user's code runs."""
    trials = (config.example for config in ranking.configs if config.eligible)
    warps = (
        t for t in trials if t.config.augment.model_dump(exclude=_NO_WARP, exclude_defaults=True)
    )
    if (trial := next(warps, None)) is None or trial.result is None:
        return []

    import numpy as np

    from warpsweep.data import load_dataset
    from warpsweep.report.samples import distorted_samples

    try:
        if trial.config.data.target:
            raise InputError("reading the data would run its code")
        dataset = load_dataset(trial.config.data)
        if dataset.fingerprint != trial.result.data_fingerprint:
            raise InputError("the data has changed since the sweep")
    except InputError as error:
        log.warning(f"no distorted samples are logged: {error}")
        return []
    chosen = np.unique(np.linspace(0, dataset.train.size - 1, _SAMPLES, dtype=int))
    images, labels = dataset.train.images[chosen], dataset.train.labels[chosen]
    return [
        (
            np.hstack(pair),
            visible(f"{dataset.classes[label]}: as is, and {trial.config.augment.name}"),
        )
        for *pair, label in zip(
            images, distorted_samples(trial.config, images), labels, strict=True
        )
    ]


def _print_outcome(outcome: "Outcome", argv: list[str]) -> None:
    from warpsweep.tracking.summary import has_unsynced_runs

    quoted = {folder: shell_words([short_path(folder)]) for folder in outcome.runs_folders}
    unsynced = [f"{text}/offline-run-*" for f, text in quoted.items() if has_unsynced_runs(f)]
    sync = " ".join(["wandb sync", *unsynced])
    if outcome.workspace_url:
        print(f"Workspace: {outcome.workspace_url}\nSummary run: {outcome.summary_url}")
        if unsynced:
            print(f"It will show the offline runs once they are uploaded:\n  {sync}")
        return
    views = "".join(f"  wandb leet {text}\n" for text in quoted.values())
    again = shell_words(["warpsweep", "dashboard", *argv])
    print(
        "W&B is offline or has no credentials, so no workspace was saved.\n"
        "The summary run is with the other offline runs.\n\n"
        f"View them in the terminal:\n{views}\n"
        f"Or log in, upload them, and save the workspace:\n  wandb login\n  {sync}\n  {again}"
    )
