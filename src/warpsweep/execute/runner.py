"""Train trials in packs on an executor: retry what fails, and save them all on an interrupt."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Protocol

from warpsweep.config import RayResources, Resources, SlurmResources
from warpsweep.errors import InputError
from warpsweep.execute.inputs import Inputs, latest_dataset
from warpsweep.execute.lease import Lease, hold_lease
from warpsweep.execute.packs import Capacity, Cause, Failure, Machine, Pack, plan_packs
from warpsweep.execute.progress import ProgressDisplay
from warpsweep.execute.tasks import Programs
from warpsweep.processes import stop_spares
from warpsweep.store import Result, Trial
from warpsweep.terminal import counted_off
from warpsweep.tracking.mirror import Mirror

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_SAVE_SECONDS = 30
_MOST_DEATHS = 3  # Of a worker that holds one trial alone, before that trial is at fault.


class Executor(Protocol):
    def inspect(self, programs: Programs, lease: Lease) -> tuple[Machine, Capacity]:
        """Check that workers can run these programs, and learn how many trials they can hold."""

    def submit(self, pack: Pack) -> Future[Failure | None]:
        """The future raises if the pack's worker is lost."""

    def close(self) -> None:
        """End every worker and job, without waiting."""


class Runner(ExitStack):
    def __init__(
        self,
        root: Path,
        resources: Resources,
        inputs: Inputs,
        mirror: Mirror,
        lease_in: Path | None,
    ) -> None:
        super().__init__()
        self._root, self._resources, self._lease_in = root, resources, lease_in
        self._inputs, self._mirror, self.has_started = inputs, mirror, False
        self._capacity, self._has_warned = Capacity(0, False, {}, {}), False
        self._numbers, self._deaths = itertools.count(), Counter[Trial]()
        self._running: dict[int, tuple[Pack, Future[Failure | None]]] = {}
        self._ended: SimpleQueue[int] = SimpleQueue()

    def start(self, threads: int, most_trials: int) -> None:
        name = {RayResources: "ray", SlurmResources: "slurm"}.get(type(self._resources), "local")
        try:
            module = import_module(f"warpsweep.execute.on_{name}")
        except ModuleNotFoundError as error:
            raise InputError(
                f"hydra/launcher={name} needs the package {error.name}. Install warpsweep with its "
                f"{name} extra: pip install '.[{name}]' in its folder"
            ) from None
        self._lease = self.enter_context(hold_lease(self._root, self._lease_in))
        self.callback(self._mark_stopped)
        self._executor: Executor = module.start(self._resources, threads, most_trials)
        self.callback(self._executor.close)
        stop_spares()
        self._threads, self.has_started = threads, True

    def check(self, trials: Sequence[Trial]) -> None:
        """Refuses trials that cannot run, and writes nothing in their folders."""
        known = self._capacity
        if programs := {
            trial.key_without_seed: (trial.config, self._inputs.summaries[trial.config.data])
            for trial in trials
            if trial.key_without_seed not in known.programs
        }:
            self._machine, found = self._executor.inspect(programs, self._lease)
            self._capacity = found._replace(
                pack_sizes={**known.pack_sizes, **found.pack_sizes},
                programs={**known.programs, **found.programs},
            )
            wants_bfloat16 = any(trial.config.train.precision == "bfloat16" for trial in trials)
            if wants_bfloat16 and self._machine.lacks_bfloat16 and not self._has_warned:
                self._has_warned = True
                log.warning(
                    f"this {self._machine.device_kind} has no bfloat16 instructions, so "
                    "train.precision=bfloat16 gains nothing here, and may be slower"
                )

    def prepare(self, trials: Sequence[Trial]) -> None:
        """For checked trials whose folders exist, and that have not ended."""
        self._inputs.save_preprocessors(trials)
        latest_dataset.cache_clear()
        for trial in counted_off(trials, len(trials), "Preparing"):
            state = trial.folder.read_state()
            if not (state and state.is_paused_at(state.epochs) and trial.folder.checkpoint_steps()):
                trial.folder.write_stopped(self._first_state(trial))

    def train(self, trials: Sequence[Trial], until_epoch: int | None = None) -> None:
        """Returns once each has ended or is paused there, so no lost worker sways a decision."""
        if not (groups := plan_packs(trials, self._capacity)):
            return
        log.info(
            f"Training {len(trials)} trial(s){f' to epoch {until_epoch}' if until_epoch else ''} "
            f"in {len(groups)} pack(s), on {min(self._capacity.workers, len(groups))} "
            f"{self._machine.device_kind} worker(s), into {self._root}"
        )
        with ProgressDisplay(trials, until_epoch) as self._progress:
            try:
                for group in groups:
                    self._submit(group, until_epoch)
                next_look = 0.0
                while self._running:
                    with suppress(Empty):
                        self._settle(self._ended.get(timeout=_POLL_SECONDS))
                    if time.monotonic() >= next_look:
                        next_look = time.monotonic() + _POLL_SECONDS / 2
                        self._look()
            except BaseException:
                self._save_all()
                raise

    def _submit(self, trials: Sequence[Trial], until_epoch: int | None) -> None:
        pack = Pack(
            trials,
            until_epoch,
            self._capacity.vectorize,
            self._resources.checkpoint_seconds,
            {trial.folder: self._first_state(trial) for trial in trials},
            self._lease,
            {t.key_without_seed: self._capacity.programs[t.key_without_seed] for t in trials},
            next(self._numbers),
        )
        self._running[pack.number] = pack, (future := self._executor.submit(pack))
        future.add_done_callback(lambda _: self._ended.put(pack.number))

    def _look(self) -> None:
        for number, epochs in self._lease.reports().items():
            if number in self._running and epochs is not None:
                pack, _ = self._running[number]
                self._mirror.follow(pack.trials)
                self._progress.set_epochs(pack.trials, epochs)
        self._mirror.poll()

    def _settle(self, number: int) -> None:
        pack, future = self._running[number]
        self._lease.forget(number)
        error = future.exception()
        failure = Failure.of(error, Cause.WORKER_LOST) if error else future.result()
        left = [trial for trial in pack.trials if failure and not pack.is_through(trial)]
        if failure and left and not self._try_again(pack, left, failure):
            _record_failure(pack, left, failure)
            left = []
        del self._running[number]
        done = [trial for trial in pack.trials if trial not in left]
        self._mirror.follow(done)
        self._progress.end_trials(done)

    def _try_again(self, pack: Pack, left: Sequence[Trial], failure: Failure) -> bool:
        parts = [left]
        match failure.cause:
            case Cause.FULL_DISK:
                raise OSError(f"{self._root} cannot be written: {failure.summary}")
            case Cause.LEASE_ENDED if self._lease.file.exists():
                pass  # This process was suspended, or the file system was slow.
            case cause if cause is not Cause.LEASE_ENDED and len(left) > 1:
                # Halves need less memory, and they close in on the trials that are at fault.
                log.warning(f"a pack of {len(left)} goes on in halves after {failure.summary}")
                parts = [left[: len(left) // 2], left[len(left) // 2 :]]
            case Cause.WORKER_LOST | Cause.SIGNAL if self._deaths[left[0]] + 1 < _MOST_DEATHS:
                self._deaths[left[0]] += 1
                log.warning(f"{left[0].folder.path} is tried again after {failure.summary}")
            case _:
                return False
        for trial in left:
            trial.folder.pause()
        for part in parts:
            self._submit(part, pack.until_epoch)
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

    def _mark_stopped(self) -> None:
        with suppress(OSError):  # It may be a full disk that stopped them.
            for pack, _ in self._running.values():
                for trial in pack.trials:
                    trial.folder.pause()

    def _first_state(self, trial: Trial) -> Result:
        summary = self._inputs.summaries[trial.config.data]
        return Result(
            status="waiting",
            epochs=0,
            class_names=summary.classes,
            image_shape=summary.train_shape[1:],
            ground=summary.ground,
            data_fingerprint=summary.fingerprint,
            split_fingerprint=summary.split_fingerprint,
            copies_left_out=dict(summary.copies_left_out),
            data_notes=summary.notes,
            versions=trial.config.package_versions() | self._machine.versions,
            device=self._machine.device_kind,
            threads=self._threads,
            git=trial.folder.read_origin().git,
        )


def _record_failure(pack: Pack, hit: Sequence[Trial], failure: Failure) -> None:
    folders = ", ".join(str(trial.folder.path) for trial in hit)
    log.error(f"{len(hit)} trial(s) failed. {failure.summary}\nSee error.log in {folders}")
    for folder in (trial.folder for trial in hit):
        folder.write_error_log(failure.details)
        known = {"error": failure.summary, "epochs": len(folder.read_metrics())}
        folder.write_result(pack.first_states[folder].but(status="failed", **known))
