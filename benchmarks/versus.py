"""Time warpsweep beside its peers. Contestants take turns on the same work.

    pip install '.[bench]' && python benchmarks/versus.py [--mnist FOLDER] [--only WORK...]

A training contestant is timed as a whole process. Where there is a GPU, all of them use it.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean, geometric_mean, median
from typing import NamedTuple

import numpy as np
from loky import cpu_count
from measuring import Run, describe_machine, print_table, run_python, summarise, watching_lines
from peers.architectures import HELD_OUT, TUNED_ON
from peers.job import Job

from warpsweep.processes import ALLOCATOR_SETTINGS
from warpsweep.store import find_trials

PEERS = Path(__file__).with_name("peers")
BY_HAND = "PyTorch by hand"
PRECISIONS = "float32", "bfloat16"
# A user's own nets: the architecture, the images' side, and the batch size.
STOCK = {
    "stock": [(net, 32, 64) for net in HELD_OUT],
    "stock_tuned": [(net, 32, 64) for net in TUNED_ON],
    "stock_shapes": [
        (net, *shape)
        for net in ("residual", "separable")
        for shape in ((28, 256), (32, 16), (64, 32), (128, 16))
    ],
}


class Score(NamedTuple):
    rate: float  # Images a second.
    accuracy: float | None = None
    memory: int | None = None


Trainer = Callable[[Job], tuple[Run, list[float]]]
Work = dict[str, Callable[[], Score]]


def warpsweep(job: Job) -> tuple[Run, list[float]]:
    """As a first-time user would: with W&B offline, checkpoints, and nothing compiled yet."""
    words = [f"{key}={','.join(map(str, values))}" for key, values in job.grid.items()]
    words += stock_recipe(job) if job.architecture else [f"experiment={job.experiment}"]
    words += [f"train.epochs={job.epochs}", f"train.batch_size={job.batch_size}"]
    words += ["train.min_epoch_images=1", "wandb.mode=offline"]  # The peers make one pass an epoch.
    words += [] if job.is_mnist else ["data=npz"]
    words += [f"data.path={job.path}"] if job.path else []
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(job.out or scratch, "out")
        words += ["-m", f"hydra.sweep.dir={out}"] if job.trials()[1:] else [f"hydra.run.dir={out}"]
        cache = {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/compiled"}
        run = run_python(["-m", "warpsweep", "train", *words], cache)
        return run, [trial.read_result().val_accuracy for trial in find_trials(out)]


def stock_recipe(job: Job) -> list[str]:
    linen = "model._target_=stock_flax.Net", f"model.architecture={job.architecture}"
    return [
        *("model=custom", f"model._folder_={PEERS}"),
        *(["model._target_=stock_nnx.Net"] if job.architecture == "nnx" else linen),
        *("preprocess=scale", "augment=none", "optimizer=sgd", "optimizer.momentum=0.9"),
        *(f"train.precision={job.precision}", f"data.size={job.side}"),
    ]


def peer(script: str, *flags: str) -> Trainer:
    def train(job: Job) -> tuple[Run, list[float]]:
        run = run_python([PEERS / script, job.to_json(), *flags], ALLOCATOR_SETTINGS)
        return run, json.loads(run.output)

    return train


def whole_process(train: Trainer, job: Job) -> Score:
    images = len(job.trials()) * job.epochs * job.dataset().train.size
    run, accuracies = train(job)
    return Score(images / run.seconds, fmean(accuracies), run.memory)


def steady_state(train: Trainer, job: Job) -> Score:
    """Less a run of one epoch, which has the same start-up."""
    images = len(job.trials()) * (job.epochs - 1) * job.dataset().train.size
    (short, _), (long, _) = train(replace(job, epochs=1)), train(job)
    return Score(images / (long.seconds - short.seconds), memory=long.memory)


def usual_epoch(train: Trainer, job: Job) -> Score:
    """By each trial's median epoch after its first, of those that ran beside the other trials'."""
    with tempfile.TemporaryDirectory() as out, watching_lines(Path(out), "metrics.jsonl") as ends:
        run, _ = train(replace(job, out=out))
    if [len(own) for own in ends.values()] != [job.epochs] * len(job.trials()):
        sys.exit(f"not every trial of {job} trained to its end")
    start, stop = max(own[0] for own in ends.values()), min(own[-1] for own in ends.values())
    shared = [
        [b - a for a, b in pairwise(own) if start < (a + b) / 2 < stop] for own in ends.values()
    ]
    if not all(shared):
        sys.exit(f"the trials of {job} did not train at the same time")
    rates = (job.dataset().train.size / median(seconds) for seconds in shared)
    return Score(sum(rates), memory=run.memory)


def distortion(library: str, side: int, channels: int) -> Score:
    one_core = {"PJRT_NPROC": "1", "OMP_NUM_THREADS": "1", **ALLOCATOR_SETTINGS}
    run = run_python([PEERS / "distortion.py", library, side, channels], one_core)
    return Score(float(run.output))


def grid(rates: list[float], dropouts: list[float], activations: list[str], seeds: int) -> dict:
    keys = "optimizer.lr", "model.dropout", "model.activation", "seed"
    return dict(zip(keys, (rates, dropouts, activations, list(range(seeds))), strict=True))


def all_work(mnist: str | None, noise: Path) -> dict[str, Work]:
    """For the built-in nets."""
    two = {"warpsweep": warpsweep, BY_HAND: peer("pytorch_by_hand.py")}
    sharing = {f"{BY_HAND}, sharing batches": peer("pytorch_by_hand.py", "--share-batches")}
    usual = {"Keras 3": peer("keras_3.py"), "Flax, dm_pix and Hydra": peer("flax_hydra.py")}
    libraries = {"warpsweep": "warpsweep", BY_HAND: "pytorch"}
    libraries |= {name: name.lower() for name in ("kornia", "SciPy", "dm_pix")}
    both = [0.0, 0.25], ["tanh", "relu"]

    def simard(trainers: dict[str, Trainer], epochs: int, *axes: object) -> Work:
        job = Job("simard2003", grid(*axes), epochs, 128, mnist)
        return {name: partial(whole_process, train, job) for name, train in trainers.items()}

    def modern(epochs: int, rates: list[float], seeds: int) -> Work:
        job = Job("cifar_fast", grid(rates, [0.0], ["gelu"], seeds), epochs, 128, str(noise))
        trainers = {"warpsweep": warpsweep, BY_HAND: peer("pytorch_modern.py")}
        return {name: partial(steady_state, train, job) for name, train in trainers.items()}

    cifar = Job("cifar2015", grid([0.003, 0.0065], [0.25, 0.5], ["relu"], 2), 6, 50, str(noise))
    return {
        "sweep": simard(two | sharing, 4, [0.05, 0.1, 0.2], *both, 2),
        "seeds": simard(two, 4, [0.1], [0.25], ["tanh"], 24),
        "trial": simard(two, 20, [0.1], [0.0], ["tanh"], 1),
        "elastic29": {name: partial(distortion, one, 29, 1) for name, one in libraries.items()},
        "elastic64": {name: partial(distortion, one, 64, 3) for name, one in libraries.items()},
        "cifar": {name: partial(steady_state, train, cifar) for name, train in two.items()},
        "modern": modern(8, [0.04, 0.08], seeds=2),
        "modern_trial": modern(16, [0.08], seeds=1),
        "small": simard(two, 1, [0.1, 0.2], [0.25], ["tanh"], 1),
        "small_usual": simard({"warpsweep": warpsweep} | usual, 1, [0.1, 0.2], [0.25], ["tanh"], 1),
        "sweep64": simard(two, 4, [0.025, 0.05, 0.1, 0.2], *both, 4),
    }


def write_noise(folder: Path, images: int = 2000, side: int = 32) -> Path:
    """In CIFAR-10's proportions. Speed needs no real pixels."""
    rng, arrays, path = np.random.default_rng(0), {}, folder / f"{images}x{side}.npz"
    for split, count in {"train": images, "val": images // 4, "test": images // 4}.items():
        arrays[f"x_{split}"] = rng.integers(0, 256, (count, side, side, 3), np.uint8)
        arrays[f"y_{split}"] = np.arange(count) % 10
    np.savez(path, **arrays)
    return path


def take_turns(name: str, work: Work, rounds: int) -> dict[str, list[Score]]:
    scores: dict[str, list[Score]] = {contestant: [] for contestant in work}
    for _ in range(rounds):
        for contestant, own in scores.items():
            own.append(work[contestant]())
            print(f"{name}, {contestant}: {own[-1].rate:,.0f}", file=sys.stderr, flush=True)
    return scores


def race(name: str, work: Work, rounds: int) -> list[list[str]]:
    scores = take_turns(name, work, rounds)
    rows = []
    for contestant, own in scores.items():
        leads = [a.rate / b.rate for a, b in zip(scores["warpsweep"], own, strict=True)]
        _, accuracy, memory = own[-1]
        rows.append(
            [
                "" if rows else f"`{name}`",
                contestant,
                summarise([score.rate for score in own], "{:,.0f}"),
                summarise(leads, "{:.2f}x") if rows else "",
                f"{accuracy:.2%}" if accuracy else "",
                f"{max(score.memory for score in own) / 1e6:,.0f}" if memory else "",
            ]
        )
    return rows


def race_stock(name: str, scratch: Path, rounds: int, compiles: bool) -> Iterator[list[str]]:
    """A row a net. Each lead is over PyTorch's fastest way; in bfloat16, of either precision."""
    leads = []
    for net, side, batch in STOCK[name]:
        images = 8192 if net == "lenet" else min(1024, 2**21 // side**2)
        axes = {"optimizer.lr": [0.001], "seed": list(range(cpu_count()))}
        job = Job("stock", axes, 8, batch, str(write_noise(scratch, images, side)), net, side)
        trainers = {("warpsweep", False): warpsweep} | {
            ("PyTorch", compiled): peer("stock_pytorch.py") for compiled in {False, compiles}
        }
        work = {
            f"{who} {precision}{' compiled' * compiled}": partial(
                usual_epoch, train, replace(job, precision=precision, compiled=compiled)
            )
            for precision in PRECISIONS
            for (who, compiled), train in trainers.items()
        }
        scores = take_turns(net, work, rounds)
        rates = {who: median(score.rate for score in own) for who, own in scores.items()}
        row = [f"`{net}`, {side} px, batch {batch}"]
        for precision, rivals in zip(PRECISIONS, ("PyTorch float32", "PyTorch"), strict=True):
            ours = f"warpsweep {precision}"
            best = max((who for who in rates if who.startswith(rivals)), key=rates.get)
            leads.append(rates[ours] / rates[best])
            memory = " / ".join(f"{scores[who][-1].memory / 1e6:,.0f}" for who in (ours, best))
            way = best.removeprefix("PyTorch ").replace(precision, "").strip()
            theirs = f"{rates[best]:,.0f}{f' ({way})' * bool(way)}"
            row += [f"{rates[ours]:,.0f}", theirs, f"{leads[-1]:.2f}x", memory]
        yield row
    means = (f"**{geometric_mean(leads[n::2]):.2f}x**" for n in range(2))
    yield ["Geometric mean", *(cell for mean in means for cell in ("", "", mean, ""))]


def main() -> None:
    names = [*STOCK, *all_work(None, Path())]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mnist", help="the four archives; downloaded if left out")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--eager", action="store_true", help="do not try torch.compile")
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names[:-1], help="sweep64 is meant for a GPU"
    )
    args = parser.parse_args()
    print(f"{describe_machine('torch')}; median (range) of {args.rounds} rounds\n")
    with tempfile.TemporaryDirectory() as scratch:
        for name in filter(STOCK.get, args.only):
            columns = (one for own in PRECISIONS for one in (own, "PyTorch", "Lead", "Peak MB"))
            rows = race_stock(name, Path(scratch), args.rounds, not args.eager)
            print_table([f"`{name}`", *columns], rows)
            print()
        work = all_work(args.mnist, write_noise(Path(scratch)))
        heads = "Work", "Contestant", "Images a second", "warpsweep's lead", "Validation", "Peak MB"
        chosen = filter(work.get, args.only)
        print_table(heads, (row for name in chosen for row in race(name, work[name], args.rounds)))


if __name__ == "__main__":
    main()
