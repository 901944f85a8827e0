"""NumPy archives in the style of Keras (x_train, y_train) or MedMNIST (train_images, ...)."""

import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from warpsweep.config import DataConfig
from warpsweep.data.arrays import image_axes, label_values, pictures, pixel_chunks, value_ranges
from warpsweep.data.dataset import SPLIT_NAMES, Source, short_hash
from warpsweep.data.files import some_of
from warpsweep.data.labels import number_classes
from warpsweep.data.sizes import (
    GROUNDS_SAMPLED,
    MAX_BYTES,
    resizing_notices,
    settle_fit,
    settle_size,
    spaced,
)
from warpsweep.data.stored import Reading, file_stamps, stored_source
from warpsweep.errors import InputError

_ROLES = {
    **dict.fromkeys(["x", "images", "image", "imgs", "img", "data", "inputs"], "images"),
    **dict.fromkeys(["y", "labels", "label", "targets", "target"], "labels"),
    **dict.fromkeys(["classes", "classnames", "labelnames", "targetnames"], "names"),
}
_SPLIT_WORD = re.compile("|".join(sorted(SPLIT_NAMES, key=len, reverse=True)))


def read_npz(config: DataConfig) -> Source:
    path = config.path
    if path is None or not path.is_file():
        raise InputError("data=npz needs data.path, a .npz file. For a folder, use data=folder")
    return stored_source(config, file_stamps([path]), lambda: _read_archive(path, config))


def read_mapping(given: Mapping[str, Any], config: DataConfig) -> Source:
    """Arrays under an archive's keys, from a user's function. They are known by their content."""
    arrays, origin = dict[str, NDArray[Any]](), f"what {config.target} returned"
    for key, value in given.items():
        with config.blamed(f"gave a {key} that is not an array"):
            array = np.asarray(value)
        is_text = array.dtype.hasobject and all(isinstance(one, str) for one in array.flat)
        arrays[str(key)] = array.astype(str) if is_text else array  # As pandas holds text.
    stamps = (
        f"{key!a} {array.dtype} {array.shape} {short_hash(array.tobytes())}"
        for key, array in arrays.items()
    )

    def shapes_of(keys: list[str]) -> dict[str, tuple[int, ...]]:
        return {key: arrays[key].shape for key in keys}

    return stored_source(
        config, stamps, lambda: _read(list(arrays), shapes_of, arrays.__getitem__, origin, config)
    )


