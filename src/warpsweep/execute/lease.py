"""How a command and its workers talk, on any executor: through files in the sweep's folder.

The command keeps renewing a lease. A worker that finds it withdrawn, or no longer renewed, saves
its trials and stops. Workers report their progress beside it.
"""

import itertools
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from warpsweep.store import SweepFolder

_RENEWAL_SECONDS = 1.0
_LAPSE_SECONDS = 15.0


@dataclass(frozen=True)
class Lease:
    sweep: Path
    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / "lease"

    def withdraw(self) -> None:
        self.file.unlink(missing_ok=True)

    def report(self, pack: int, epochs: float) -> None:
        with suppress(OSError):  # Only the display depends on it.
            (self.folder / f"{pack}.epochs").write_text(str(epochs))

    def reports(self) -> dict[int, float | None]:
        """The epochs done by each pack that has a step to save; None if caught half written."""
        found: dict[int, float | None] = {}
        for path in self.folder.glob("*.epochs"):
            text = path.read_text()
            found[int(path.stem)] = float(text) if text else None
        return found

    def forget(self, pack: int) -> None:
        (self.folder / f"{pack}.epochs").unlink(missing_ok=True)


@contextmanager
def hold_lease(sweep: Path, under: Path | None = None) -> Iterator[Lease]:
    """Needs the sweep's lock, or a private folder. It withdraws the lease of a killed command."""
    lease = Lease(sweep, (under or SweepFolder(sweep).records) / "live" / secrets.token_hex(6))
    shutil.rmtree(lease.folder.parent, ignore_errors=True)
    lease.folder.mkdir(parents=True)
    lease.file.write_text("0")
    released = threading.Event()

    def renew() -> None:
        for count in itertools.count(1):
            if released.wait(_RENEWAL_SECONDS):
                return
            # In place: that needs no free space, and cannot bring back a withdrawn lease.
            with suppress(OSError), lease.file.open("r+") as file:
                file.write(str(count))

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield lease
    finally:
        released.set()
        shutil.rmtree(lease.folder.parent, ignore_errors=True)


class LeaseWatch:
    """A worker's view. It reads the content, as file times lag on NFS and clocks disagree."""

    def __init__(self, lease: Lease) -> None:
        self._lease, self._content, self._changed = lease, "", time.monotonic()

    def has_ended(self) -> bool:
        try:
            content = self._lease.file.read_text()
        except OSError:
            return True
        if content != self._content:
            self._content, self._changed = content, time.monotonic()
        return time.monotonic() - self._changed > _LAPSE_SECONDS
