"""Test accuracy against training time, for the old and the new recipes.

    python benchmarks/recipes.py [--mnist FOLDER] [--cifar FOLDER] [--only EXPERIMENT...]

The trials and the figure are left in multirun/recipes.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from measuring import print_table, run_python

from warpsweep.analysis.trials import read_trials
from warpsweep.report.figures.canvas import VERDICT_COLORS, as_logarithmic, house_style, save

ROOT = Path("multirun/recipes")


class Recipe(NamedTuple):
    data: str
    seeds: int = 3
    # The old recipes' epochs are many and alike, so their time is extrapolated from this many.
    timed_epochs: int | None = None


RECIPES = {
    "simard2003": Recipe("mnist", timed_epochs=10),
    "simard2003_adamw": Recipe("mnist", timed_epochs=10),
    "mnist_fast": Recipe("mnist"),
    "mnist_best": Recipe("mnist"),
    "cifar2015": Recipe("cifar", seeds=2, timed_epochs=2),
    "cifar_fast": Recipe("cifar"),
    "cifar_best": Recipe("cifar"),
}


class Row(NamedTuple):
    name: str
    seconds: float
    val: list[float]
    test: list[float]


def seconds_to_train(*overrides: str) -> float:
    """The whole process, with nothing compiled yet."""
    with tempfile.TemporaryDirectory() as scratch:
        words = ["train", f"hydra.run.dir={scratch}/out", "wandb.mode=offline", *overrides]
        cache = {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/compiled"}
        return run_python(["-m", "warpsweep", *words], cache).seconds


def measure(name: str, data: list[str]) -> Row:
    """The last seed trains alone and is timed. The others share the machine."""
    recipe, folder, overrides = RECIPES[name], ROOT / name, [f"experiment={name}", *data]
    shared = recipe.seeds if recipe.timed_epochs else recipe.seeds - 1
    sweep = "-m", f"seed=range({shared})", f"hydra.sweep.dir={folder}/shared"
    run_python(["-m", "warpsweep", "train", *sweep, "wandb.mode=offline", *overrides])
    if epochs := recipe.timed_epochs:
        one, many = (seconds_to_train(*overrides, f"train.epochs={n}") for n in (1, epochs))
        all_epochs = read_trials([folder])[0].config.train.epochs
        seconds = one + (many - one) * (all_epochs - 1) / (epochs - 1)
    else:
        seconds = seconds_to_train(*overrides, f"seed={shared}", f"hydra.run.dir={folder}/alone")
    return read_row(name, seconds, folder)


def read_row(name: str, seconds: float, folder: Path) -> Row:
    trials = sorted(read_trials([folder]), key=lambda trial: trial.config.seed)
    val = [100 * trial.result.val_accuracy for trial in trials]
    return Row(name, seconds, val, [100 * trial.result.test_accuracy for trial in trials])


def plot(axes: Axes, title: str, rows: list[Row]) -> None:
    for row in rows:
        colour = VERDICT_COLORS["worse" if RECIPES[row.name].timed_epochs else "best"]
        axes.scatter([row.seconds] * len(row.test), row.test, 14, colour, alpha=0.5, linewidths=0)
        mean = row.seconds, fmean(row.test)
        axes.scatter(*mean, 160, colour, marker="_")
        axes.annotate(row.name, mean, (9, 0), textcoords="offset points", va="center")
    times = [row.seconds for row in rows]
    axes.set(title=title, xscale="log", xlim=(min(times) / 2, max(times) * 4))
    axes.set(xlabel="Seconds for one trial", ylabel="Test accuracy, %")
    as_logarithmic(axes.xaxis, *axes.get_xlim())
    axes.grid(True)


def present(rows: list[Row], *, cifar_is_copy: bool) -> None:
    def cells(row: Row) -> list[str]:
        spreads = (f"{fmean(scores):.2f} ± {stdev(scores):.2f}" for scores in (row.val, row.test))
        each = ", ".join(f"{score:.2f}" for score in row.test)
        return [f"`{row.name}`", f"{row.seconds:,.0f}", *spreads, each]

    print_table(
        ["Experiment", "Seconds", "Validation, %", "Test, %", "Each seed"], map(cells, rows)
    )
    titles = {"mnist": "MNIST", "cifar": "CIFAR-10 (JPEG copy)" if cifar_is_copy else "CIFAR-10"}
    shown = dict.fromkeys(RECIPES[row.name].data for row in rows)
    with house_style():
        figure = Figure((4 * len(shown), 3), layout="constrained")
        for axes, key in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
            plot(axes, titles[key], [row for row in rows if RECIPES[row.name].data == key])
        save(figure, ROOT / "accuracy-and-time.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mnist", help="the four archives; downloaded if left out")
    parser.add_argument("--cifar", help="a copy as image folders; CIFAR-10 itself if left out")
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=list(RECIPES))
    args = parser.parse_args()
    data = {
        "mnist": [f"data.path={args.mnist}"] if args.mnist else [],
        "cifar": ["data=folder", f"data.path={args.cifar}"] if args.cifar else [],
    }
    for folder in filter(Path.exists, (ROOT / name for name in args.only)):
        parser.error(f"{folder} holds an earlier run, which would spoil the timing. Move it away")
    rows = [measure(name, data[RECIPES[name].data]) for name in args.only]
    present(rows, cifar_is_copy=bool(args.cifar))


if __name__ == "__main__":
    main()