def _read_archive(path: Path, config: DataConfig) -> Reading:
    with _opened(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        shapes_of, read = partial(_read_shapes, archive), partial(_read_array, archive)
        return _read(names, shapes_of, read, str(path), config)


def _read(
    names_held: list[str],
    shapes_of: Callable[[list[str]], dict[str, tuple[int, ...]]],
    read: Callable[[str], NDArray[Any]],
    path: str,
    config: DataConfig,
) -> Reading:
    notices: list[str] = []
    keys = _find_keys(names_held, path, notices)
    shapes = shapes_of([key for each in keys.values() for key in each.values()])
    total = sum(_count_examples(keys, shapes, path).values())
    axes = {
        key: image_axes(shapes[key], f"{key} in {path}", notices) for key in keys["images"].values()
    }
    sizes = [axes[key].size for key in axes]
    settle_size(config, total, lambda: sizes[:1])  # Refuses before anything is unpacked.
    arrays = {key: read(key) for key in shapes}

    values = {
        split: label_values(arrays[k], f"{k} in {path}") for split, k in keys["labels"].items()
    }
    if len({each.dtype.kind for each in values.values()}) > 1:
        raise InputError(f"{path} has text labels in one split and numbers in another")
    names = None
    if keys["names"] and values["train"].dtype.kind == "i":
        key = keys["names"]["train"]
        names = [str(name) for name in label_values(arrays[key], f"{key} in {path}")]
    labels = number_classes(values, path, names)

    images = {key: axes[key].arrange(arrays[key]) for key in axes}
    ranges = value_ranges(images, path, notices)
    train = keys["images"]["train"]
    sample = pictures(spaced(images[train], GROUNDS_SAMPLED), ranges[train])
    fit = settle_fit(config, total, lambda: sizes[:1], sample)
    chunks = (chunk for key in images for chunk in pixel_chunks(images[key], ranges[key], fit))
    resized = sum(len(images[key]) for key in images if axes[key].size != fit.size)
    return Reading(labels, fit, chunks, notices + resizing_notices(config, resized, total, fit))


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or was not written by numpy.savez: {error}") from None


def _find_keys(keys: list[str], path: str, notices: list[str]) -> dict[str, dict[str, str]]:
    """By role and then by split, the key of each array. Images and labels are in one order."""
    if sorted(keys) == ["arr_0", "arr_1"]:
        notices.append("took arr_0 for the images and arr_1 for their labels")
        return {"images": {"train": "arr_0"}, "labels": {"train": "arr_1"}, "names": {}}
    found: dict[str, dict[str, str]] = {role: {} for role in _ROLES.values()}
    unused = []
    for key in keys:
        letters = re.sub(r"[\W_]", "", key.lower())
        word = _SPLIT_WORD.search(letters)
        split, role = SPLIT_NAMES[word[0] if word else "train"], _SPLIT_WORD.sub("", letters, 1)
        if role not in _ROLES or (_ROLES[role] == "names" and word):
            unused.append(key)
        elif (other := found[_ROLES[role]].setdefault(split, key)) != key:
            raise InputError(
                f"{other} and {key} in {path} could both be the {split} {_ROLES[role]}"
            )
    if "train" not in found["images"]:
        raise InputError(
            f"{path} needs x_train and y_train, train_images and train_labels, or images and "
            f"labels, but has {some_of(keys, 10) or 'no arrays'}"
        )
    for role, other in (("images", "labels"), ("labels", "images")):
        for split in sorted(found[role].keys() - found[other].keys()):
            raise InputError(f"{path} has {found[role][split]} but no {other} to go with it")
        found[role] = {s: found[role][s] for s in ("train", "val", "test") if s in found[role]}
    if unused:
        notices.append(f"skipped {len(unused)} array(s) of unknown purpose: {some_of(unused)}")
    return found


def _read_shapes(archive: zipfile.ZipFile, keys: list[str]) -> dict[str, tuple[int, ...]]:
    """From the headers alone, since a small archive can unpack to more than fits in memory."""
    shapes, total = {}, 0
    for key in keys:
        with _member(archive, key) as member:
            is_first_version = npy.read_magic(member) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shapes[key], _, dtype = read(member)
        if dtype.hasobject:
            raise InputError(
                f"{key} in {archive.filename} holds pickled objects, which could run code if read. "
                "Save images as one numeric array, and text with .astype(str)"
            )
        total += math.prod(shapes[key]) * dtype.itemsize
    if total > MAX_BYTES:
        raise InputError(
            f"{archive.filename} unpacks to {total / 2**30:,.1f} GiB, which exceeds the limit of "
            f"{MAX_BYTES // 2**30} GiB. Save fewer or smaller images, as uint8"
        )
    return shapes


def _count_examples(
    keys: dict[str, dict[str, str]], shapes: dict[str, tuple[int, ...]], path: str
) -> dict[str, int]:
    for images, labels in zip(keys["images"].values(), keys["labels"].values(), strict=True):
        if shapes[images][:1] != shapes[labels][:1]:
            raise InputError(
                f"{path} needs one label an image, but {images} has the shape {shapes[images]} "
                f"and {labels} has {shapes[labels]}"
            )
        if not shapes[images] or not math.prod(shapes[images]):
            raise InputError(f"{images} in {path} holds no images")
    return {key: shapes[key][0] for key in keys["images"].values()}


def _read_array(archive: zipfile.ZipFile, key: str) -> NDArray[Any]:
    with _member(archive, key) as member:
        return npy.read_array(member, allow_pickle=False)


def _member(archive: zipfile.ZipFile, key: str) -> IO[bytes]:
    return archive.open(key if key in archive.namelist() else f"{key}.npy")
