"""A user's images, in one folder a class, with or without split folders above them."""

from pathlib import Path

import numpy as np

from warpsweep.config import DataConfig
from warpsweep.data.dataset import Source
from warpsweep.data.decoding import decode_all
from warpsweep.data.files import Listing
from warpsweep.data.labels import class_name, number_classes
from warpsweep.data.layout import split_folders, subfolders
from warpsweep.data.pixels import upright_size
from warpsweep.data.sizes import SIZES_SAMPLED, settle_size
from warpsweep.data.stored import Reading, stored_source
from warpsweep.errors import InputError

_FilesByClass = dict[str, list[str]]


def read_folder(config: DataConfig) -> Source:
    root = config.path
    if root is None or not root.is_dir():
        hint = ". For this file, use data=npz" if root and root.suffix == ".npz" else ""
        raise InputError(f"data=folder needs data.path, a folder with one folder a class{hint}")
    listing, splits = Listing(), split_folders(str(root))
    try:
        if splits["train"] != str(root):
            _class_folders(str(root), listing)  # Notes the files that lie beside the splits.
        found = {split: _files_by_class(folder, listing) for split, folder in splits.items()}
    finally:
        listing.give_notice()  # It may explain why a class is empty.
    _check_classes(splits["train"], list(found["train"]))
    files = [file for by_class in found.values() for each in by_class.values() for file in each]
    return stored_source(config, files, lambda: _read(found, files, config))


def _read(found: dict[str, _FilesByClass], files: list[str], config: DataConfig) -> Reading:
    names = sorted({name for by_class in found.values() for name in by_class})
    numbers = {
        split: np.searchsorted(names, list(by_class)).repeat(list(map(len, by_class.values())))
        for split, by_class in found.items()
    }
    classes, labels, notices = number_classes(numbers, config.path, names)
    sample = files[:: len(files) // SIZES_SAMPLED + 1]
    size = settle_size(config, len(files), lambda: list(map(upright_size, sample)))
    chunks = decode_all(files, len(files), size, config, notices)
    return Reading(classes, labels, chunks, notices, files.__getitem__)


def _files_by_class(parent: str, listing: Listing) -> _FilesByClass:
    by_class: _FilesByClass = {}
    for folder in _class_folders(parent, listing):
        if not (files := list(listing.images_in(folder))):
            raise InputError(f"the class folder {folder} holds no images")
        by_class.setdefault(class_name(Path(folder).name), []).extend(files)
    return by_class


def _class_folders(parent: str, listing: Listing) -> list[str]:
    folders, images = listing.contents(parent)
    for image in images:
        listing.skip(image, "that are in no class folder")
    return folders


def _check_classes(parent: str, classes: list[str]) -> None:
    if len(classes) < 2:
        inner = Path(parent, *classes)
        is_wrapper = classes and inner.is_dir() and subfolders(str(inner))
        raise InputError(
            f"{parent} needs a folder for each of at least two classes, but has "
            f"{', '.join(classes) or 'none'}" + (f". Did you mean {inner}?" if is_wrapper else "")
        )
