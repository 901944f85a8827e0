"""The loop that every command runs. They differ only in where its batches of jobs come from."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from loky import cpu_count

from warpsweep.compose.jobs import Job
from warpsweep.config import Resources
from warpsweep.errors import InputError
from warpsweep.execute.inputs import Inputs, latest_dataset
from warpsweep.execute.runner import Runner
from warpsweep.store import Command, SweepFolder, Trial, TrialFolder
from warpsweep.store.sweep import is_ours
from warpsweep.sweep.folder import Contents
from warpsweep.sweep.halving import Halving
from warpsweep.tracking.mirror import Mirror
from warpsweep.tracking.runs import check_tracking

log = logging.getLogger(__name__)


class Sweep(ExitStack):
    """Its workers and its W&B process last for as long as the context."""

    def __init__(self, contents: Contents, lease_folder: Path | None = None) -> None:
        super().__init__()
        self.contents, self.inputs, command = contents, Inputs(contents.earlier), contents.command
        self._resources, self._halving = command.resources(), Halving(command.settings())
        self._hands_over = command.multirun and not is_ours(command.launcher)
        if command.settings().halving and (self._hands_over or not command.multirun):
            raise InputError(
                "hydra.sweeper.halving needs a sweep, and hydra/launcher=packed, ray or slurm"
            )
        self.callback(latest_dataset.cache_clear)
        self._mirror = self.enter_context(Mirror(contents.root.path))
        self._runner = self.enter_context(
            Runner(contents.root.path, self._resources, self.inputs, self._mirror, lease_folder)
        )

    def run(self, batches: Iterable[Sequence[Job]]) -> None:
        """A grid is one batch. A search proposes each batch from the results of those before."""
        contents, runner, halving = self.contents, self._runner, self._halving
        for jobs in batches:
            trials = [job.trial for job in jobs]
            pending_jobs = [job for job in jobs if job.trial.needs_training()]
            pending = [job.trial for job in pending_jobs]

            # Nothing is written in a trial's folder until every trial has passed.
            contents.refuse_clashes(trials)
            self.check(pending, most_at_once=len(pending))
            contents.lay_out(jobs)
            everyone = list(contents.trials.values())
            self._mirror.enrol(trials, among=everyone)
            if kept := len(trials) - len(pending):
                log.info(f"{kept} of {len(trials)} trial(s) have ended already, and are kept")
            if not pending:
                continue

            invocation = contents.invocation
            if invocation and self._hands_over:
                invocation.hand_over(pending)  # Each of its jobs calls `train_alone`.
                continue
            with invocation.announced(pending_jobs) if invocation else nullcontext():
                runner.prepare(pending)
                for rung in halving.rungs(everyone):
                    runner.train(halving.short_of(rung, pending), until_epoch=rung)
                    halving.prune(rung, everyone)
                runner.train([trial for trial in pending if not trial.folder.read_result()])
            self._mirror.follow(pending)  # One that was only pruned has been in no pack.

    def check(self, trials: Sequence[Trial], most_at_once: int) -> None:
        """Refuse trials that cannot run on their data, or on the machines."""
        if trials and not self._hands_over and not self._runner.has_started:
            self._runner.start(self._threads(trials), most_at_once)  # While the data loads.
        for wandb in {trial.config.wandb for trial in trials}:
            check_tracking(wandb)
        self.inputs.check(trials)
        if not self._hands_over:
            self._runner.check(trials)

    def _threads(self, trials: Sequence[Trial]) -> int:
        """The count can change the bits, so a trial that has begun keeps its own."""
        asked = self._resources.threads
        folders = [
            t.folder for t in (*filter(Trial.needs_training, self.contents.earlier), *trials)
        ]
        begun = [folder for folder in folders if folder.checkpoint_steps()]
        for folder in begun or ([] if asked else folders):
            if state := folder.read_state():
                if asked not in (None, state.threads):
                    log.warning(f"{folder.path} began with {state.threads} thread(s), so it stays")
                return state.threads
        is_alone = TrialFolder(self.contents.root.path) in folders
        return asked or (cpu_count() if is_alone and type(self._resources) is Resources else 1)


def train_alone(trial: Trial, root: Path) -> None:
    """In a job of one of Hydra's own launchers. A folder that is laid out says what to train."""
    earlier = [trial := Trial.read(trial.folder).runnable()] if trial.folder.exists() else []
    contents = Contents(SweepFolder(root), Command(), earlier)
    with TemporaryDirectory() as lease_folder, Sweep(contents, Path(lease_folder)) as sweep:
        sweep.run([[Job(trial)]])
