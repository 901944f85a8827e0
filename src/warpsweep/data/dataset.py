"""The shapes that data takes, from a source's reader to the training loop."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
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


class Chunk(NamedTuple):
    """Some of a user's images, brought to size."""

    images: NDArray[np.uint8]  # With one channel if none was stored in colour.
    digests: NDArray[np.uint64]  # Of each as it was before, so the same at every `data.size`.
    was_resized: bool  # Any of them.


class Source(NamedTuple):
    """What a reader found. The splits that it lacks are cut from `train`."""

    classes: tuple[str, ...]
    examples: Split
    counts: Mapping[str, int]  # Of each split that `examples` has, end to end.
    # The rest is for users' data. A published set has its own splits, and all its images one size.
    digests: NDArray[np.uint64] | None = None
    groups: NDArray[np.uint64] | None = None  # A hash of each image's writer, patient or source.
    ground: tuple[int, int, int] | None = None  # What its images were padded with.
    was_resized: bool = False
    notes: tuple[str, ...] = ()
    is_published: bool = False
    name_of: Callable[[int], str] = "image {}".format  # From a place in `examples`.

    @classmethod
    def published(cls, classes: tuple[str, ...], **splits: Split) -> "Source":
        examples = Split(*map(np.concatenate, zip(*splits.values(), strict=True)))
        counts = {name: split.size for name, split in splits.items()}
        return cls(classes, examples, counts, is_published=True)


@dataclass(frozen=True, eq=False)
class Dataset:
    classes: tuple[str, ...]
    train: Split
    val: Split
    test: Split  # Empty if all its images were copies.
    # Like `fingerprint`, but of the original images. Scores can be compared where it is equal.
    split_fingerprint: str | None = None
    ground: tuple[int, int, int] | None = None
    copies_left_out: Mapping[str, int] = field(default_factory=dict)  # By split.
    notes: tuple[str, ...] = ()  # What a reader of the scores must know about the splits.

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


def short_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")
