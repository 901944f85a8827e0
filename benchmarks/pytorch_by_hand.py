"""The peer: the Simard sweep in PyTorch, tuned by hand for the CPU.

Channels-last layers, data in memory, the blur as two matrix products, one `grid_sample` a batch,
a fused optimizer, and one single-threaded process a core.
It validates every epoch and tests once, as warpsweep does, but it logs and saves nothing.
"""

import argparse
import itertools
import json
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from warpsweep.config import DataConfig
from warpsweep.data import load_dataset

SIDE, ALPHA, SIGMA = 29, 34.0, 4.0
ACTIVATIONS = {"tanh": nn.Tanh, "relu": partial(nn.ReLU, inplace=True)}


@cache
def load_splits(path: Path) -> list[tuple[torch.Tensor, torch.Tensor]]:
    data = load_dataset(DataConfig(source="mnist", path=path, val_fraction=1 / 6))
    return [
        (
            functional.pad(torch.tensor(images).view(-1, 1, 28, 28), (0, 1, 0, 1)) / 255,
            torch.tensor(labels).long(),
        )
        for images, labels in (data.train, data.val, data.test)
    ]


def make_net(activation: str, dropout: float) -> nn.Module:
    act = ACTIVATIONS[activation]
    net = nn.Sequential(
        *(nn.Conv2d(1, 5, 5, stride=2), act(), nn.Conv2d(5, 50, 5, stride=2), act()),
        FlattenChannelsLast(),
        *(nn.Linear(1250, 100), act(), nn.Dropout(dropout), nn.Linear(100, 10)),
    )
    for parameter in net.parameters():
        nn.init.normal_(parameter, std=0.05) if parameter.ndim > 1 else nn.init.zeros_(parameter)
    return net.to(memory_format=torch.channels_last)


class FlattenChannelsLast(nn.Module):
    """Flattens in memory order, which saves the copy that `nn.Flatten` would make."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


class Elastic:
    def __init__(self) -> None:
        distance = torch.arange(SIDE)[:, None] - torch.arange(SIDE)
        self.blur = torch.exp(-0.5 * (distance / SIGMA) ** 2) / (SIGMA * math.sqrt(2 * math.pi))
        self.scaled_blur = self.blur * ALPHA * 2 / (SIDE - 1)  # The grid runs from -1 to 1.
        axis = torch.linspace(-1, 1, SIDE)
        self.identity = torch.stack(torch.meshgrid(axis, axis, indexing="xy"))

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        noise = torch.empty(len(images), 2, SIDE, SIDE).uniform_(-1, 1)
        grid = (self.blur @ (noise @ self.scaled_blur)).add_(self.identity)
        warped = functional.grid_sample(images, grid.permute(0, 2, 3, 1), align_corners=True)
        return warped.contiguous(memory_format=torch.channels_last)


@torch.inference_mode()
def evaluate(net: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> tuple[float, float]:
    net.eval()
    logits = torch.cat([net(batch) for batch in images.split(250)])
    net.train()
    loss = functional.cross_entropy(logits, labels).item()
    return loss, (logits.argmax(1) == labels).float().mean().item()


def train(args: argparse.Namespace, trials: list[dict]) -> list[float]:
    """Train trials of one seed on the same batches, and return their validation accuracies."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(trials[0]["seed"])
    (images, labels), val, test = load_splits(args.mnist)
    distort = Elastic()
    nets = [make_net(trial["model.activation"], trial["model.dropout"]) for trial in trials]
    optimizers = [
        torch.optim.SGD(net.parameters(), trial["optimizer.lr"], fused=True)
        for net, trial in zip(nets, trials, strict=True)
    ]
    for _ in range(args.epochs):
        for chosen in torch.randperm(len(labels)).split(args.batch_size):
            batch, targets = distort(images[chosen]), labels[chosen]
            for net, optimizer in zip(nets, optimizers, strict=True):
                optimizer.zero_grad()
                functional.cross_entropy(net(batch), targets).backward()
                optimizer.step()
        accuracies = [evaluate(net, *val)[1] for net in nets]
    for net in nets:
        evaluate(net, *test)
    return accuracies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", type=Path)
    parser.add_argument("--grid", type=json.loads, required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--share-batches", action="store_true")
    args = parser.parse_args()

    trials = [dict(zip(args.grid, v, strict=True)) for v in itertools.product(*args.grid.values())]
    trials.sort(key=lambda trial: trial["seed"])
    size = math.ceil(len(trials) / args.workers) if args.share_batches else 1
    groups = []
    for _, same_seed in itertools.groupby(trials, key=lambda trial: trial["seed"]):
        members = list(same_seed)
        groups += [members[start : start + size] for start in range(0, len(members), size)]
    load_splits(args.mnist)  # Forked workers inherit the data and the imports.
    with ProcessPoolExecutor(args.workers, multiprocessing.get_context("fork")) as pool:
        print(json.dumps([a for group in pool.map(partial(train, args), groups) for a in group]))


if __name__ == "__main__":
    main()
