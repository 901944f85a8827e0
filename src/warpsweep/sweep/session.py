"""All that one command holds open while it trains: its workers, their lease, and W&B."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from loky import cpu_count

from warpsweep.config import GridSettings, Resources
from warpsweep.store import TrialFolder
from warpsweep.sweep.halving import Halving
from warpsweep.sweep.inputs import Inputs, latest_dataset
from warpsweep.sweep.lease import hold_lease
from warpsweep.sweep.mirroring import Mirroring
from warpsweep.sweep.runner import Runner
from warpsweep.sweep.trial import Trial
from warpsweep.tracking.runs import check_tracking

log = logging.getLogger(__name__)


class Session(ExitStack):
    def __init__(
        self,
        root: Path,
        earlier: Sequence[Trial],
        resources: Resources,
        sweeper: GridSettings,
        lease_folder: Path | None = None,
    ) -> None:
        """`earlier` are the trials that `root` holds already."""
        super().__init__()
        self.trials = {trial.key: trial for trial in earlier}
        self._root, self._resources, self._lease_folder = root, resources, lease_folder
        self.inputs, self._halving = Inputs(earlier), Halving(sweeper)
        self._runner: Runner | None = None

    def __enter__(self) -> Self:
        self.callback(latest_dataset.cache_clear)
        self._mirror = self.enter_context(Mirroring(self._root))
        return self

    def check_inputs(self, trials: Sequence[Trial]) -> None:
        for wandb in {trial.config.wandb for trial in trials}:
            check_tracking(wandb)
        self.inputs.check(trials)

    def check(self, trials: Sequence[Trial], most_at_once: int) -> Runner:
        """Refuse trials that cannot run. Nothing is written in their folders."""
        if self._runner is None:
            lease = self.enter_context(hold_lease(self._root, self._lease_folder))
            runner = Runner(
                lease, self._mirror, self._resources, self._threads(trials), most_at_once
            )
            self._runner = self.enter_context(runner)
        self.check_inputs(trials)
        self._runner.check(trials, self.inputs)
        return self._runner

    def train(self, trials: Sequence[Trial], lay_out: Callable[[], None] = lambda: None) -> None:
        """Train those that failed or have not ended. `lay_out` follows every check."""
        pending = [trial for trial in trials if trial.needs_training()]
        runner = self.check(pending, len(pending)) if pending else None
        lay_out()
        if runner:
            runner.prepare(pending)
        self.admit(trials)
        if runner:
            self._halving.run(pending, list(self.trials.values()), runner.train)

    def admit(self, trials: Sequence[Trial]) -> None:
        """Count trials whose folders exist as the sweep's."""
        if ended := sum(not trial.needs_training() for trial in trials):
            log.info(f"{ended} of {len(trials)} trial(s) have ended already, and are kept")
        self.trials |= {trial.key: trial for trial in trials}
        self._mirror.enrol(trials, among=list(self.trials.values()))

    def _threads(self, trials: Sequence[Trial]) -> int:
        """The count can change the bits, so a trial that has begun keeps its own."""
        asked = self._resources.threads
        trials = [*filter(Trial.needs_training, self.trials.values()), *trials]
        folders = [trial.folder for trial in trials]
        begun = [folder for folder in folders if folder.checkpoint_steps()]
        for folder in begun or ([] if asked else folders):
            if standing := folder.read_standing():
                if asked not in (None, standing.threads):
                    log.warning(
                        f"{folder.path} began with {standing.threads} thread(s), so it stays"
                    )
                return standing.threads
        has_machine_to_itself = (
            type(self._resources) is Resources and TrialFolder(self._root) in folders
        )
        return asked or (cpu_count() if has_machine_to_itself else 1)
