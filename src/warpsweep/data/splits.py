"""Divide images into splits, so that no score counts an image that trained the net or chose it."""

import hashlib
import json
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpsweep.config import DataConfig
from warpsweep.data.dataset import Dataset, Source, Split, short_hash
from warpsweep.data.files import refuse_all
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

_SPLITS = "train", "val", "test"
_TRAIN, _VAL, _TEST, _LEFT_OUT = range(4)
_SPOKEN = "training", "validation", "test"

Places = NDArray[np.int8]  # Each image's split, as an index into `_SPLITS`.
Hashes = NDArray[np.uint64]


def complete_splits(source: Source, config: DataConfig) -> Dataset:
    """Make the splits that `source` lacks, stratified by class, and leave out copies."""
    numbers = [_SPLITS.index(name) for name in source.counts]
    places = np.repeat(np.array(numbers, np.int8), list(source.counts.values()))
    brought, notes = places.copy(), list(source.notes)
    # The first version kept copies, and its trials can be rerun only on the same images.
    drops_copies = not source.is_published and config.split_version > 1
    if drops_copies:
        _leave_out_copies(source, source.digests, places)
    if drops_copies and source.was_resized and numbers[1:]:
        # A user's own split may hold an image at the very size that its original is brought to.
        seen = [short_hash(image.tobytes()) for image in source.examples.images]
        _leave_out_copies(source, np.array(seen, np.uint64), places)
    missing = [split for split in (_TEST, _VAL) if split not in numbers]
    given, kept = (
        np.bincount(source.examples.labels[own == _VAL], minlength=len(source.classes))
        for own in (brought, places)
    )
    if (2 * kept < given).any():  # What is left of that class could not judge a net.
        missing.append(_VAL)
        notes.append("Validation images were cut from the training split in their place.")
    if missing:
        fractions = {split: getattr(config, f"{_SPLITS[split]}_fraction") for split in missing}
        if sum(fractions.values()) >= 1:
            raise InputError("data.val_fraction and data.test_fraction leave nothing to train on")
        pool = np.flatnonzero(places == _TRAIN)
        places[pool] = brought[pool] = _cut(source, pool, fractions, config)
        if drops_copies and source.groups is not None:  # One image may be in several groups.
            _leave_out_copies(source, source.digests, places)

    left_out = np.bincount(brought[places == _LEFT_OUT], minlength=len(_SPLITS)).tolist()
    notes[:0] = [
        _copies_note(split, count, places) for split, count in enumerate(left_out) if count
    ]
    if source.groups is not None:
        notes.append(_groups_note(source.groups, places))
    if _VAL not in places:
        raise InputError("every validation image is a copy of a training image in another group")
    members = [np.flatnonzero(places == split) for split in range(len(_SPLITS))]
    train, val, test = (source.examples.select(_as_slice(own)) for own in members)
    return Dataset(
        *(source.classes, train, val, test, _split_fingerprint(source, members), source.ground),
        {name: count for name, count in zip(_SPLITS, left_out, strict=True) if count},
        tuple(notes),
    )


def split_off_tail(split: Split, fraction: float) -> dict[str, Split]:
    """The positional split that the published results use."""
    kept = split.size - round(split.size * fraction)
    if not 0 < kept < split.size:
        raise InputError(f"data.val_fraction={fraction} leaves a split with no images")
    return {"train": split.select(slice(kept)), "val": split.select(slice(kept, None))}


def subset(split: Split, count: int, seed: int) -> Split:
    """`count` examples with every class in proportion, which include those of a smaller count."""
    if count == split.size:
        return split
    # Unlike NumPy's newer generators, this one is promised never to change.
    shuffled = np.random.RandomState(seed).permutation(split.size)
    by_class = shuffled[split.labels[shuffled].argsort(kind="stable")]
    share_before = np.concatenate([np.arange(size) / size for size in np.bincount(split.labels)])
    return split.select(np.sort(by_class[share_before.argsort(kind="stable")[:count]]))


def _leave_out_copies(source: Source, digests: Hashes | None, places: Places) -> None:
    assert digests is not None
    for split in (_VAL, _TEST):
        is_copy = (places == split) & np.isin(digests, digests[places < split])
        if is_copy.any():
            copy = int(is_copy.argmax())
            original = int(((places < split) & (digests == digests[copy])).argmax())
            log.warning(
                f"left out {is_copy.sum():,} {_SPOKEN[split]} image(s) that are copies, as "
                f"{source.name_of(copy)} is of {source.name_of(original)}"
            )
        places[is_copy] = _LEFT_OUT


def _cut(
    source: Source, pool: NDArray[np.intp], fractions: Mapping[int, float], config: DataConfig
) -> Places:
    """Deal out groups, or else distinct images, in the order of a seeded hash.

    So the outcome depends neither on the order of the files nor on NumPy's version.
    """
    salt, labels = config.split_seed.to_bytes(4, "little"), source.examples.labels[pool]
    units = source.digests if source.groups is None else source.groups
    if units is None or (config.split_version == 1 and source.groups is None):
        hashes = [short_hash(salt + source.examples.images[place].tobytes()) for place in pool]
    elif config.split_seed:
        hashes = [short_hash(salt + unit.tobytes()) for unit in units[pool].astype("<u8")]
    else:
        hashes = units[pool].tolist()
    _, first, unit_of = np.unique(np.array(hashes, np.uint64), True, True)
    if source.groups is None:
        return _deal_images(source, labels[first], fractions)[unit_of]
    return _deal_groups(source, unit_of, labels, fractions)[unit_of]


