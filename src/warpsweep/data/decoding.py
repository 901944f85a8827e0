"""Decode many image files, on every core once that pays."""

import logging
import os
import signal
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpsweep.config import DataConfig
from warpsweep.data.files import some_of
from warpsweep.data.pixels import File, Size, decode, stack, with_channels
from warpsweep.data.sizes import resizing_notices

log = logging.getLogger(__name__)

# Starting the processes costs about half of this.
_SECONDS_WORTH_SHARING = 1.5
_SECONDS_A_CHUNK = 0.1


class Chunk(NamedTuple):
    images: NDArray[np.uint8]  # With one channel if no file was stored in colour.
    resized: int
    with_more_frames: list[str]
    seconds: float

    @property
    def was_quick(self) -> bool:
        return self.seconds < _SECONDS_A_CHUNK / 2


def decode_images(
    files: Sequence[str | os.PathLike[str]], image_shape: Sequence[int]
) -> NDArray[np.uint8]:
    """(N, H, W, C): exactly what a trial of that (H, W, C) saw, or would see, of these files."""
    height, width, channels = image_shape
    images = np.empty((len(files), height, width, channels), np.uint8)
    done = 0
    for chunk in _decode_chunks((os.fspath(file) for file in files), len(files), (height, width)):
        images[done : done + len(chunk.images)] = with_channels(chunk.images, channels)
        done += len(chunk.images)
    return images


def decode_all(
    files: Iterable[File], count: int, size: Size, config: DataConfig, notices: list[str]
) -> list[NDArray[np.uint8]]:
    """A data set's images in chunks. Adds to `notices` what was done to them."""
    log.info(f"Decoding {count:,} images")
    chunks = list(_decode_chunks(files, count, size))
    notices += resizing_notices(config, sum(chunk.resized for chunk in chunks), count, size)
    if animated := [name for chunk in chunks for name in chunk.with_more_frames]:
        notices.append(f"only the first frame or page is used of {some_of(animated)}")
    return [chunk.images for chunk in chunks]


def _decode_chunks(files: Iterable[File], count: int, size: Size) -> Iterator[Chunk]:
    """In order. Where the chunks end depends on the clock, but no pixel does."""
    files, length = iter(files), 1
    while batch := list(islice(files, length)):
        chunk = _decode_chunk(batch, size)
        yield chunk
        count -= length
        if chunk.was_quick:
            length *= 2
        elif count * chunk.seconds / length > _SECONDS_WORTH_SHARING:
            yield from _decode_in_processes(files, length, size)


def _decode_in_processes(files: Iterator[File], length: int, size: Size) -> Iterator[Chunk]:
    """Small files spend their time in Python, so threads would not help.

    Unlike multiprocessing, loky neither forks a process that has threads nor imports the user's
    script again.
    """
    from loky import ProcessPoolExecutor, cpu_count

    workers = cpu_count()
    pool = ProcessPoolExecutor(
        workers,
        timeout=10,  # Idle workers leave, even if this process is killed.
        env={"OPENBLAS_NUM_THREADS": "1"},
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    pending: deque[Future[Chunk]] = deque()
    try:
        while batch := list(islice(files, length)):
            pending.append(pool.submit(_decode_chunk, batch, size))
            if len(pending) > 3 * workers:
                yield (chunk := pending.popleft().result())
                # The length may come from one slow chunk, such as the first, which loads Pillow.
                if chunk.was_quick:
                    length = max(length, 2 * len(chunk.images))
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(kill_workers=True)


def _decode_chunk(files: list[File], size: Size) -> Chunk:
    start = time.perf_counter()
    decoded = [decode(file, size) for file in files]
    return Chunk(
        stack([each.image for each in decoded]),
        sum(each.was_resized for each in decoded),
        [str(file) for file, each in zip(files, decoded, strict=True) if each.has_more_frames],
        time.perf_counter() - start,
    )
