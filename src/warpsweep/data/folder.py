"""A user's images, in one folder a class, with or without split folders above them."""

import logging
import re
from pathlib import Path

import numpy as np

from warpsweep.config import DataConfig
from warpsweep.data.dataset import SPLIT_NAMES, Source
from warpsweep.data.decoding import decode_all
from warpsweep.data.files import Listing
from warpsweep.data.labels import class_name, number_classes
from warpsweep.data.pixels import upright_size
from warpsweep.data.sizes import SIZES_SAMPLED, settle_size
from warpsweep.data.stored import Reading, stored_source
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

_FilesByClass = dict[str, list[str]]


def read_folder(config: DataConfig) -> Source:
    root = config.path
    if root is None or not root.is_dir():
        hint = ". For this file, use data=npz" if root and root.suffix == ".npz" else ""
        raise InputError(f"data=folder needs data.path, a folder with one folder a class{hint}")
    listing = Listing()
    try:
        found = {
            split: _files_by_class(folder, listing)
            for split, folder in _split_folders(str(root), listing).items()
        }
    finally:
        listing.give_notice()  # It may explain why a class is empty.
    _check_classes(root, found)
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


def _split_folders(root: str, listing: Listing) -> dict[str, str]:
    folders = {Path(folder).name: folder for folder in _subfolders(root)}
    # A folder named "train" that holds images, not folders, is a class: the vehicle.
    named = {
        name: SPLIT_NAMES[name.lower()]
        for name, folder in folders.items()
        if name.lower() in SPLIT_NAMES and _subfolders(folder)
    }
    if not named:
        _refuse_splits_as_classes(root, folders)
        return {"train": root}
    if "train" not in named.values() or len(set(named.values())) < len(named):
        raise InputError(
            f"data.path={root} needs one train folder and at most one each of val and test, "
            f"but has {', '.join(named)}"
        )
    for name in sorted(folders.keys() - named.keys()):
        log.warning(f"skipped {folders[name]}: it is not a split with one folder a class")
    _class_folders(root, listing)  # Notes the files that lie beside the splits.
    return {split: folders[name] for name, split in named.items()}


def _refuse_splits_as_classes(root: str, folders: dict[str, str]) -> None:
    if len(folders) > 1 and all(name.lower() in SPLIT_NAMES for name in folders):
        raise InputError(
            f"{' and '.join(folders)} in {root} look like splits, but hold no class folders. "
            "Arrange the images as train/CLASS/IMAGE"
        )
    words = re.findall("[a-z]+", " ".join(folders).lower())
    hints = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    if len(hints) > 1 and all(map(_subfolders, folders.values())):
        raise InputError(
            f"the folders in {root} look like splits, not classes: {', '.join(folders)}. "
            "Name them train, val and test"
        )


def _subfolders(folder: str) -> list[str]:
    return Listing().contents(folder)[0]


def _class_folders(parent: str, listing: Listing) -> list[str]:
    folders, images = listing.contents(parent)
    for image in images:
        listing.skip(image, "that are in no class folder")
    return folders


def _files_by_class(parent: str, listing: Listing) -> _FilesByClass:
    by_class: _FilesByClass = {}
    for folder in _class_folders(parent, listing):
        if not (files := list(listing.images_in(folder))):
            raise InputError(f"the class folder {folder} holds no images")
        by_class.setdefault(class_name(Path(folder).name), []).extend(files)
    return by_class


def _check_classes(root: Path, found: dict[str, _FilesByClass]) -> None:
    if len(classes := list(found["train"])) < 2:
        inner = root.joinpath(*classes)
        is_wrapper = classes and inner.is_dir() and _subfolders(str(inner))
        raise InputError(
            f"data.path={root} needs a folder for each of at least two classes, but has "
            f"{', '.join(classes) or 'none'}" + (f". Did you mean {inner}?" if is_wrapper else "")
        )
