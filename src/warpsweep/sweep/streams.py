"""Standard streams that cannot stop a command: work goes on when nobody reads its output."""

import io
import os
import sys
from contextlib import suppress
from typing import Any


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
