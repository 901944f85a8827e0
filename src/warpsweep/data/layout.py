"""What the folders above a user's images stand for: splits, classes, and groups within a class."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from warpsweep.config import DataConfig
from warpsweep.data.dataset import SPLIT_NAMES
from warpsweep.data.files import Listing, some_of
from warpsweep.data.labels import class_name
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

# A word in names such as seg_train, TestData, trainingset and holdout.
_SPLIT_HINT = re.compile(
    r"\b(train|val|test|eval|dev|holdout)(?:ing|id|idation|uation)?(?: ?(?:set|data|images))?\b"
)
_SPLIT_ALONE = re.compile(
    r"(train|val|test|eval|dev|holdout)(?:ing|id|idation|uation)?"
    r"(?:[ _-]?(?:set|data|images|imgs|files|png|jpe?g))?1?"
)
# With fewer, a split could get none, and they are likelier to be batches than sources.
_LEAST_GROUPS = 5

FilesByFolder = Mapping[str, Sequence[str]]


def split_folders(root: str, version: int) -> dict[str, str]:
    """By split, the folder that holds its class folders. That is `root` if it has no splits."""
    folders = {Path(folder).name: folder for folder in subfolders(root)}
    hints = {name: hint for name in folders if (hint := _hint(name))}
    hints |= _paired_names(list(folders)) if version > 1 else {}
    # A folder named "train" that holds images, not folders, is a class: the vehicle.
    nested = [name for name in hints if subfolders(folders[name])]
    named = {name: SPLIT_NAMES[name.lower()] for name in nested if name.lower() in SPLIT_NAMES}
    # test_tube and test_strip may well be classes, but hardly Train_png and Test_png.
    suspects = list(hints) if len(set(hints.values())) > 1 else []
    found = f"the folders {', '.join(suspects)} in {root} look like splits"
    if suspects and version > 1:
        has_val = not {"val", "dev"}.isdisjoint(hints.values())
        meant = {"dev": "val", "holdout": "test", "eval": "test" if has_val else "val"}
        guessed = {name: meant.get(hints[name], hints[name]) for name in nested}
        guessed = {name: split for name, split in guessed.items() if split not in named.values()}
        uses = Counter(guessed.values())
        others = (folder for name, folder in folders.items() if name not in hints)
        if "train" in named.values() or not any(map(subfolders, others)):
            named |= {name: split for name, split in guessed.items() if uses[split] == 1}
    if version > 1 and "train" not in named.values():
        # Kaggle's unlabelled images often lie in test/unknown/.
        if nested and all(_is_split_name(n) and not subfolders(folders[n])[1:] for n in nested):
            return {"train": root}
    elif version > 1 and len(named) == 1:
        _refuse_if_train_may_be_a_class(folders, hints, *named)
    if not named:
        if suspects and nested:
            raise InputError(f"{found}, not classes. Name them train, val and test")
        if suspects and len(suspects) == len(folders):
            raise InputError(
                f"{found}, but hold no class folders. Arrange them as train/CLASS/IMAGE"
            )
        return {"train": root}
    if "train" not in named.values() or len(set(named.values())) < len(named):
        raise InputError(
            f"data.path={root} needs one train folder and at most one each of val and test, "
            f"but has {', '.join(nested)}"
        )
    for name in sorted(folders):
        if name not in named:
            log.warning(f"skipped {folders[name]}: it is not a split with one folder a class")
        elif name.lower() not in SPLIT_NAMES:
            log.info(f"{folders[name]} is taken for the {named[name]} split")
    return {split: folders[name] for name, split in named.items()}


def _refuse_if_train_may_be_a_class(
    folders: dict[str, str], hints: dict[str, str], train: str
) -> None:
    others = (folder for name, folder in folders.items() if name not in hints)
    if alike := [one for one in others if subfolders(one) and Listing().images_in(one)]:
        raise InputError(
            f"{folders[train]} could be the training split, or a class like {some_of(alike)}. "
            "If it is the split, give it as data.path. If it is a class, rename it"
        )


def _paired_names(names: Sequence[str]) -> dict[str, str]:
    """Names that differ only in their split, as mnisttrain and mnisttest do."""
    by_spelling, hints = {name.lower(): name for name in names}, dict[str, str]()
    for spelt, name in by_spelling.items():
        for word, split in SPLIT_NAMES.items():
            if split != "train" and "train" in spelt:
                twin = by_spelling.get(spelt.replace("train", word))
                hints |= {name: "train", twin: split} if twin else {}
    return hints


def subfolders(folder: str) -> list[str]:
    return Listing().contents(folder)[0]


def without_unlabelled_splits(folders: Sequence[str]) -> list[str]:
    """Less a `test` beside the classes. Yet `valid` may well be a class, and so are `test` beside
    `control` alone, and `test1` beside `test2`."""
    names = [Path(folder).name.lower() for folder in folders]
    splits = {n for n in names if _is_split_name(n) and not n.startswith(("train", "dev"))}
    splits -= {name for name in splits if name.endswith("1") and f"{name[:-1]}2" in names}
    splits = set() if splits == {"valid"} else splits
    kept = [folder for folder, name in zip(folders, names, strict=True) if name not in splits]
    for folder in sorted(set(folders) - set(kept)) if kept[1:] else []:
        log.warning(
            f"skipped {folder}: it is named like a split, but has no class folders. If it is a "
            "class, move all the classes into a folder named train"
        )
    return kept if kept[1:] else list(folders)


def group_names(
    config: DataConfig, files: FilesByFolder, training: Iterable[str], notes: list[str]
) -> list[str]:
    """Each file's writer, patient or source, or none at all. `files` is by class folder."""
    if config.group not in ("auto", "none"):
        return _matched(config, [file for own in files.values() for file in own])
    pooled: list[str] = []
    sources = {folder: _sources(folder, own, pooled) for folder, own in files.items()}
    for notice in pooled[:1]:
        log.warning(notice)
    counts = {folder: len(set(sources[folder]) - {""}) for folder in training}
    if config.group == "none" or max(counts.values()) < 2:
        return []
    if few := [folder for folder, count in counts.items() if count < _LEAST_GROUPS]:
        log.warning(
            f"subfolders are not taken for groups, as there are fewer than {_LEAST_GROUPS} in "
            f"{some_of(few)}. If each holds one writer's or patient's images, "
            "add 'data.group=([^/]+)/[^/]+$'"
        )
        notes.append(
            f"Images of one subfolder are in several splits, since {len(few):,} class(es) have "
            f"fewer than {_LEAST_GROUPS} subfolders. If those are sources, scores are too high: "
            "set data.group."
        )
        return []
    # A file that lies directly in its class's folder is a group of its own.
    return [
        source or _relative(config, file)
        for folder, own in files.items()
        for source, file in zip(sources[folder], own, strict=True)
    ]


