"""Decode many image files, on every core once that pays."""

import logging
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from warpsweep.config import DataConfig
from warpsweep.config.data import FitName
from warpsweep.data.dataset import Chunk
from warpsweep.data.files import refuse_all, some_of
from warpsweep.data.fitting import Colour, Fit
from warpsweep.data.pixels import File, decode, read_image, stack, upright_size, with_channels
from warpsweep.data.sizes import resizing_notices, settle_fit
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

Made = TypeVar("Made")

# Starting the processes costs about half of this.
_SECONDS_WORTH_SHARING = 1.5
_SECONDS_A_CHUNK = 0.1
_SIDE_FOR_GROUND = 64
# Among JPEGs, a shrunk one serves to tell copies. Only a whole one equals its copy as a PNG.
_SIDE_IDENTIFIED, _WHOLE = 128, 2**16


class _Decoded(NamedTuple):
    chunk: Chunk | None  # None if a file is damaged.
    resized: int
    with_more_frames: list[str]
    faults: list[str]


class _Timed(NamedTuple, Generic[Made]):
    made: Made
    length: int
    seconds: float

    @property
    def was_quick(self) -> bool:
        return self.seconds < _SECONDS_A_CHUNK / 2


def decode_images(
    files: Sequence[str | os.PathLike[str]],
    image_shape: Sequence[int],
    how: FitName = "stretch",
    ground: Colour | None = None,
) -> NDArray[np.uint8]:
    """(N, H, W, C): exactly what a trial of that (H, W, C) saw, or would see, of these files."""
    height, width, channels = image_shape
    images = np.empty((len(files), height, width, channels), np.uint8)
    done, names = 0, (os.fspath(file) for file in files)
    for chunk in _chunks(names, len(files), Fit((height, width), how, ground), None, []):
        images[done : done + len(chunk.images)] = with_channels(chunk.images, channels)
        done += len(chunk.images)
    return images


def fit_for_files(
    config: DataConfig, count: int, sample: Sequence[File], training: Sequence[File]
) -> Fit:
    """The size comes from `sample`, and the colour to pad with from `training`."""

    def readable(read: Callable[[File], Made], files: Iterable[File]) -> Iterator[Made]:
        for file in files:
            with suppress(InputError):  # It is named later, with all the others.
                yield read(file)

    return settle_fit(
        config,
        count,
        lambda: list(readable(upright_size, sample)) or [(1, 1)],
        readable(partial(read_image, side=_SIDE_FOR_GROUND), training),
    )


def decode_all(
    files: Iterable[File],
    count: int,
    fit: Fit,
    config: DataConfig,
    notices: list[str],
    *,
    mixed_formats: bool = False,
) -> Iterator[Chunk]:
    """A data set's images. After the last chunk, `notices` says what was done to them."""
    log.info(f"Decoding {count:,} images")
    return _chunks(
        files, count, fit, config, notices, _WHOLE if mixed_formats else _SIDE_IDENTIFIED
    )


def _chunks(
    files: Iterable[File],
    count: int,
    fit: Fit,
    config: DataConfig | None,
    notices: list[str],
    identified_at: int = 0,
) -> Iterator[Chunk]:
    resized, animated, faults = 0, list[str](), list[str]()
    for decoded in map_chunks(partial(_decode_chunk, fit, identified_at), files, count):
        resized += decoded.resized
        animated += decoded.with_more_frames
        faults += decoded.faults
        if decoded.chunk and not faults:
            yield decoded.chunk
    refuse_all(faults, "files cannot be used")
    notices += resizing_notices(config, resized, count, fit) if config else []
    if animated:
        notices.append(f"only the first frame or page is used of {some_of(animated)}")


def _decode_chunk(fit: Fit, identified_at: int, files: list[File]) -> _Decoded:
    images, digests, resized, animated, faults = [], [], 0, [], []
    for file in files:
        try:
            image, has_more_frames, digest = decode(file, fit.side_read, identified_at)
        except InputError as error:
            faults.append(str(error))
            continue
        images.append(fit.apply(image))
        digests.append(digest)
        resized += image.size != fit.size[::-1]
        animated += [str(file)] * has_more_frames
    chunk = None if faults else Chunk(stack(images), np.array(digests, np.uint64), resized > 0)
    return _Decoded(chunk, resized, animated, faults)


def map_chunks(
    function: Callable[[list[File]], Made], files: Iterable[File], count: int
) -> Iterator[Made]:
    """In order. Where the chunks end depends on the clock, so no result may."""
    files, length = iter(files), 1
    while batch := list(islice(files, length)):
        yield (timed := _timed(function, batch)).made
        count -= length
        if timed.was_quick:
            length *= 2
        elif count * timed.seconds / length > _SECONDS_WORTH_SHARING:
            yield from _map_in_processes(function, files, length)


def _map_in_processes(
    function: Callable[[list[File]], Made], files: Iterator[File], length: int
) -> Iterator[Made]:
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
    pending: deque[Future[_Timed[Made]]] = deque()
    try:
        while batch := list(islice(files, length)):
            pending.append(pool.submit(_timed, function, batch))
            if len(pending) > 3 * workers:
                yield (timed := pending.popleft().result()).made
                # The length may come from one slow chunk, such as the first, which loads Pillow.
                if timed.was_quick:
                    length = max(length, 2 * timed.length)
        while pending:
            yield pending.popleft().result().made
    finally:
        pool.shutdown(kill_workers=True)


def _timed(function: Callable[[list[File]], Made], files: list[File]) -> _Timed[Made]:
    start = time.perf_counter()
    return _Timed(function(files), len(files), time.perf_counter() - start)
