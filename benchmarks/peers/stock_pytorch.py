"""The nets of architectures.py in PyTorch, tuned by hand as pytorch_by_hand.py is."""

import json
from functools import partial
from pathlib import Path

import torch
from architectures import ARCHITECTURES, DROPOUT, GROUPS, Branch, Conv, Dense, Pool
from job import Job
from pytorch_by_hand import DEVICE, FlattenChannelsLast, evaluate, main, one_by_one, splits
from torch import nn
from torch.nn import functional

JOINS = {"add": torch.add, "multiply": torch.mul, "concatenate": lambda *s: torch.cat(s, dim=1)}
PLAIN = {
    "relu": partial(nn.ReLU, inplace=True),
    "gelu": nn.GELU,  # The exact one, which PyTorch computes faster than Flax's approximation.
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "dropout": partial(nn.Dropout, DROPOUT),
    "global_mean": partial(nn.AdaptiveAvgPool2d, 1),
    "flatten": FlattenChannelsLast,
}


class Join(nn.Module):
    def __init__(self, join: str, side: nn.Module, body: nn.Module) -> None:
        super().__init__()
        self.join, self.side, self.body = JOINS[join], side, body

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.join(self.side(x), self.body(x))


class ChannelNorm(nn.LayerNorm):
    """The channels are last in memory, so nothing is copied."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def build(layers: list, x: torch.Tensor) -> nn.Sequential:
    """`x` is a sample of the input, for the widths."""
    net = nn.Sequential()
    for layer in layers:
        before = x.shape[1]
        match layer:
            case Conv(width, size, stride, groups, bias):
                width, groups = (width, groups) if width else (before, before)
                module = nn.Conv2d(before, width, size, stride, layer.margin, 1, groups, bias)
            case Dense(width):
                module = nn.Linear(before, width)
            case Pool(kind, size, stride, padding):
                module = (nn.MaxPool2d if kind == "max" else nn.AvgPool2d)(size, stride, padding)
            case Branch(join, body, side):
                module = Join(join, build(side, x), build(body, x))
            case "batch_norm":
                module = nn.BatchNorm2d(before)
            case "group_norm":
                module = nn.GroupNorm(GROUPS, before)
            case "layer_norm":
                module = ChannelNorm(before)
            case name:
                module = PLAIN[name]()
        x = module(x.detach())
        net.append(module)
    return net


def load_splits(job: Job) -> None:
    data = job.dataset()
    for images, labels in (data.train, data.val, data.test):
        inputs = torch.tensor(images, device=DEVICE) / 255
        splits.append((inputs, torch.tensor(labels, device=DEVICE).long()))


def train_one(job: Job, trial: dict) -> float:
    torch.manual_seed(trial["seed"])
    (images, labels), val, test = splits
    layers = [*ARCHITECTURES[job.architecture], Dense(10)]
    net = build(layers, images[:2].permute(0, 3, 1, 2).cpu())
    net = net.to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(net.parameters(), trial["optimizer.lr"], 0.9, fused=True)
    net = torch.compile(net) if job.compiled else net
    autocast = partial(torch.autocast, DEVICE, torch.bfloat16, job.precision == "bfloat16")
    record = Path(job.out, str(trial["seed"]), "metrics.jsonl")
    record.parent.mkdir(parents=True)
    for _ in range(job.epochs):
        for chosen in torch.randperm(len(labels), device=DEVICE).split(job.batch_size):
            optimizer.zero_grad()
            with autocast():
                logits = net(images.index_select(0, chosen).permute(0, 3, 1, 2))
                loss = functional.cross_entropy(logits, labels[chosen])
            loss.backward()
            optimizer.step()
        with autocast():
            scores = evaluate(net, *val)
        with record.open("a") as file:
            print(json.dumps(scores), file=file)
    with autocast():
        evaluate(net, *test)
    return scores[1]


if __name__ == "__main__":
    main(load_splits, partial(one_by_one, train_one))
