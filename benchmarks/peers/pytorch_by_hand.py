"""The peer to beat: the two old nets in PyTorch, tuned by hand.

Channels-last layers, data in memory and whitened once, the blur as two matrix products, one
`grid_sample` a batch, a fused optimizer, and one single-threaded process a core. A lone trial gets
every core, and a GPU gets trial after trial. It validates every epoch and tests once, as warpsweep
does, but it logs and saves nothing.
"""

import argparse
import itertools
import json
import math
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from job import Job
from loky import cpu_count
from torch import nn
from torch.nn import functional

from warpsweep.config import PreprocessConfig
from warpsweep.data import fit_preprocessor

ACTIVATIONS = {"tanh": nn.Tanh, "relu": partial(nn.ReLU, inplace=True)}
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # Leaves the process fit to fork.
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

splits: list[tuple[torch.Tensor, torch.Tensor]] = []  # Forked workers inherit them.


def load_splits(job: Job) -> None:
    data = job.dataset()
    if job.experiment == "cifar2015":
        zca = PreprocessConfig(name="zca", contrast=True, standardize=False, zca_epsilon=1.0)
        whiten = fit_preprocessor(zca, data.train.images).apply
    for images, labels in (data.train, data.val, data.test):
        if job.experiment == "cifar2015":
            inputs = torch.tensor(whiten(images))
        else:
            inputs = functional.pad(torch.tensor(images), (0, 0, 0, 1, 0, 1)) / 255
        splits.append((inputs.to(DEVICE), torch.tensor(labels, device=DEVICE).long()))


def make_net(experiment: str, activation: str, dropout: float) -> nn.Module:
    act, drop, pool = ACTIVATIONS[activation], partial(nn.Dropout, dropout), nn.MaxPool2d(2)
    if experiment == "cifar2015":  # Pooling first gives the same result for less work.
        layers = [nn.Conv2d(3, 32, 5), act(), drop(), nn.Conv2d(32, 32, 5), pool, act(), drop()]
        layers += [nn.Conv2d(32, 64, 3), pool, act(), drop(), FlattenChannelsLast()]
        layers += [nn.Linear(1600, 512), nn.Tanh(), nn.Linear(512, 10)]
    else:
        layers = [nn.Conv2d(1, 5, 5, stride=2), act(), nn.Conv2d(5, 50, 5, stride=2), act()]
        layers += [FlattenChannelsLast(), nn.Linear(1250, 100), act(), drop(), nn.Linear(100, 10)]
    net = nn.Sequential(*layers)
    for parameter in net.parameters():
        nn.init.normal_(parameter, std=0.05) if parameter.ndim > 1 else nn.init.zeros_(parameter)
    return net.to(DEVICE, memory_format=torch.channels_last)


class FlattenChannelsLast(nn.Module):
    """Flattens in memory order, which saves the copy that `nn.Flatten` would make."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class Elastic:
    def __init__(self, side: int, alpha: float = 34.0, sigma: float = 4.0) -> None:
        distance = torch.arange(side, device=DEVICE)[:, None] - torch.arange(side, device=DEVICE)
        self.blur = torch.exp(-0.5 * (distance / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))
        self.scaled_blur = self.blur * alpha * 2 / (side - 1)  # The grid runs from -1 to 1.
        axis = torch.linspace(-1, 1, side, device=DEVICE)
        self.identity = torch.stack(torch.meshgrid(axis, axis, indexing="xy"))

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        noise = torch.empty(len(images), *self.identity.shape, device=DEVICE).uniform_(-1, 1)
        grid = (self.blur @ (noise @ self.scaled_blur)).add_(self.identity)
        return functional.grid_sample(images, grid.permute(0, 2, 3, 1), align_corners=True)


@torch.inference_mode()
def evaluate(net: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> tuple[float, float]:
    net.eval()
    size = 128 if DEVICE == "cpu" else 2000
    logits = torch.cat([net(batch.permute(0, 3, 1, 2)) for batch in images.split(size)])
    net.train()
    loss = functional.cross_entropy(logits, labels).item()
    return loss, (logits.argmax(1) == labels).float().mean().item()


def train(job: Job, trials: list[dict]) -> list[float]:
    """Train trials of one seed on the same batches, and return their validation accuracies."""
    torch.manual_seed(trials[0]["seed"])
    (images, labels), val, test = splits
    is_cifar = job.experiment == "cifar2015"
    distort = nn.Identity() if is_cifar else Elastic(29)
    momentum = {"momentum": 0.9, "nesterov": True} if is_cifar else {}
    nets = [make_net(job.experiment, t["model.activation"], t["model.dropout"]) for t in trials]
    optimizers = [
        torch.optim.SGD(net.parameters(), trial["optimizer.lr"], fused=True, **momentum)
        for net, trial in zip(nets, trials, strict=True)
    ]
    for _ in range(job.epochs):
        for chosen in torch.randperm(len(labels), device=DEVICE).split(job.batch_size):
            batch = distort(images.index_select(0, chosen).permute(0, 3, 1, 2))
            batch, targets = batch.contiguous(memory_format=torch.channels_last), labels[chosen]
            for net, optimizer in zip(nets, optimizers, strict=True):
                optimizer.zero_grad()
                functional.cross_entropy(net(batch), targets).backward()
                optimizer.step()
        accuracies = [evaluate(net, *val)[1] for net in nets]
    for net in nets:
        evaluate(net, *test)
    return accuracies


def one_by_one(
    train_one: Callable[[Job, dict], float], job: Job, trials: list[dict]
) -> list[float]:
    return [train_one(job, trial) for trial in trials]


def on_threads(threads: int, train: Callable[..., list[float]], *arguments: object) -> list[float]:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    return train(*arguments)


def main(load_splits: Callable[[Job], None], train: Callable[..., list[float]]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Job.from_json)
    parser.add_argument("--share-batches", action="store_true")
    args = parser.parse_args()

    trials = sorted(args.job.trials(), key=lambda trial: trial["seed"])
    workers = min(cpu_count(), len(trials)) if DEVICE == "cpu" else 1
    size = math.ceil(len(trials) / workers) if args.share_batches else 1
    groups = []
    for _, same_seed in itertools.groupby(trials, key=lambda trial: trial["seed"]):
        members = list(same_seed)
        groups += [members[start : start + size] for start in range(0, len(members), size)]
    torch.set_num_threads(1)  # A thread pool does not survive a fork.
    load_splits(args.job)
    work = partial(on_threads, cpu_count() // workers, train, args.job)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        results = pool.map(work, groups) if workers > 1 else map(work, groups)
        print(json.dumps([accuracy for group in results for accuracy in group]))


if __name__ == "__main__":
    main(load_splits, train)
