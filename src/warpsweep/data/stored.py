"""A data set's image files as one array, decoded once and then kept in the cache."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import PIL
from filelock import FileLock
from numpy.typing import NDArray

from warpsweep.cache import cache_folder
from warpsweep.config import DataConfig
from warpsweep.data.decoding import decode_chunks
from warpsweep.data.files import some_of
from warpsweep.data.pixels import File, Size, upright_size, with_channels
from warpsweep.data.sizes import (
    SIZES_SAMPLED,
    check_limits,
    choose_size,
    requested_size,
    resizing_notice,
)

log = logging.getLogger(__name__)

# Part of the cache's key: raise it whenever a file would decode to other values.
_DECODER_VERSION = 2
# Lossy formats leave grey with a trace of colour.
_GREY_TOLERANCE = 3
_DARKEST_EXPECTED = 16


def load_images(
    files: Callable[[], Iterable[File]], count: int, origins: Sequence[str], config: DataConfig
) -> NDArray[np.uint8]:
    """(count, H, W, C) from `files()`, which is called only if one of `origins` has changed."""
    requested = requested_size(config)
    folder = cache_folder("decoded", _digest([ascii((config.path, config.name, requested))]))
    stamp = _digest(map(_stamp, origins)) + f"-{_DECODER_VERSION}-{PIL.__version__}"
    pixels, record = folder / "pixels", folder / "record.json"
    # Workers that share a machine wait for the first of them, and then read what it wrote.
    with FileLock(folder / "lock"):
        if not _is_current(record, stamp, pixels):
            record.unlink(missing_ok=True)
            pixels.unlink(missing_ok=True)  # Not overwritten, since others may have it mapped.
            sample = islice(files(), 0, None, count // SIZES_SAMPLED + 1)
            size = requested or choose_size([upright_size(file) for file in sample])
            check_limits(count, size)
            log.info(f"Decoding {count:,} images")
            shape, notices = _decode_into(pixels, files(), count, size, bool(requested))
            record.write_text(json.dumps({"stamp": stamp, "shape": shape, "notices": notices}))
        known = json.loads(record.read_text())
        for notice in known["notices"]:
            log.warning(notice)
        return np.asarray(np.memmap(pixels, np.uint8, "r", shape=tuple(known["shape"])))


def _is_current(record: Path, stamp: str, pixels: Path) -> bool:
    try:
        known = json.loads(record.read_text())
        return bool(known["stamp"] == stamp and np.prod(known["shape"]) == pixels.stat().st_size)
    except (OSError, ValueError):
        return False


def _decode_into(
    path: Path, files: Iterable[File], count: int, size: Size, size_was_requested: bool
) -> tuple[tuple[int, ...], list[str]]:
    chunks = list(decode_chunks(files, count, size))
    channels = 1 if all(is_grey(chunk.images) for chunk in chunks) else 3
    with path.open("wb") as out:
        out.writelines(with_channels(chunk.images, channels).data for chunk in chunks)

    notices = []
    if (resized := sum(chunk.resized for chunk in chunks)) and not size_was_requested:
        notices.append(resizing_notice(resized, count, size))
    if animated := [name for chunk in chunks for name in chunk.with_more_frames]:
        notices.append(f"only the first frame or page is used of {some_of(animated)}")
    if all(chunk.images.max() < _DARKEST_EXPECTED for chunk in chunks):
        notices.append(
            "every image is nearly black. If they use only the low bits of their 8 or 16, "
            "save them stretched to the whole range"
        )
    return (count, *size, channels), notices


def is_grey(images: NDArray[np.uint8]) -> bool:
    first, *others = np.moveaxis(images, -1, 0)
    return all(np.abs(first.astype(np.int16) - other).max() <= _GREY_TOLERANCE for other in others)


def _stamp(path: str) -> str:
    """The change time moves even when a copy restores the modification time."""
    stat = Path(path).stat()
    return f"{path!a} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}\n"


def _digest(lines: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(line.encode())
    return digest.hexdigest()[:32]
