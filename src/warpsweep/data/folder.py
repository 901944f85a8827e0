"""A user's images, in one folder a class, with or without split folders above them."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from warpsweep.config import DataConfig
from warpsweep.data.dataset import Source, Split
from warpsweep.data.images import IMAGE_SUFFIXES, load_images
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

_SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_SYSTEM_FILES = {"__MACOSX", "Thumbs.db", "desktop.ini"}


def read_folder(config: DataConfig) -> Source:
    root = config.path
    if root is None or not root.is_dir():
        raise InputError("data=folder needs data.path, a folder that holds one folder a class")
    skipped: list[str] = []
    listing = {
        split: {name: _images_in(path, skipped) for name, path in _folders(folder, skipped).items()}
        for split, folder in _split_folders(root, skipped).items()
    }
    classes = _classes(root, listing)
    if skipped:
        log.warning(
            f"skipped {len(skipped)} item(s) that are not images in a class folder, "
            f"such as {', '.join(skipped[:3])}"
        )
    examples = [
        (split, classes.index(name), files)
        for split, by_class in listing.items()
        for name, files in by_class.items()
    ]
    size = (config.size, config.size) if isinstance(config.size, int) else config.size
    images = load_images([file for _, _, files in examples for file in files], size, root)

    splits, start = {}, 0
    for split in listing:
        labels = [label for owner, label, files in examples if owner == split for _ in files]
        splits[split] = Split(images[start : start + len(labels)], np.array(labels, np.int32))
        start += len(labels)
    _notice_copies(splits)
    return Source(classes, **splits)


def _notice_copies(splits: dict[str, Split]) -> None:
    """The user's own splits are kept as they are, but copies across them flatter the scores."""
    held_out = {name: split for name, split in splits.items() if name != "train"}
    trained_on = {hash(image.tobytes()) for image in splits["train"].images} if held_out else set()
    for name, split in held_out.items():
        if copies := sum(hash(image.tobytes()) in trained_on for image in split.images):
            log.warning(f"{copies:,} of the {split.size:,} {name} images are also in train")


def _split_folders(root: Path, skipped: list[str]) -> dict[str, Path]:
    folders = _folders(root, [])
    # A folder named "train" that holds images, not folders, is a class: the vehicle.
    named = {
        name: _SPLIT_NAMES[name.lower()]
        for name, path in folders.items()
        if name.lower() in _SPLIT_NAMES and _folders(path, [])
    }
    if not named:
        words = re.findall("[a-z]+", " ".join(folders).lower())
        hints = {_SPLIT_NAMES[word] for word in words if word in _SPLIT_NAMES}
        if len(hints) > 1 and all(_folders(path, []) for path in folders.values()):
            raise InputError(
                f"the folders in {root} look like splits, not classes: {', '.join(folders)}. "
                "Name them train, val and test"
            )
        return {"train": root}
    if "train" not in named.values() or len(set(named.values())) < len(named):
        raise InputError(
            f"data.path={root} needs one train folder and at most one each of val and test, "
            f"but has {', '.join(named)}"
        )
    for name in folders.keys() - named.keys():
        log.warning(f"skipped {folders[name]}: it is not a split with one folder a class")
    skipped.extend(entry.path for entry in _entries(root) if entry.name not in folders)
    return {split: folders[name] for name, split in named.items()}


def _classes(root: Path, listing: dict[str, dict[str, list[str]]]) -> tuple[str, ...]:
    classes = tuple(listing["train"])
    if len(classes) < 2:
        raise InputError(
            f"data.path={root} needs a folder for each of at least two classes, "
            f"but has {', '.join(classes) or 'none'}"
        )
    for split, by_class in listing.items():
        for name in sorted(by_class.keys() - classes):
            raise InputError(f"class '{name}' is in the {split} folder of {root} but not in train")
    return classes


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FILES]
    return sorted(visible, key=lambda entry: entry.name)


def _folders(parent: Path, skipped: list[str]) -> dict[str, Path]:
    entries = _entries(parent)
    skipped.extend(entry.path for entry in entries if not entry.is_dir())
    return {entry.name: Path(entry) for entry in entries if entry.is_dir()}


def _images_in(class_folder: Path, skipped: list[str]) -> list[str]:
    def walk(folder: Path | str) -> Iterator[str]:
        for entry in _entries(folder):
            if entry.is_dir():
                yield from walk(entry.path)
            elif entry.name.lower().endswith(IMAGE_SUFFIXES):
                yield entry.path
            else:
                skipped.append(entry.path)

    if not (files := list(walk(class_folder))):
        raise InputError(f"the class folder {class_folder} holds no images")
    return files
