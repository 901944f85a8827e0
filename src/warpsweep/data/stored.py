"""A user's data, decoded once and then mapped from the cache by every run and worker."""

import hashlib
import json
import logging
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL
from filelock import FileLock
from numpy.typing import NDArray

from warpsweep.cache import cache_folder
from warpsweep.config import DataConfig
from warpsweep.data.dataset import Chunk, Source, Split
from warpsweep.data.fitting import Fit
from warpsweep.data.labels import Labels
from warpsweep.data.pixels import with_channels

log = logging.getLogger(__name__)

# Part of the cache's key: raise it whenever a file would be read as other values.
_READER_VERSION = 8
# Lossy formats leave grey with a trace of colour.
_GREY_TOLERANCE = 3
_DARKEST_EXPECTED = 16
_FILES = "record.json", "pixels", "labels", "digests"
_BYTES_A_READ = 2**20


class Reading(NamedTuple):
    """What a reader makes of the user's files."""

    labels: Labels
    fit: Fit
    chunks: Iterable[Chunk]  # The splits' images end to end.
    notices: list[str]  # Whole once the chunks have been read.
    is_published: bool = False


def stored_source(
    config: DataConfig,
    stamps: Iterable[str],
    read: Callable[[], Reading],
    name_of: Callable[[int], str] | None = None,
) -> Source:
    """`read` is called only if one of `stamps` has changed. Its notices are given each time."""
    of_splits = {"val_fraction", "test_fraction", "split_seed", "split_version", "group"}
    identity = config.model_dump(exclude={*of_splits, "code_digest"})
    folder = cache_folder("decoded", _digest([ascii(identity)]))
    stamp = f"{_digest(stamps)} {_READER_VERSION} {PIL.__version__}"
    # Workers that share a machine wait for the first of them, and then map what it wrote.
    with FileLock(folder / "lock"):
        if not _is_whole_and_current(folder, stamp):
            _store(folder, read())
            (folder / "seal").write_text(f"{stamp} {_checksum(folder)}")
        record = json.loads((folder / "record.json").read_bytes())
        images = np.asarray(np.memmap(folder / "pixels", np.uint8, "r", shape=record["shape"]))
        labels = np.fromfile(folder / "labels", np.int32)
        digests = np.fromfile(folder / "digests", np.uint64)

    def name_by_split(place: int) -> str:
        for split, count in record["counts"].items():
            if place < count:
                return f"{split} image {place}"
            place -= count
        raise IndexError(place)

    source = Source(
        *(tuple(record["classes"]), Split(images, labels), record["counts"], digests),
        ground=record["ground"] and tuple(record["ground"]),
        was_resized=record["was_resized"],
        is_published=record["is_published"],
        name_of=name_of or name_by_split,
    )
    for notice in record["notices"]:
        log.warning(notice)
    _notice_conflicting_labels(source, digests)
    return source


def _is_whole_and_current(folder: Path, stamp: str) -> bool:
    with suppress(OSError, ValueError):
        sealed, _, checksum = (folder / "seal").read_text().rpartition(" ")
        return sealed == stamp and int(checksum) == _checksum(folder)
    return False


def _checksum(folder: Path) -> int:
    checksum = 0
    for name in _FILES:
        with (folder / name).open("rb") as file:
            while block := file.read(_BYTES_A_READ):
                checksum = zlib.crc32(block, checksum)
    return checksum


def _store(folder: Path, reading: Reading) -> None:
    for name in ("seal", *_FILES):
        (folder / name).unlink(missing_ok=True)  # Not overwritten: others may have them mapped.
    labels, notices = reading.labels, reading.notices
    shapes, digests, brightest, is_grey = [], [], 0, True
    any_resized = False
    # The images go straight to the disk, although only the last may show that they need colour.
    with (folder / "pixels").open("wb") as pixels:
        for images, own, was_resized in reading.chunks:
            any_resized |= was_resized
            pixels.write(np.ascontiguousarray(images).data)
            shapes.append(images.shape)
            digests.append(own)
            brightest, is_grey = max(brightest, int(images.max())), is_grey and _is_grey(images)
    channels = 1 if is_grey else 3
    if any(shape[-1] != channels for shape in shapes):
        _rewrite_with_channels(folder / "pixels", shapes, channels)
    if brightest < _DARKEST_EXPECTED:
        notices.append(
            "every image is nearly black. If they use only the low bits of their 8 or 16, "
            "save them stretched to the whole range"
        )
    np.concatenate(digests).tofile(folder / "digests")
    np.concatenate(list(labels.by_split.values()), dtype=np.int32).tofile(folder / "labels")
    record = {
        "classes": labels.classes,
        "shape": (sum(map(len, digests)), *reading.fit.size, channels),
        "counts": {split: len(values) for split, values in labels.by_split.items()},
        "was_resized": any_resized,
        "ground": reading.fit.ground,
        "is_published": reading.is_published,
        "notices": labels.notices + notices,
    }
    (folder / "record.json").write_text(json.dumps(record))


def _rewrite_with_channels(path: Path, shapes: list[tuple[int, ...]], channels: int) -> None:
    with path.open("rb") as mixed, path.with_suffix(".new").open("wb") as uniform:
        for shape in shapes:
            images = np.fromfile(mixed, np.uint8, np.prod(shape)).reshape(shape)
            uniform.write(with_channels(images, channels).tobytes())
    path.with_suffix(".new").replace(path)


def _notice_conflicting_labels(source: Source, digests: NDArray[np.uint64]) -> None:
    labels = source.examples.labels
    _, first, distinct = np.unique(digests, return_index=True, return_inverse=True)
    if len(conflicts := np.flatnonzero(labels != labels[first[distinct]])):
        pair = int(first[distinct[conflicts[0]]]), int(conflicts[0])
        example = " and ".join(f"{source.name_of(n)} ('{source.classes[labels[n]]}')" for n in pair)
        log.warning(
            f"{len(conflicts):,} image(s) are copies of one in another class, such as {example}"
        )


def _is_grey(images: NDArray[np.uint8]) -> bool:
    first, *others = np.moveaxis(images, -1, 0)
    return all(np.abs(first.astype(np.int16) - other).max() <= _GREY_TOLERANCE for other in others)


def file_stamps(paths: Iterable[str | Path]) -> Iterator[str]:
    """The change time moves even when a copy restores the modification time."""
    for path in paths:
        stat = os.stat(path)  # noqa: PTH116  A Path for each of 600,000 files would take seconds.
        yield f"{path!a} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}\n"


def _digest(lines: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(line.encode())
    return digest.hexdigest()[:32]
