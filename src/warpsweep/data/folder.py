"""A user's images, in one folder a class, with or without split folders above them."""

from itertools import chain
from pathlib import Path

import numpy as np

from warpsweep.config import DataConfig
from warpsweep.data.dataset import Source, short_hash
from warpsweep.data.decoding import decode_all, fit_for_files
from warpsweep.data.files import Listing
from warpsweep.data.labels import class_name, number_classes
from warpsweep.data.layout import (
    FilesByFolder,
    group_names,
    split_folders,
    subfolders,
    without_unlabelled_splits,
)
from warpsweep.data.pixels import JPEG_SUFFIXES
from warpsweep.data.sizes import GROUNDS_SAMPLED, SIZES_SAMPLED, spaced
from warpsweep.data.stored import Reading, file_stamps, stored_source
from warpsweep.errors import InputError


def read_folder(config: DataConfig) -> Source:
    root = config.path
    if root is None or not root.is_dir():
        hint = ". For this file, use data=npz" if root and root.suffix == ".npz" else ""
        raise InputError(f"data=folder needs data.path, a folder with one folder a class{hint}")
    listing, splits = Listing(), split_folders(str(root), config.split_version)
    try:
        folders = {split: _class_folders(folder, listing) for split, folder in splits.items()}
        if splits["train"] != str(root):
            _class_folders(str(root), listing)  # Notes the files that lie beside the splits.
        elif config.split_version > 1:
            folders["train"] = without_unlabelled_splits(folders["train"])
        found = {split: _files_by_folder(own, listing) for split, own in folders.items()}
    finally:
        listing.give_notice()  # It may explain why a class is empty.
    listing.faults += listing.doubts
    listing.refuse_faults()
    _check_classes(splits["train"], sorted(set(map(_class_of, found["train"]))))
    by_folder = {folder: own for each in found.values() for folder, own in each.items()}
    files = list(chain(*by_folder.values()))
    notes: list[str] = []
    groups = group_names(config, by_folder, found["train"], notes)
    source = stored_source(
        config, file_stamps(files), lambda: _read(found, files, config), files.__getitem__
    )
    hashes = np.array([short_hash(name.encode()) for name in groups], np.uint64)
    return source._replace(groups=hashes if groups else None, notes=tuple(notes))


def _read(found: dict[str, FilesByFolder], files: list[str], config: DataConfig) -> Reading:
    names = sorted({_class_of(folder) for own in found.values() for folder in own})
    numbers = {
        split: np.searchsorted(names, list(map(_class_of, own))).repeat([*map(len, own.values())])
        for split, own in found.items()
    }
    labels, notices = number_classes(numbers, config.path, names), list[str]()
    training = spaced(list(chain(*found["train"].values())), GROUNDS_SAMPLED)
    fit = fit_for_files(config, len(files), spaced(files, SIZES_SAMPLED), training)
    is_mixed = len({file.lower().endswith(JPEG_SUFFIXES) for file in files}) > 1
    chunks = decode_all(files, len(files), fit, config, notices, mixed_formats=is_mixed)
    return Reading(labels, fit, chunks, notices)


def _files_by_folder(folders: list[str], listing: Listing) -> FilesByFolder:
    found = {}
    for folder in folders:
        ours = listing.outputs_seen
        if files := listing.images_in(folder):
            found[folder] = files
        elif listing.outputs_seen == ours:
            listing.faults.append(f"the class folder {folder} holds no images")
    return found


def _class_of(folder: str) -> str:
    return class_name(Path(folder).name)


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
