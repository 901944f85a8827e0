"""Time `warpsweep report` on sweeps of made-up results, built from copies of one real trial.

warpsweep train hydra.run.dir=one && python benchmarks/report_speed.py one made-up
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from warpsweep.store import TrialFolder

Point = tuple[float, float, str, int]  # Rate, dropout, activation and seed.
ACTIVATIONS = ("relu", "gelu", "silu", "tanh", "sigmoid")
rng = np.random.default_rng(0)


def sweeps() -> dict[str, Iterator[Point]]:
    rates, dropouts = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0), (0.0, 0.1, 0.2, 0.3, 0.5)
    return {
        "grid-24": itertools.product(rates[1:3], dropouts[:2], ACTIVATIONS[2:4], range(3)),
        "grid-1000": itertools.product(rates, dropouts, ACTIVATIONS, range(5)),
        "search-1000": (
            (10 ** rng.uniform(-4, 0), rng.uniform(0, 0.5), str(rng.choice(ACTIVATIONS)), 0)
            for _ in range(1000)
        ),
    }


def make_up(source: TrialFolder, copy: TrialFolder, point: Point) -> None:
    lr, dropout, activation, seed = point
    shutil.copytree(source.path, copy.path, ignore=shutil.ignore_patterns("checkpoint"))
    config, result = source.read_config(), source.read_result()
    model = config.model.with_values({"dropout": dropout, "activation": activation})
    optimizer = config.optimizer.with_values({"lr": lr})
    copy.create(config.with_values({"model": model, "optimizer": optimizer, "seed": seed}), [], {})
    loss = (np.log10(lr) + 2.3) ** 2 + 2 * dropout + ACTIVATIONS.index(activation) ** 2 / 4
    outcome = {"val_accuracy": round(0.985 - loss / 100 + rng.normal(0, 0.002), 3)}
    if lr > 0.5:
        outcome = {"status": "diverged", "val_accuracy": None, "test_accuracy": None}
    copy.write_result(result.model_copy(update=outcome))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", type=Path, help="a finished trial of a built-in model")
    parser.add_argument("out", type=Path, help="a new folder for the sweeps and their reports")
    args = parser.parse_args()
    for name, points in sweeps().items():
        for number, point in enumerate(points):
            make_up(TrialFolder(args.trial), TrialFolder(args.out / name / str(number)), point)
        start, cpu_start = time.perf_counter(), sum(os.times()[2:4])
        command = [sys.executable, "-m", "warpsweep", "report", args.out / name]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - cpu_start
        print(f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
