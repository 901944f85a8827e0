"""Small nets of the kinds that researchers bring, each described once for Flax and for PyTorch."""

from typing import NamedTuple


class Conv(NamedTuple):
    width: int | None  # None is depthwise.
    size: int = 3
    stride: int = 1
    groups: int = 1
    bias: bool = False
    padding: int | None = None  # By default, what keeps the size.

    @property
    def margin(self) -> int:
        return self.size // 2 if self.padding is None else self.padding


class Dense(NamedTuple):
    width: int


class Pool(NamedTuple):
    kind: str  # max or mean
    size: int = 2
    stride: int = 2
    padding: int = 0


class Branch(NamedTuple):
    join: str  # How the body's output meets the side's: add, multiply or concatenate.
    body: list
    side: tuple | list = ()


def unit(width: int | None, *others: int, act: str = "relu", norm: str = "batch_norm") -> list:
    return [Conv(width, *others), norm, *filter(None, [act])]


def residual(before: int, width: int, stride: int, norm: str = "batch_norm") -> list:
    body = unit(width, 3, stride, norm=norm) + unit(width, act="", norm=norm)
    side = unit(width, 1, stride, act="", norm=norm) if (before, stride) != (width, 1) else []
    return [Branch("add", body, side), "relu"]


def inverted(before: int, width: int, stride: int) -> list:
    wide = 4 * before
    gate = ["global_mean", Conv(wide // 8, 1, bias=True), "silu", Conv(wide, 1, bias=True)]
    body = unit(wide, 1, act="silu") + unit(None, 3, stride, act="silu")
    body += [Branch("multiply", [*gate, "sigmoid"]), *unit(width, 1, act="")]
    return [Branch("add", body)] if (before, stride) == (width, 1) else body


def convnext(width: int) -> Branch:
    mixer = Conv(None, 7, bias=True), "layer_norm"
    return Branch("add", [*mixer, Conv(4 * width, 1, bias=True), "gelu", Conv(width, 1, bias=True)])


def plain(width: int, size: int = 3, stride: int = 1, padding: int | None = None) -> list:
    return [Conv(width, size, stride, bias=True, padding=padding), "relu"]


MAX, MEAN, HEAD = Pool("max"), Pool("mean"), ["global_mean", "flatten"]
DENSE_BLOCK = [Branch("concatenate", ["batch_norm", "relu", Conv(16)])] * 3

# A dense layer over the classes follows each. The kernels were tuned on these three,
TUNED_ON = {
    "pooling": [*unit(32), MAX, *unit(64), MAX, *unit(128), MAX, "flatten"],
    "residual": [
        *unit(16),
        *residual(16, 16, 1),
        *residual(16, 32, 2),
        *residual(32, 64, 2),
        *HEAD,
    ],
    "separable": [
        *(*unit(32), *unit(None, 3, 2), *unit(64, 1), *unit(None), *unit(64, 1)),
        *(*unit(None, 3, 2), *unit(128, 1), *HEAD),
    ],
}
# and not on these.
HELD_OUT = {
    "lenet": [
        *(*plain(6, 5, 1, 0), MAX, *plain(16, 5, 1, 0), MAX),
        *("flatten", Dense(120), "relu", Dense(84), "relu"),
    ],
    "vgg": [
        *(*unit(32), *unit(32), MAX, *unit(64), *unit(64), MAX, *unit(128), *unit(128), MAX),
        *("flatten", "dropout", Dense(256), "relu"),
    ],
    "all_conv": [
        *(*plain(24), *plain(48, 3, 2), "dropout", *plain(48), *plain(96, 3, 2), "dropout"),
        *(*plain(96), *plain(96, 1), *HEAD),
    ],
    "densenet": [Conv(24), MAX, *DENSE_BLOCK, *unit(36, 1), MEAN, *DENSE_BLOCK, "relu", *HEAD],
    "resnet_gn": [
        *(*unit(48, 5, norm="group_norm"), Pool("max", 3, 2, 1)),
        *(*residual(48, 48, 1, "group_norm"), *residual(48, 96, 2, "group_norm"), *HEAD),
    ],
    "efficientnet": [
        *(*unit(16, 3, 2, act="silu"), *inverted(16, 16, 1), *inverted(16, 32, 2)),
        *(*inverted(32, 32, 1), *unit(128, 1, act="silu"), *HEAD),
    ],
    "convnext": [
        *(Conv(32, 2, 2, bias=True, padding=0), "layer_norm", convnext(32)),
        *(Conv(64, 2, 2, bias=True, padding=0), convnext(64), convnext(64), *HEAD),
    ],
    # Flax's own tutorial net, which stock_nnx.py writes in NNX.
    "nnx": [
        *(Conv(32, bias=True), "dropout", "batch_norm", "relu", MEAN),
        *(
            Conv(64, bias=True),
            "batch_norm",
            "relu",
            MEAN,
            "flatten",
            Dense(256),
            "dropout",
            "relu",
        ),
    ],
}
ARCHITECTURES = TUNED_ON | HELD_OUT
DROPOUT, GROUPS = 0.25, 8
