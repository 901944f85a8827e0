"""How long everyday commands take as whole processes, on small and large inputs.

python benchmarks/commands.py
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import describe_machine, print_table, summarise
from PIL import Image

from warpsweep.processes import environment

_folders = (f"run{number}" for number in itertools.count())


def seconds(command: str, *, status: int = 0, until: str | None = None) -> float:
    """To its end, or to the first content of a file that matches `until` in its output folder."""
    folder = next(_folders)
    words = [sys.executable, "-m", "warpsweep", *command.format(new=folder).split()]
    start = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None and not (
        until and any(p.stat().st_size for p in Path(folder).glob(until))
    ):
        time.sleep(0.01)
    taken = time.perf_counter() - start
    if process.wait() != status:
        sys.exit(f"warpsweep {command} ended with status {process.returncode}")
    return taken


def write_inputs() -> None:
    rng = np.random.default_rng(0)
    Path("digits").mkdir()
    for number, image in enumerate(rng.integers(0, 256, (20_000, 28, 28), np.uint8)):
        Image.fromarray(image).save(f"digits/{number}.png")
    for side in (16, 32, 48):
        images = rng.integers(0, 256, (12_000, side, side, 3), np.uint8)
        np.savez(f"{side}.npz", images=images, labels=np.arange(len(images)) % 10)


def rows(rounds: int) -> Iterator[tuple[str, str]]:
    def row(name: str, command: str, **options: object) -> tuple[str, str]:
        return name, summarise([seconds(command, **options) for _ in range(rounds)], "{:.2f}")

    train = "train hydra.run.dir={new}"
    seconds("train -m seed=range(12) optimizer.lr=1e-3,3e-3 train.epochs=1 hydra.sweep.dir=done")
    seconds(train)  # Fills the compilation cache.
    yield row("`--help`", "--help")
    yield row("`train --help`", "train --help")
    yield row("A config error", "train model.dropout=2", status=2)
    yield row("The default trial, to the end of its first epoch", train, until="metrics.jsonl")
    cold = []
    for number in range(rounds):
        with environment({"WARPSWEEP_CACHE": f"empty{number}"}):
            cold.append(seconds(train, until="metrics.jsonl"))
    yield "The same, from an empty cache", summarise(cold, "{:.2f}")
    yield row("The default trial", train)
    yield row("`resume`, of 24 trials that have ended", "resume done")
    yield row("`report`, of 24 trials", "report done")
    yield row("`preview`", "preview")
    yield row("`predict`, 1 file", "predict done/0 --images digits/0.png")
    yield row("`predict`, 20,000 files", "predict done/0 --images digits")
    ensemble = " ".join(f"done/{number}" for number in range(5))
    yield row("`predict`, 20,000 files by 5 trials", f"predict {ensemble} --images digits")
    for side in (16, 32, 48):
        zca = f"{train} data=npz data.path={side}.npz preprocess=zca train.epochs=1 augment=none"
        fitted = seconds(zca, until="checkpoint/preprocess.npz")
        yield f"`train`, until ZCA is fitted to 7,200 colour images of {side} px", f"{fitted:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"{describe_machine()}; median (range) of {args.rounds} rounds\n")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ |= {"WARPSWEEP_CACHE": f"{scratch}/cache", "WANDB_MODE": "offline"}
        write_inputs()
        print_table(["Command", "Seconds"], rows(args.rounds))


if __name__ == "__main__":
    main()
