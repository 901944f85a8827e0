"""Time a 24-trial Simard sweep on full MNIST: warpsweep beside hand-tuned PyTorch.

    pip install '.[bench]' && python benchmarks/simard_sweep.py [--mnist FOLDER]

Contestants take turns, and each is timed as a whole process, from start to exit.
"""

import argparse
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, median

from loky import cpu_count

from warpsweep.config import DataConfig
from warpsweep.data import load_dataset
from warpsweep.store import find_trials
from warpsweep.sweep.workers import ALLOCATOR_SETTINGS

GRID = {
    "optimizer.lr": [0.05, 0.1, 0.2],
    "model.dropout": [0.0, 0.25],
    "model.activation": ["tanh", "relu"],
    "seed": [0, 1],
}
BATCH_SIZE = 128
TRAINING_IMAGES = 50_000


def run_warpsweep(args: argparse.Namespace, scratch: Path) -> list[float]:
    """As a first-time user would: with W&B offline, checkpoints, and nothing compiled yet."""
    overrides = [f"{key}={','.join(map(str, values))}" for key, values in GRID.items()]
    overrides += [f"train.epochs={args.epochs}", f"train.batch_size={BATCH_SIZE}"]
    overrides += ["wandb.mode=offline", f"hydra.sweep.dir={scratch / 'sweep'}"]
    overrides += [f"data.path={args.mnist}"] if args.mnist else []
    command = ["-m", "warpsweep", "train", "-m", "experiment=simard2003", *overrides]
    run_python(command, {"JAX_COMPILATION_CACHE_DIR": str(scratch / "compiled")})
    return [trial.read_result().val_accuracy for trial in find_trials(scratch / "sweep")]


def run_pytorch(args: argparse.Namespace, scratch: Path, *, share: bool) -> list[float]:
    command = [str(Path(__file__).with_name("pytorch_by_hand.py")), f"--grid={json.dumps(GRID)}"]
    command += [f"--epochs={args.epochs}", f"--batch-size={BATCH_SIZE}", f"--workers={cpu_count()}"]
    command += [f"--mnist={args.mnist}"] if args.mnist else []
    command += ["--share-batches"] if share else []
    return json.loads(run_python(command, {"OMP_NUM_THREADS": "1", **ALLOCATOR_SETTINGS}))


def run_python(arguments: list[str], environment: dict[str, str]) -> str:
    done = subprocess.run(
        [sys.executable, *arguments],
        env={**os.environ, **environment, "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


CONTESTANTS: dict[str, Callable[[argparse.Namespace, Path], list[float]]] = {
    "warpsweep": run_warpsweep,
    "PyTorch by hand": partial(run_pytorch, share=False),
    "PyTorch by hand, sharing batches": partial(run_pytorch, share=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mnist", type=Path, help="the four archives; downloaded if left out")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    load_dataset(DataConfig(source="mnist", path=args.mnist))  # Any download is not timed.

    images = math.prod(map(len, GRID.values())) * args.epochs * TRAINING_IMAGES
    rates: dict[str, list[float]] = {name: [] for name in CONTESTANTS}
    accuracies = {}
    for number in range(1, args.rounds + 1):
        for name, run in CONTESTANTS.items():
            with tempfile.TemporaryDirectory() as scratch:
                start = time.perf_counter()
                accuracies[name] = fmean(run(args, Path(scratch)))
                seconds = time.perf_counter() - start
            rates[name].append(images / seconds)
            print(f"round {number}, {name}: {seconds:.1f} s", file=sys.stderr)

    print(
        f"{cpu_count()} cores, Python {platform.python_version()}, jax {version('jax')}, "
        f"torch {version('torch')}; {args.epochs} epochs, median (range) of {args.rounds} rounds\n"
    )
    print("| | Training images a second | warpsweep's lead | Mean validation accuracy |")
    print("|---|---|---|---|")
    for name, own in rates.items():
        leads = [ours / theirs for ours, theirs in zip(rates["warpsweep"], own, strict=True)]
        lead = "" if name == "warpsweep" else summarise(leads, "{:.2f}x")
        print(f"| {name} | {summarise(own, '{:,.0f}')} | {lead} | {accuracies[name]:.2%} |")


def summarise(values: list[float], style: str) -> str:
    middle, low, high = (style.format(pick(values)) for pick in (median, min, max))
    return f"{middle} ({low} to {high})"


if __name__ == "__main__":
    main()