def _sources(folder: str, files: Sequence[str], notices: list[str]) -> list[str]:
    """The subfolder that each file is in, or "". One named like a split is looked through."""
    parents = [file[len(folder) + 1 :].rpartition(os.sep)[0] for file in files]
    paths = {parent: Path(parent).parts for parent in set(parents)}
    hints = {path[0]: hint for path in paths.values() if path and (hint := _hint(path[0]))}
    # Dev_Patel and Val_Kilmer, among other writers, are writers.
    all_hint = all(path[0] in hints for path in paths.values() if path)
    are_splits = all_hint and len(set(hints.values())) > 1
    splits = set(hints) if are_splits else {n for n in hints if _is_split_name(n) and n[-1] != "1"}
    if splits:
        notices.append(
            f"{folder} is taken for a class, so its {' and '.join(sorted(splits))} are pooled and "
            "split afresh. To keep your own splits, arrange them as train/CLASS/IMAGE"
        )
    paths = {parent: path[bool(path) and path[0] in splits :] for parent, path in paths.items()}
    # A folder around them all, such as images/, is none.
    depth = len(
        list(takewhile(lambda level: len(set(level)) == 1, zip(*paths.values(), strict=False)))
    )
    names = {p: class_name("".join(path[depth:][:1])).casefold() for p, path in paths.items()}
    return [names[parent] for parent in parents]


def _matched(config: DataConfig, files: Sequence[str]) -> list[str]:
    """The name is tried first, so that `^([^_]+)_` does not take in the class's folder."""
    pattern, paths = re.compile(config.group), [_relative(config, file) for file in files]
    matches = [pattern.search(path.rpartition("/")[2]) or pattern.search(path) for path in paths]
    if unmatched := [path for path, match in zip(paths, matches, strict=True) if not match]:
        raise InputError(
            f"data.group={config.group} does not match {len(unmatched):,} file(s): "
            f"{some_of(unmatched)}. It is auto, none, or a regular expression"
        )
    names = ["/".join(filter(None, match.groups() or [match[0]])) for match in matches if match]
    log.info(f"data.group puts {paths[0]} in the group '{names[0]}'")
    return names


def _relative(config: DataConfig, file: str) -> str:
    return class_name(file[len(str(config.path)) :].replace(os.sep, "/").lstrip("/"))


def _hint(name: str) -> str | None:
    """The split that a word of `name` points to."""
    found = _SPLIT_HINT.search(re.sub(r"[^A-Za-z]|(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return found[1] if found else None


def _is_split_name(name: str) -> bool:
    return bool(_SPLIT_ALONE.fullmatch(name.lower()))
