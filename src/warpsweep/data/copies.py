"""Exact copies that a user should know of: under two labels, or across their own splits."""

import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from warpsweep.data.dataset import Split

log = logging.getLogger(__name__)


def notice_copies(
    splits: Mapping[str, Split], classes: Sequence[str], name_of: Callable[[int], str]
) -> None:
    """`name_of` takes an image's place among all the splits, laid end to end."""
    if not log.isEnabledFor(logging.WARNING):  # In a worker, whose parent has said it all.
        return
    hashes = np.array([hash(image.tobytes()) for each in splits.values() for image in each.images])
    labels = np.concatenate([split.labels for split in splits.values()])
    owners = np.repeat(list(splits), [split.size for split in splits.values()])

    _, first, distinct = np.unique(hashes, return_index=True, return_inverse=True)
    if len(conflicts := np.flatnonzero(labels != labels[first[distinct]])):
        pair = first[distinct[conflicts[0]]], conflicts[0]
        example = " and ".join(f"{name_of(place)} ('{classes[labels[place]]}')" for place in pair)
        log.warning(
            f"{len(conflicts):,} image(s) are copies of one in another class, such as {example}"
        )
    in_train = np.isin(hashes, hashes[owners == "train"])
    for name, split in splits.items():
        if name != "train" and len(copies := np.flatnonzero(in_train & (owners == name))):
            log.warning(
                f"{len(copies):,} of the {split.size:,} {name} images are also in train, "
                f"such as {name_of(copies[0])}"
            )
