"""Cut validation and test splits from the training images."""

import hashlib

import numpy as np

from warpsweep.config import DataConfig
from warpsweep.data.dataset import Dataset, Source, Split
from warpsweep.errors import InputError


def complete_splits(source: Source, config: DataConfig) -> Dataset:
    """Make the splits that `source` lacks, stratified by class."""
    splits = {"test": source.test, "val": source.val}
    given = {name: split for name, split in splits.items() if split is not None}
    fractions = {name: getattr(config, f"{name}_fraction") for name in splits if name not in given}
    if sum(fractions.values()) >= 1:
        raise InputError("data.val_fraction and data.test_fraction leave nothing to train on")
    made = _stratify(source, fractions, config.split_seed) if fractions else {"train": source.train}
    return Dataset(source.classes, **given, **made)


def split_off_tail(split: Split, fraction: float) -> tuple[Split, Split]:
    """The positional split that the published results use."""
    kept = split.size - round(split.size * fraction)
    if not 0 < kept < split.size:
        raise InputError(f"data.val_fraction={fraction} leaves a split with no images")
    return split.select(slice(kept)), split.select(slice(kept, None))


def subset(split: Split, count: int, seed: int) -> Split:
    """`count` examples with every class in proportion, which include those of a smaller count."""
    if count == split.size:
        return split
    # Unlike NumPy's newer generators, this one is promised never to change.
    shuffled = np.random.RandomState(seed).permutation(split.size)
    by_class = shuffled[split.labels[shuffled].argsort(kind="stable")]
    share_before = np.concatenate([np.arange(size) / size for size in np.bincount(split.labels)])
    return split.select(np.sort(by_class[share_before.argsort(kind="stable")[:count]]))


def _stratify(source: Source, fractions: dict[str, float], seed: int) -> dict[str, Split]:
    """Deal out each class's distinct images in the order of a seeded hash of their pixels.

    Copies of an image hash alike, so they land in one split. The outcome depends neither on the
    order of the files nor on NumPy's version.
    """
    images, labels = source.train
    salt = seed.to_bytes(4, "little")
    digests = [hashlib.sha256(salt + image.tobytes()).digest()[:8] for image in images]
    hashes = np.frombuffer(b"".join(digests), "<u8")
    _, first_copy, distinct_index = np.unique(hashes, return_index=True, return_inverse=True)
    distinct_labels = labels[first_copy]

    names = ["train", *fractions]
    destination = np.zeros(len(first_copy), np.int8)
    ends = np.bincount(distinct_labels, minlength=len(source.classes)).cumsum()
    by_class = np.split(distinct_labels.argsort(kind="stable"), ends[:-1])
    for class_name, members in zip(source.classes, by_class, strict=True):
        counts = [max(1, round(len(members) * fraction)) for fraction in fractions.values()]
        if sum(counts) >= len(members):
            raise InputError(
                f"class '{class_name}' has {len(members)} distinct image(s), too few to divide "
                f"between {', '.join(names)}"
            )
        destination[members[: sum(counts)]] = np.repeat(np.arange(1, len(names)), counts)
    return {
        name: source.train.select(destination[distinct_index] == number)
        for number, name in enumerate(names)
    }