def _deal_images(
    source: Source, labels: NDArray[np.int32], fractions: Mapping[int, float]
) -> Places:
    places = np.full(len(labels), _TRAIN, np.int8)
    sizes = np.bincount(labels, minlength=len(source.classes))
    counts = np.maximum(1, np.outer(sizes, list(fractions.values())).round()).astype(int)
    _refuse_small_classes(source, sizes, counts.sum(1) >= sizes, "distinct image(s)", fractions)
    by_class = np.split(labels.argsort(kind="stable"), sizes.cumsum()[:-1])
    for members, own in zip(by_class, counts, strict=True):
        places[members[: own.sum()]] = np.repeat(list(fractions), own)
    return places


def _deal_groups(
    source: Source,
    group_of: NDArray[np.intp],
    labels: NDArray[np.int32],
    fractions: Mapping[int, float],
) -> Places:
    """Each group goes where its classes are missing, or else are furthest short of their share.

    scikit-learn's StratifiedGroupKFold makes only equal parts, and may leave one without a class.
    """
    classes = len(source.classes)
    pairs, counts = np.unique(group_of * classes + labels, return_counts=True)
    groups, labels_of = np.divmod(pairs, classes)
    spread = np.bincount(labels_of, minlength=classes)
    _refuse_small_classes(source, spread, spread <= len(fractions), "group(s)", fractions)
    splits, shares = [_TRAIN, *fractions], [1 - sum(fractions.values()), *fractions.values()]
    wanted = np.outer(shares, np.bincount(labels, minlength=classes))
    held, places = np.zeros_like(wanted), np.zeros(groups[-1] + 1, np.int8)
    edges = groups.searchsorted(np.arange(len(places) + 1))
    # Those that hold a rare class choose first, while every split still lacks that class.
    rarity = np.minimum.reduceat(spread[labels_of], edges[:-1])
    for group in rarity.argsort(kind="stable"):
        own, added = (each[edges[group] : edges[group + 1]] for each in (labels_of, counts))
        crowding = ((2 * held[:, own] + added) / wanted[:, own]) @ added
        lacking = (held[:, own] == 0).sum(1)
        choice = 0 if lacking[0] else np.lexsort((crowding, -lacking))[0]
        held[choice, own] += added
        places[group] = splits[choice]
    for split, row in zip(splits, held, strict=True):
        if not row.any():
            raise InputError(f"the groups leave no {_SPOKEN[split]} images. Change data.group")
        if not row.all():
            name = source.classes[row.argmin()]
            log.warning(f"the groups leave the {_SPOKEN[split]} split with no images of '{name}'")
    return places


def _refuse_small_classes(
    source: Source,
    sizes: NDArray[Any],
    too_small: NDArray[np.bool_],
    unit: str,
    fractions: Mapping[int, float],
) -> None:
    names = ", ".join(_SPLITS[split] for split in sorted([_TRAIN, *fractions]))
    faults = [
        f"class '{source.classes[label]}' has {sizes[label]} {unit}, too few for {names}"
        for label in np.flatnonzero(too_small)
    ]
    refuse_all(faults, "classes are too small")


def _copies_note(split: int, count: int, places: Places) -> str:
    return (
        f"Left out: {count:,} {_SPOKEN[split]} image(s) that are copies of "
        f"{' or '.join(_SPOKEN[:split])} images"
        + ("." if split in places else ". None remains, so there is no test score.")
    )


def _groups_note(groups: Hashes, places: Places) -> str:
    members = [np.unique(groups[places == split]) for split in range(len(_SPLITS))]
    _, splits_each = np.unique(np.concatenate(members), return_counts=True)
    if shared := int((splits_each > 1).sum()):
        return (
            f"Your own splits share {shared:,} of the {len(splits_each):,} groups (data.group), "
            "so scores may be higher than on new groups."
        )
    sizes = ", ".join(f"{len(own):,} {name}" for own, name in zip(members, _SPOKEN, strict=True))
    return f"The images of each group (data.group) were kept in one split. Groups: {sizes}."


def _split_fingerprint(source: Source, members: list[NDArray[np.intp]]) -> str | None:
    if source.digests is None:
        return None
    digest = hashlib.sha256(json.dumps([source.classes, *map(len, members)]).encode())
    for own in members:
        digest.update(source.digests[own].astype("<u8").data)
        digest.update(source.examples.labels[own].astype("<i4").data)
    return digest.hexdigest()


def _as_slice(indices: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """A split that lies in one piece stays a view of the mapped cache."""
    is_run = len(indices) and indices[-1] - indices[0] == len(indices) - 1
    return slice(indices[0], indices[-1] + 1) if is_run else indices
