"""A user's data, decoded once and then mapped from the cache by every run and worker."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL
from filelock import FileLock
from numpy.typing import NDArray

from warpsweep.cache import cache_folder
from warpsweep.config import DataConfig
from warpsweep.data.copies import copy_notices
from warpsweep.data.dataset import Source, Split
from warpsweep.data.pixels import with_channels

log = logging.getLogger(__name__)

# Part of the cache's key: raise it whenever a file would be read as other values.
_READER_VERSION = 4
# Lossy formats leave grey with a trace of colour.
_GREY_TOLERANCE = 3
_DARKEST_EXPECTED = 16


class Reading(NamedTuple):
    """What a reader made of the user's files."""

    classes: tuple[str, ...]
    labels: dict[str, NDArray[np.int32]]  # By split.
    chunks: list[NDArray[np.uint8]]  # The splits' images end to end, some grey and some RGB.
    notices: list[str]
    name_of: Callable[[int], str]  # From an image's place in the chunks to its name in a message.


def stored_source(
    config: DataConfig, origins: Iterable[str | Path], read: Callable[[], Reading]
) -> Source:
    """`read` is called only if a file in `origins` has changed. Its notices are given each time."""
    identity = config.model_dump(include={"source", "path", "name", "label", "size"})
    folder = cache_folder("decoded", _digest([ascii(identity)]))
    stamp = f"{_digest(map(_stamp, origins))} {_READER_VERSION} {PIL.__version__}"
    # Workers that share a machine wait for the first of them, and then map what it wrote.
    with FileLock(folder / "lock"):
        record = _current_record(folder, stamp) or _store(folder, stamp, read)
        splits = _map_splits(folder, record["shape"], record["counts"])
    for notice in record["notices"]:
        log.warning(notice)
    return Source(tuple(record["classes"]), **splits)


def _current_record(folder: Path, stamp: str) -> dict[str, Any] | None:
    try:
        record: dict[str, Any] = json.loads((folder / "record.json").read_text())
        _map_splits(folder, record["shape"], record["counts"])  # Fails if a file is cut short.
    except (OSError, ValueError, KeyError):
        return None
    return record if record["stamp"] == stamp else None


def _store(folder: Path, stamp: str, read: Callable[[], Reading]) -> dict[str, Any]:
    classes, labels, chunks, notices, name_of = read()
    for name in ("record.json", "pixels", "labels"):
        (folder / name).unlink(missing_ok=True)  # Not overwritten: others may have them mapped.
    if all(chunk.max() < _DARKEST_EXPECTED for chunk in chunks):
        notices.append(
            "every image is nearly black. If they use only the low bits of their 8 or 16, "
            "save them stretched to the whole range"
        )
    shape = (*chunks[0].shape[1:3], 1 if all(map(_is_grey, chunks)) else 3)
    with (folder / "pixels").open("wb") as out:
        out.writelines(with_channels(chunk, shape[-1]).tobytes() for chunk in chunks)
    chunks.clear()
    np.concatenate(list(labels.values()), dtype=np.int32).tofile(folder / "labels")

    counts = {split: len(values) for split, values in labels.items()}
    notices += copy_notices(_map_splits(folder, shape, counts), classes, name_of)
    record = {"stamp": stamp, "classes": classes, "shape": shape, "counts": counts}
    record["notices"] = notices
    (folder / "record.json").write_text(json.dumps(record))
    return record


def _map_splits(
    folder: Path, image_shape: Iterable[int], counts: Mapping[str, int]
) -> dict[str, Split]:
    total = sum(counts.values())
    everything = Split(
        np.asarray(np.memmap(folder / "pixels", np.uint8, "r", shape=(total, *image_shape))),
        np.array(np.memmap(folder / "labels", np.int32, "r", shape=total)),
    )
    return {
        split: everything.select(slice(end - count, end))
        for (split, count), end in zip(counts.items(), accumulate(counts.values()), strict=True)
    }


def _is_grey(images: NDArray[np.uint8]) -> bool:
    first, *others = np.moveaxis(images, -1, 0)
    return all(np.abs(first.astype(np.int16) - other).max() <= _GREY_TOLERANCE for other in others)


def _stamp(path: str | Path) -> str:
    """The change time moves even when a copy restores the modification time."""
    stat = os.stat(path)  # noqa: PTH116  A Path for each of 600,000 files would take seconds.
    return f"{path!a} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}\n"


def _digest(lines: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(line.encode())
    return digest.hexdigest()[:32]
