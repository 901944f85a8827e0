"""Output that cannot stop a command when nobody reads it, and that shows slow work going on."""

import io
import logging
import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")
_MANY_TRIALS = 500


class _Unread(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:  # The reader has left, as `| head` does.
            return len(data)


def outlive_readers() -> None:
    # A closed stream's number would go to the next file opened, and libraries would print into it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for descriptor, name in (1, "stdout"), (2, "stderr"):
        stream = getattr(sys, name)
        with suppress(io.UnsupportedOperation):  # One that is no file has no reader to lose.
            raw = _Unread(stream.fileno() if stream else descriptor, "w", closefd=False)
            encoding = stream and stream.encoding
            text = io.TextIOWrapper(
                io.BufferedWriter(raw), encoding, "backslashreplace", None, True
            )
            setattr(sys, name, text)


def counted_off(items: Iterable[Item], count: int, doing: str) -> Iterator[Item]:
    """For work on each trial before training: say what it is, and then each fifth of the way."""
    for done, item in enumerate(items):
        if count >= _MANY_TRIALS and done % math.ceil(count / 5) == 0:
            log.info(f"{doing} {count:,} trials" + (f": {done / count:.0%}" if done else ""))
        yield item
