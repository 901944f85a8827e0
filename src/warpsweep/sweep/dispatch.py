"""Hand packs to an executor, deal with those that fail, and save them all on an interrupt."""

import itertools
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

from warpsweep.sweep.executors import Executor
from warpsweep.sweep.failures import Cause, Failure
from warpsweep.sweep.lease import Lease
from warpsweep.sweep.mirroring import Mirroring
from warpsweep.sweep.packs import Pack
from warpsweep.sweep.progress import ProgressDisplay
from warpsweep.sweep.trial import Trial

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_SAVE_SECONDS = 30


class Dispatcher:
    def __init__(self, executor: Executor, lease: Lease, mirror: Mirroring) -> None:
        self._executor, self._lease, self._mirror = executor, lease, mirror
        self._numbers = itertools.count()
        self._running: dict[int, tuple[Pack, Future[Failure | None]]] = {}
        self._ended: SimpleQueue[int] = SimpleQueue()

    def run(self, packs: Sequence[Pack]) -> None:
        with ProgressDisplay(packs) as self._progress:
            try:
                for pack in packs:
                    self._submit(pack)
                next_look = 0.0
                while self._running:
                    with suppress(Empty):
                        self._settle(*self._running.pop(self._ended.get(timeout=_POLL_SECONDS)))
                    if time.monotonic() >= next_look:
                        next_look = time.monotonic() + _POLL_SECONDS / 2
                        self._look()
            except BaseException:
                self._save_all()
                raise

    def _submit(self, pack: Pack) -> None:
        pack = replace(pack, number=next(self._numbers))
        future = self._executor.submit(pack)
        self._running[pack.number] = pack, future
        future.add_done_callback(lambda _: self._ended.put(pack.number))

    def _look(self) -> None:
        for number, epochs in self._lease.reports().items():
            if number in self._running and epochs is not None:
                pack, _ = self._running[number]
                self._mirror.follow(pack.trials)
                self._progress.set_epochs(pack.trials, epochs)
        self._mirror.poll()

    def _settle(self, pack: Pack, future: Future[Failure | None]) -> None:
        self._lease.forget(pack.number)
        error = future.exception()
        failure = Failure.of(error, Cause.WORKER_LOST) if error else future.result()
        left = [t for t in pack.trials if t.folder.read_result() is None] if failure else []
        if failure and left and not self._try_again(pack, left, failure):
            _record_failure(pack, left, failure)
            left = []
        done = [trial for trial in pack.trials if trial not in left]
        self._mirror.follow(done)
        self._progress.end_trials(done)

    def _try_again(self, pack: Pack, left: Sequence[Trial], failure: Failure) -> bool:
        match failure.cause:
            case Cause.FULL_DISK:
                raise OSError(f"{self._lease.sweep} cannot be written: {failure.summary}")
            case Cause.LEASE_ENDED if self._lease.file.exists():
                # This process was suspended, or the file system was slow.
                self._submit(replace(pack, trials=left))
            case Cause.MEMORY | Cause.EXCEPTION if len(left) > 1:
                # Halves need less memory, and they close in on the trials that are at fault.
                log.warning(f"a pack of {len(left)} goes on in halves after {failure.summary}")
                for half in (left[: len(left) // 2], left[len(left) // 2 :]):
                    self._submit(replace(pack, trials=half))
            case _:
                return False
        return True

    def _save_all(self) -> None:
        """A pack that has not reported has nothing to save. A second Ctrl-C ends the wait."""
        self._lease.withdraw()
        for _, future in self._running.values():
            future.cancel()
        begun = [self._running[n] for n in self._lease.reports() if n in self._running]
        if begun:
            log.info(f"Saving {sum(len(pack.trials) for pack, _ in begun)} trial(s)")
            wait([future for _, future in begun], _SAVE_SECONDS)


def _record_failure(pack: Pack, hit: Sequence[Trial], failure: Failure) -> None:
    folders = ", ".join(str(trial.folder.path) for trial in hit)
    log.error(f"{len(hit)} trial(s) failed. {failure.summary}\nSee error.log in {folders}")
    for trial in hit:
        trial.folder.write_error_log(failure.details)
        known = {"error": failure.summary, "epochs": len(trial.folder.read_metrics())}
        trial.folder.write_result(pack.unfinished[trial.folder].model_copy(update=known))
