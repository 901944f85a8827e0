"""Run one study of docs/reproduction.md, or go on with it, and print its table.

    python benchmarks/reproduce.py STUDY [OVERRIDE...]

The trials, the report and its figures are left in multirun/STUDY.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev

from measuring import print_table

from warpsweep.analysis.ranking import ConfigResults, rank
from warpsweep.analysis.settings import key_label
from warpsweep.analysis.trials import read_trials, settings_of
from warpsweep.compose.defaults import bundled_defaults
from warpsweep.store import Trial

# Studies that are more than `sweep=STUDY`.
_ON_MNIST = "data=mnist", "model.activation=relu", "train.epochs=30"
OVERRIDES = {
    "cifar2015": ["experiment=cifar2015", "seed=0,1"],
    "distortion": ["sweep=distortion", *_ON_MNIST, "train.examples=10000"],
    "training_size": ["sweep=training_size", *_ON_MNIST],
}
RANKED_APART = {"claim_relu_rate": "model.activation", "training_size": "train.examples"}
PUBLISHED_ERRORS = {
    ("simard_mlp", "cross_entropy", "none"): "1.6",
    ("simard_mlp", "cross_entropy", "affine"): "1.1",
    ("simard_mlp", "squared_error", "elastic"): "0.9",
    ("simard_mlp", "cross_entropy", "elastic"): "0.7",
    ("simard_cnn", "cross_entropy", "affine"): "0.6",
    ("simard_cnn", "cross_entropy", "elastic"): "0.4",
}


def spread(shares: list[float]) -> str:
    percents = [100 * share for share in shares]
    return f"{fmean(percents):.2f} ± {stdev(percents):.2f}" if percents[1:] else ""


def print_simard_table(trials: list[Trial]) -> None:
    rows = []
    for config in reversed(rank(trials, bundled_defaults()).configs):
        row = tuple(config.settings[key] for key in ("model.name", "train.loss", "augment.name"))
        val = [1 - accuracy for accuracy in config.scores.values()]
        test = [1 - trial.result.test_accuracy for trial in config.finished]
        seeds = ", ".join(f"{100 * error:.2f}" for error in test)
        errors = spread(val), spread(test), seeds, PUBLISHED_ERRORS.get(row, "")
        rows.append([*row, config.settings["optimizer.kind"], *errors])
    heads = "Validation error, %", "Test error, %", "Each seed", "Published"
    print_table(["Net", "Loss", "Distortion", "Optimizer", *heads], rows)


def print_each_seed(trials: list[Trial]) -> None:
    rows = []
    for trial in trials:
        train = trial.folder.read_metrics()[-1]["train_accuracy"]
        scores = train, trial.result.val_accuracy, trial.result.test_accuracy
        rows.append([trial.config.seed, *(f"{score or 0:.4f}" for score in scores)])
    print_table(["Seed", "Training accuracy", "Validation accuracy", "Test accuracy"], rows)


def cell(config: ConfigResults) -> str:
    if diverged := config.statuses["diverged"]:
        return f"{diverged} of {len(config.trials)} diverged"
    return f"{spread(list(config.scores.values()))}, {config.verdict}"


def print_grid(trials: list[Trial], apart: str | None) -> None:
    """Validation accuracy and verdicts over one or two keys. Values of `apart` do not compete."""
    ranking = rank(trials, bundled_defaults())
    *down, across = sorted(ranking.keys, key=lambda key: key != apart)
    rows: dict[tuple[str, ...], list[Trial]] = {}
    for trial in trials:
        settings = settings_of(trial)
        rows.setdefault(tuple(ranking.label(k, settings[k]) for k in down), []).append(trial)
    table, columns = [], list(dict.fromkeys(settings_of(trial)[across] for trial in trials))
    for labels, own in rows.items():
        configs = rank(own, ranking.defaults).configs if apart else ranking.configs
        cells = {c.settings[across]: cell(c) for c in configs if c.trials[0] in own}
        table.append([*labels, *(cells.get(value, "") for value in columns)])
    heads = [f"`{key_label(across)}={ranking.label(across, value)}`" for value in columns]
    print_table([*(f"`{key_label(key)}`" for key in down), *heads], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", help="a preset's name, or cifar2015")
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE")
    args = parser.parse_args()
    folder = Path("multirun", args.study)
    overrides = [*OVERRIDES.get(args.study, [f"sweep={args.study}"]), f"hydra.sweep.dir={folder}"]
    for words in ["train", "-m", *overrides, *args.overrides], ["report", folder, "--figures=png"]:
        command = [sys.executable, "-m", "warpsweep", *words]
        if status := subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
            sys.exit(status)
    trials = read_trials([folder])
    match args.study:
        case "simard_table":
            print_simard_table(trials)
        case "cifar2015":
            print_each_seed(trials)
        case _:
            print_grid(trials, RANKED_APART.get(args.study))


if __name__ == "__main__":
    main()
