"""Train a pack in a worker, from its trials' checkpoints, and record each in its folder."""

import math
import time
from contextlib import ExitStack
from functools import cache
from threading import Thread

import jax
from filelock import FileLock, Timeout

from warpsweep.errors import InputError
from warpsweep.execute.inputs import latest_dataset
from warpsweep.execute.lease import LeaseWatch
from warpsweep.execute.packs import LeaseEndedError, Pack, SignalledError
from warpsweep.processes import told_to_stop
from warpsweep.store import TrialFolder
from warpsweep.store.checkpoint import import_orbax, load_checkpoint, params_sha256, save_checkpoint
from warpsweep.store.form import write_form
from warpsweep.training.loop import EpochEnd, Outcome, PackLoop
from warpsweep.training.step import TrainState

_LOOK_SECONDS = 0.25
# Training goes on for this many times as long as the last save took, so saves cost 2% at most.
_TRAINING_PER_SAVE = 50
_LEAST_SECONDS_BETWEEN_SAVES = 10
_USUAL_SECONDS_A_TRIAL = 0.05


@cache
def _prepare_to_save() -> None:
    Thread(target=import_orbax).start()


class PackRun:
    def __init__(self, pack: Pack) -> None:
        self._pack, self._watch = pack, LeaseWatch(pack.lease)
        self._next_look = 0.0

    def run(self) -> None:
        with ExitStack() as locks:
            for trial in self._pack.trials:
                self._lock(trial.folder, locks)
            # A job that was requeued, or retried on another node, may have ended some already.
            trials = [trial for trial in self._pack.trials if trial.folder.read_result() is None]
            if not trials:
                return
            configs, self._folders = [t.config for t in trials], [t.folder for t in trials]
            dataset = latest_dataset(configs[0].data)
            planned = self._pack.first_states[self._folders[0]]
            if dataset.fingerprint != planned.data_fingerprint:
                data = configs[0].data
                if data.target:
                    raise InputError(f"{data.mention} gave other arrays in a worker. Seed it")
                raise InputError(f"the data in {data.path} changed while the sweep ran")
            preprocessor = self._folders[0].read_preprocessor()
            self._loop = PackLoop(
                configs,
                [self._pack.programs[trial.key_without_seed] for trial in trials],
                dataset,
                preprocessor,
                vectorize=self._pack.vectorize,
                threads=planned.threads,
            )
            try:
                self._train(min(self._pack.until_epoch or 2**31, configs[0].train.epochs))
            except (LeaseEndedError, SignalledError):
                for folder in self._folders:
                    folder.pause()
                raise

    def _lock(self, folder: TrialFolder, locks: ExitStack) -> None:
        """A worker of a killed command, or of a lost node, may not have stopped yet."""
        lock = FileLock(folder.lock_file)
        while True:
            self._stop_if_asked()
            try:
                locks.enter_context(lock.acquire(timeout=_LOOK_SECONDS))
                return
            except Timeout:
                continue

    def _train(self, until_epoch: int) -> None:
        last_step = until_epoch * self._loop.steps_per_epoch
        starts = {
            index: self._restore(index)
            for index, folder in enumerate(self._folders)
            if max(folder.checkpoint_steps(), default=0) <= last_step
        }
        self._plan_save(_USUAL_SECONDS_A_TRIAL * len(starts))
        events = self._loop.run(starts, until_epoch, self._between_steps)
        for event in events:
            match event:
                case EpochEnd(index, metrics):
                    self._folders[index].append_metrics(metrics)
                    _prepare_to_save()
                case Outcome():
                    self._record(event)

    def _restore(self, index: int) -> TrainState:
        folder, state = self._folders[index], self._loop.first_state(index)
        if folder.checkpoint_steps():
            # The settings come from the config, whatever an earlier format stored.
            stored = load_checkpoint(folder, like=state._replace(settings={}))
            state = stored._replace(settings=state.settings)
        folder.rewind_metrics(epochs := max(0, int(state.step) - 1) // self._loop.steps_per_epoch)
        folder.write_state(self._pack.first_states[folder].but(status="running", epochs=epochs))
        return state

    def _between_steps(self) -> None:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            self._pack.lease.report(self._pack.number, self._loop.step / self._loop.steps_per_epoch)
            try:
                self._stop_if_asked()
            except (LeaseEndedError, SignalledError):
                self._save()
                raise
        if time.monotonic() >= self._next_save:
            self._save()

    def _stop_if_asked(self) -> None:
        if self._watch.has_ended():
            raise LeaseEndedError
        if told_to_stop.is_set():
            raise SignalledError("the worker was told to stop, and saved its trials")

    def _save(self) -> None:
        began = time.monotonic()
        for index, state in jax.device_get(self._loop.states()).items():
            save_checkpoint(self._folders[index], self._loop.step, state)
        self._plan_save(time.monotonic() - began)

    def _plan_save(self, seconds_a_save: float) -> None:
        wait = self._pack.checkpoint_seconds
        if wait is None:
            wait = max(_LEAST_SECONDS_BETWEEN_SAVES, _TRAINING_PER_SAVE * seconds_a_save)
        self._next_save = time.monotonic() + wait

    def _record(self, outcome: Outcome) -> None:
        folder = self._folders[outcome.trial]
        save_checkpoint(folder, int(outcome.state.step), outcome.state)
        result = self._pack.first_states[folder].model_copy(
            update={
                "status": "diverged" if outcome.diverged else "finished",
                "epochs": outcome.epochs,
                **{key: x if math.isfinite(x) else None for key, x in outcome.scores.items()},
                "params_sha256": params_sha256(outcome.state.params),
            }
        )
        write_form(folder, outcome.form)
        if outcome.evaluation is not None:
            folder.write_evaluation(outcome.evaluation)
        if outcome.diverged or outcome.evaluation is not None:
            folder.write_result(result)
        else:
            folder.write_state(result.but(status="paused"))
