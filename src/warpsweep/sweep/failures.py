"""Why a pack did not reach its end, in a form that any executor can carry back."""

import errno
import os
import traceback
from enum import Enum, auto
from typing import NamedTuple, Self

_FULL_DISK = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class LeaseEndedError(Exception):
    pass


class SignalledError(Exception):
    pass


class Cause(Enum):
    EXCEPTION = auto()
    MEMORY = auto()
    FULL_DISK = auto()
    LEASE_ENDED = auto()
    SIGNAL = auto()
    WORKER_LOST = auto()


class Failure(NamedTuple):
    cause: Cause
    summary: str
    details: str

    @classmethod
    def of(cls, error: BaseException, cause: Cause | None = None) -> Self:
        details = "".join(traceback.format_exception(error))
        summary = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
        # By their text, since Orbax and XLA have no exception types for these.
        if full := [reason for reason in _FULL_DISK if reason in details]:
            return cls(Cause.FULL_DISK, full[0], details)
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            cause = cause or Cause.MEMORY
        causes: dict[type, Cause] = {
            LeaseEndedError: Cause.LEASE_ENDED,
            SignalledError: Cause.SIGNAL,
        }
        return cls(cause or causes.get(type(error), Cause.EXCEPTION), summary, details)
