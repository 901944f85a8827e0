"""`experiment=cifar_fast` in PyTorch, tuned by hand as pytorch_by_hand.py is.

The images are standardised and padded once, and a batch's shifts and flips are one gather. The
first layer's filters are random, as speed does not depend on them. BatchNorm takes the whole batch,
since PyTorch needs no microbatches to use both cores.
"""

import math
from functools import partial

import torch
from job import Job
from pytorch_by_hand import DEVICE, evaluate, main, one_by_one, splits
from torch import nn
from torch.nn import functional

WIDTHS, SHIFT = (32, 64, 128), 2


def load_splits(job: Job) -> None:
    data = job.dataset()
    mean, deviation = data.train.images.mean((0, 1, 2)), data.train.images.std((0, 1, 2))
    for images, labels in (data.train, data.val, data.test):
        inputs = torch.tensor((images - mean) / deviation, dtype=torch.float32, device=DEVICE)
        splits.append((inputs, torch.tensor(labels, device=DEVICE).long()))


class Net(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        whitening = nn.Conv2d(3, WIDTHS[0], 4, stride=2, padding=1).requires_grad_(False)
        layers = [whitening, nn.GELU()]
        for before, width in zip((WIDTHS[0], *WIDTHS), WIDTHS, strict=False):
            layers += [nn.Conv2d(before, width, 3, padding=1, bias=False)]
            layers += [nn.MaxPool2d(2)] if width > before else []
            layers += [nn.BatchNorm2d(width), nn.GELU()]
            layers += [nn.Conv2d(width, width, 3, padding=1, bias=False)]
            layers += [nn.BatchNorm2d(width), nn.GELU()]
        head = nn.MaxPool2d(4), nn.Flatten(), nn.Dropout(dropout), nn.Linear(WIDTHS[-1], 10)
        self.layers = nn.Sequential(*layers, *head)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layers(x) if self.training else (self.layers(x) + self.layers(x.flip(3))) / 2


@torch.no_grad()
def muon_step(kernels: list[torch.Tensor], momenta: list[torch.Tensor], rate: float) -> None:
    """`torch.optim.Muon` takes only matrices."""
    for kernel, momentum in zip(kernels, momenta, strict=True):
        momentum.lerp_(kernel.grad, 0.2)
        x = kernel.grad.lerp_(momentum, 0.8).permute(0, 2, 3, 1).flatten(1)
        x /= x.norm() + 1e-8
        for _ in range(3):
            gram = x @ x.T
            x = torch.addmm(
                x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
            )
        kernel.permute(0, 2, 3, 1).flatten(1).mul_(1 - 0.05 * rate).sub_(x, alpha=rate)


def shift_and_flip(padded: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    side = padded.shape[1]
    starts = torch.randint(2 * SHIFT + 1, (2, len(chosen), 1), device=DEVICE)
    rows, columns = starts + torch.arange(side - 2 * SHIFT, device=DEVICE)
    columns = columns.where(torch.rand(len(chosen), 1, device=DEVICE) < 0.5, columns.flip(1))
    pixels = (chosen[:, None, None] * side + rows[:, :, None]) * side + columns[:, None]
    return functional.embedding(pixels, padded.flatten(0, 2)).permute(0, 3, 1, 2)


def train_one(job: Job, trial: dict) -> float:
    torch.manual_seed(trial["seed"])
    (images, labels), val, test = splits
    padded = functional.pad(images, (0, 0, *[SHIFT] * 4))
    net = Net(trial["model.dropout"]).to(DEVICE, memory_format=torch.channels_last)
    trained = [parameter for parameter in net.parameters() if parameter.requires_grad]
    kernels = [parameter for parameter in trained if parameter.ndim == 4]
    momenta = [torch.zeros_like(kernel) for kernel in kernels]
    adam = torch.optim.Adam([parameter for parameter in trained if parameter.ndim < 4], fused=True)
    steps = job.epochs * math.ceil(len(labels) / job.batch_size)
    remaining = (1 - step / steps for step in range(steps))
    for _ in range(job.epochs):
        for chosen in torch.randperm(len(labels), device=DEVICE).split(job.batch_size):
            net.zero_grad()
            logits = net(shift_and_flip(padded, chosen))
            functional.cross_entropy(logits, labels[chosen], label_smoothing=0.2).backward()
            share = next(remaining)
            adam.param_groups[0]["lr"] = 0.003 * share
            adam.step()
            muon_step(kernels, momenta, trial["optimizer.lr"] * share)
        _, accuracy = evaluate(net, *val)
    evaluate(net, *test)
    return accuracy


if __name__ == "__main__":
    main(load_splits, partial(one_by_one, train_one))
