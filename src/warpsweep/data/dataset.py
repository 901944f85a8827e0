"""The shapes that data takes, from a source's reader to the training loop."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# What people call each split.
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class Split(NamedTuple):
    images: NDArray[np.uint8]  # (count, height, width, channels)
    labels: NDArray[np.int32]

    @property
    def size(self) -> int:
        return len(self.labels)

    def select(self, which: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Split":
        return Split(self.images[which], self.labels[which])


class Source(NamedTuple):
    """What a reader found. The splits that it lacks are cut from `train`."""

    classes: tuple[str, ...]
    train: Split
    val: Split | None = None
    test: Split | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    classes: tuple[str, ...]
    train: Split
    val: Split
    test: Split

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any pixel, label or class name, and with the order or division of them."""
        splits = self.train, self.val, self.test
        outline = [self.classes, *(split.images.shape for split in splits)]
        digest = hashlib.sha256(json.dumps(outline).encode())
        for split in splits:
            digest.update(np.ascontiguousarray(split.images).data)
            digest.update(split.labels.astype("<i4").data)
        return digest.hexdigest()
