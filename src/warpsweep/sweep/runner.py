"""Check trials against their data and the machines, then train them."""

import logging
from collections.abc import Sequence
from typing import Self

from warpsweep.config import Resources
from warpsweep.store import Result, TrialFolder
from warpsweep.sweep.dispatch import Dispatcher
from warpsweep.sweep.executors import open_executor
from warpsweep.sweep.inputs import Inputs, latest_dataset
from warpsweep.sweep.lease import Lease
from warpsweep.sweep.mirroring import Mirroring
from warpsweep.sweep.packs import Pack, plan_packs
from warpsweep.sweep.progress import counted_off
from warpsweep.sweep.trial import Trial
from warpsweep.training.program import Program

log = logging.getLogger(__name__)


class Runner:
    """Its workers last for as long as the context, through a search's rounds."""

    def __init__(
        self, lease: Lease, mirror: Mirroring, resources: Resources, threads: int, most_trials: int
    ) -> None:
        self._lease, self._resources, self._threads = lease, resources, threads
        self._executor = open_executor(resources, threads, most_trials)
        self._dispatcher = Dispatcher(self._executor, lease, mirror)
        self._pack_sizes: dict[str, int] = {}
        self._programs: dict[str, Program] = {}
        self._had_failed: set[TrialFolder] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.close()

    def check(self, trials: Sequence[Trial], inputs: Inputs) -> None:
        """Refuses trials that cannot run, and writes nothing in their folders."""
        self._inputs = inputs
        programs = {
            key: (trial.config, inputs.summaries[trial.config.data])
            for trial in trials
            if (key := trial.key_without_seed) not in self._programs
        }
        if programs:
            self._machine, capacity = self._executor.survey(programs, self._lease)
            self._pack_sizes |= capacity.pack_sizes
            self._programs |= capacity.programs
            self._capacity = capacity._replace(pack_sizes=self._pack_sizes, programs=self._programs)

    def prepare(self, trials: Sequence[Trial]) -> None:
        """For checked trials whose folders exist, and that failed or have not ended."""
        self._inputs.save_preprocessors(trials)
        latest_dataset.cache_clear()
        for trial in counted_off(trials, len(trials), "Preparing"):
            if trial.folder.read_result():
                self._had_failed.add(trial.folder)
                trial.folder.reopen()
            if not (trial.folder.checkpoint_steps() and trial.folder.read_standing()):
                trial.folder.write_standing(self._unfinished(trial))

    def train(self, trials: Sequence[Trial], until_epoch: int | None = None) -> None:
        # One trial that crashes its worker would take the same mates down on every resume. Under
        # vmap they all run one program, so that is unlikely, and a pack of one costs far more.
        alone = set() if self._capacity.vectorize else self._had_failed
        groups = plan_packs([t for t in trials if t.folder not in alone], self._capacity)
        groups += [[trial] for trial in trials if trial.folder in alone]
        if not groups:
            return
        log.info(
            f"Training {len(trials)} trial(s){f' to epoch {until_epoch}' if until_epoch else ''} "
            f"in {len(groups)} pack(s), on {min(self._capacity.workers, len(groups))} "
            f"{self._machine.device_kind} worker(s), into {self._lease.sweep}"
        )
        shared = self._capacity.vectorize, self._resources.checkpoint_seconds
        self._dispatcher.run(
            [
                Pack(
                    group,
                    until_epoch,
                    *shared,
                    self._all_unfinished(group),
                    self._lease,
                    {t.key_without_seed: self._programs[t.key_without_seed] for t in group},
                )
                for group in groups
            ]
        )

    def _all_unfinished(self, trials: Sequence[Trial]) -> dict[TrialFolder, Result]:
        return {trial.folder: self._unfinished(trial) for trial in trials}

    def _unfinished(self, trial: Trial) -> Result:
        summary = self._inputs.summaries[trial.config.data]
        return Result(
            status="failed",
            epochs=0,
            class_names=summary.classes,
            image_shape=summary.train_shape[1:],
            ground=summary.ground,
            data_fingerprint=summary.fingerprint,
            split_fingerprint=summary.split_fingerprint,
            copies_left_out=dict(summary.copies_left_out),
            data_notes=summary.notes,
            versions=self._machine.versions,
            device=self._machine.device_kind,
            threads=self._threads,
        )
