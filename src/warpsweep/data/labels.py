"""From the labels that each split has, to classes numbered from zero."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpsweep.data.files import refuse_all, some_of
from warpsweep.errors import InputError


class Labels(NamedTuple):
    classes: tuple[str, ...]
    by_split: dict[str, NDArray[np.int32]]
    notices: list[str]


def number_classes(
    values: Mapping[str, NDArray[Any]], origin: object, names: Sequence[str] | None = None
) -> Labels:
    """The classes are the training split's values, sorted. With `names`, values are its indices."""

    def named(some: NDArray[Any]) -> list[str]:
        return [class_name(str(value if names is None else names[value])) for value in some]

    present = {split: np.unique(each) for split, each in values.items()}
    known, notices, strangers = present["train"], [], []
    for split, found in present.items():
        if names is not None and (found[0] < 0 or found[-1] >= len(names)):
            raise InputError(
                f"the {split} labels of {origin} run from {found[0]} to {found[-1]}, but it names "
                f"{len(names)} classes, which are numbered from 0"
            )
        strangers += [
            f"class '{name}' is in the {split} split of {origin} but not in train"
            for name in named(np.setdiff1d(found, known))
        ]
        if absent := named(np.setdiff1d(known, found)):
            notices.append(f"the {split} split has no images of class {some_of(absent)}")
    refuse_all(strangers, "classes are missing from train")
    if len(known) < 2:
        raise InputError(f"{origin} needs at least two classes, but has only '{named(known)[0]}'")
    for name, uses in Counter(named(known)).most_common(1):
        if uses > 1:
            raise InputError(f"{origin} has {uses} classes named '{name}'")
    if names is not None and (empty := named(np.setdiff1d(range(len(names)), known))):
        notices.append(f"left out {len(empty):,} class(es) with no images: {some_of(empty)}")
    numbers = {split: known.searchsorted(each).astype(np.int32) for split, each in values.items()}
    return Labels(tuple(named(known)), numbers, notices)


def class_name(text: str) -> str:
    """The same from macOS as from elsewhere, and fit to print even if it was not UTF-8."""
    printable = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", printable)
