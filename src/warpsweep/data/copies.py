"""Exact copies that a user should know of: under two labels, or across their own splits."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from warpsweep.data.dataset import Split


def copy_notices(
    splits: Mapping[str, Split], classes: Sequence[str], name_of: Callable[[int], str]
) -> Iterator[str]:
    """`name_of` takes an image's place among all the splits, laid end to end."""
    hashes = np.array([hash(image.tobytes()) for each in splits.values() for image in each.images])
    labels = np.concatenate([split.labels for split in splits.values()])
    owners = np.repeat(list(splits), [split.size for split in splits.values()])

    _, first, distinct = np.unique(hashes, return_index=True, return_inverse=True)
    if len(conflicts := np.flatnonzero(labels != labels[first[distinct]])):
        pair = int(first[distinct[conflicts[0]]]), int(conflicts[0])
        example = " and ".join(f"{name_of(place)} ('{classes[labels[place]]}')" for place in pair)
        yield f"{len(conflicts):,} image(s) are copies of one in another class, such as {example}"
    in_train = np.isin(hashes, hashes[owners == "train"])
    for name, split in splits.items():
        if name != "train" and len(copies := np.flatnonzero(in_train & (owners == name))):
            yield (
                f"{len(copies):,} of the {split.size:,} {name} images are also in train, "
                f"such as {name_of(int(copies[0]))}"
            )
