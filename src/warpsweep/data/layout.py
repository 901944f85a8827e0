"""Tell a folder of splits from a folder of classes, and refuse what could be either."""

import logging
import re
from pathlib import Path

from warpsweep.data.dataset import SPLIT_NAMES
from warpsweep.data.files import Listing
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

# A word in names such as seg_train, TestData, trainingset and holdout.
_SPLIT_HINT = re.compile(
    r"\b(train|val|test|eval|dev|holdout)(?:ing|id|idation|uation)?(?:set|data|images)?\b"
)


def split_folders(root: str) -> dict[str, str]:
    """By split, the folder that holds its class folders. That is `root` if it has no splits."""
    folders = {Path(folder).name: folder for folder in subfolders(root)}
    # A folder named "train" that holds images, not folders, is a class: the vehicle.
    named = {
        name: SPLIT_NAMES[name.lower()]
        for name, folder in folders.items()
        if name.lower() in SPLIT_NAMES and subfolders(folder)
    }
    if not named:
        _refuse_splits_as_classes(root, folders)
        _notice_splits_in_classes(list(folders.values()))
        return {"train": root}
    if "train" not in named.values() or len(set(named.values())) < len(named):
        raise InputError(
            f"data.path={root} needs one train folder and at most one each of val and test, "
            f"but has {', '.join(named)}"
        )
    for name in sorted(folders.keys() - named.keys()):
        log.warning(f"skipped {folders[name]}: it is not a split with one folder a class")
    return {split: folders[name] for name, split in named.items()}


def subfolders(folder: str) -> list[str]:
    return Listing().contents(folder)[0]


def _refuse_splits_as_classes(root: str, folders: dict[str, str]) -> None:
    if not (suspects := _named_like_splits(list(folders))):
        return
    found = f"the folders {', '.join(suspects)} in {root} look like splits"
    if any(subfolders(folders[name]) for name in suspects):
        raise InputError(f"{found}, not classes. Name them train, val and test")
    if len(suspects) == len(folders):
        raise InputError(f"{found}, but hold no class folders. Arrange them as train/CLASS/IMAGE")


def _notice_splits_in_classes(classes: list[str]) -> None:
    """One class stands for all, since listing each again would slow a large set."""
    for folder in classes[:1]:
        if inner := _named_like_splits([Path(each).name for each in subfolders(folder)]):
            log.warning(
                f"{folder} is taken for a class, so its {' and '.join(inner)} are pooled and split "
                "afresh. To keep your own splits, arrange them as train/CLASS/IMAGE"
            )


def _named_like_splits(names: list[str]) -> list[str]:
    """None, unless they name different splits: test_tube and test_strip may well be classes."""
    hints = {}
    for name in names:
        words = re.sub(r"[^A-Za-z]|(?<=[a-z])(?=[A-Z])", " ", name).lower()
        if hint := _SPLIT_HINT.search(words):
            hints[name] = hint[1]
    return list(hints) if len(set(hints.values())) > 1 else []
