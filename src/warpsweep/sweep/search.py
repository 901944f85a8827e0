"""Random and TPE search. Optuna proposes a batch of configs, they train in packs, and so on.

The folder keeps the proposals, and the trial folders their outcomes. Each batch comes from a study
that is built afresh from those, so a resumed search proposes what an undisturbed one would.
"""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Literal

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel

from warpsweep.config import SearchSettings
from warpsweep.errors import InputError
from warpsweep.store.files import atomic, read_record, write_record
from warpsweep.sweep.grid import MAX_TRIALS, Axes, Grid
from warpsweep.sweep.jobs import Job, refuse_idle_schedule_keys
from warpsweep.sweep.launching import Launching
from warpsweep.sweep.space import Point, Space
from warpsweep.sweep.trial import Trial

log = logging.getLogger(__name__)

_DRAWS_FOR_A_NEW_POINT = 500


class Proposals(BaseModel):
    format: Literal[1] = 1
    space: dict[str, str]
    points: list[Point]


class Search:
    def __init__(self, launching: Launching, axes: Axes, compose: Callable[[Grid], list[Job]]):
        assert isinstance(launching.settings, SearchSettings)
        self._launching, self._settings, self._compose = launching, launching.settings, compose
        self._space = Space(axes)
        self._file = launching.root.path / "search.json"
        space = {key: repr(one) for key, one in self._space.distributions.items()}
        self._proposals = read_record(self._file, Proposals) or Proposals(space=space, points=[])
        if self._proposals.space != space:
            raise InputError(
                f"{launching.root.path} holds a search of another space, and nothing is "
                "overwritten. Choose a new folder"
            )
        if (size := self._settings.n_trials * self._space.seeds_a_point) > MAX_TRIALS:
            raise InputError(f"the search has {size:,} trials, and the limit is {MAX_TRIALS:,}")
        self._history: list[FrozenTrial] = []
        self._seen: set[tuple[str, ...]] = set()

    def run(self, launch: Callable[[Sequence[Job]], object]) -> None:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            self._run(launch)
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _run(self, launch: Callable[[Sequence[Job]], object]) -> None:
        points = self._proposals.points
        self._seen = set(map(self._identity, points))
        jobs = self._jobs_of(points)
        self._launching.refuse_if_earlier_trials_are_missing([job.trial for job in jobs])
        # A bad end of a range would otherwise be met, and stop the search, hours later.
        edges = self._one_trial_each(self._space.edges())
        at_once = self._settings.batch_size * self._space.seeds_a_point
        refuse_idle_schedule_keys(edges)
        self._launching.check(edges, at_once)
        self._launching.session.inputs.refuse_unless_comparable(edges)
        while True:
            if jobs:
                launch(jobs)
                self._learn(points[len(self._history) :], jobs)
            count = min(self._settings.batch_size, self._settings.n_trials - len(points))
            if not (batch := self._propose_trainable(count)):
                break
            jobs = self._jobs_of(batch)
            points += batch
            write_record(self._file, self._proposals)
            log.info(f"Configs {len(points) - len(batch) + 1} to {len(points)} of the search")
        if len(points) < self._settings.n_trials:
            log.info(f"The search has tried all {len(points)} configs that it can find")
        self._export()

    def _jobs_of(self, points: Sequence[Point]) -> list[Job]:
        return self._compose([trial for point in points for trial in self._space.grid_of(point)])

    def _one_trial_each(self, points: Sequence[Point]) -> list[Trial]:
        return [self._compose(self._space.grid_of(point)[:1])[0].trial for point in points]

    def _identity(self, point: Point) -> tuple[str, ...]:
        return tuple(self._space.grid_of(point)[0])

    def _learn(self, points: Sequence[Point], jobs: Sequence[Job]) -> None:
        """A config scores its mean validation accuracy, in which a diverged seed counts as 0."""
        seeds = self._space.seeds_a_point
        for index, point in enumerate(points):
            folders = [job.trial.folder for job in jobs[index * seeds : (index + 1) * seeds]]
            results = [r for f in folders if (r := f.read_result()) and r.status != "failed"]
            score = fmean([result.val_accuracy or 0 for result in results] or [0])
            pruned = {result.epochs: score for result in results if result.status == "pruned"}
            state = TrialState.PRUNED if pruned else TrialState.COMPLETE
            self._history.append(
                optuna.trial.create_trial(
                    state=state if results else TrialState.FAIL,
                    value=score if results else None,
                    params=point,
                    distributions=self._space.distributions,
                    intermediate_values=pruned,
                    user_attrs={"trials": [folder.path.name for folder in folders]},
                )
            )

    def _propose_trainable(self, count: int) -> list[Point]:
        """Values that are each allowed may not go together. Such a point is passed over."""
        while batch := self._propose(count):
            # One check for the whole batch first, since each may be a job in a cluster's queue.
            if not self._fault_of(batch):
                break
            faults = [self._fault_of([point]) for point in batch]
            for point, fault in zip(batch, faults, strict=True):
                if fault:
                    settings = " ".join(f"{key}={value}" for key, value in point.items())
                    log.warning(f"the search passes over {settings}: {fault}")
                else:
                    self._seen.remove(self._identity(point))
            if not any(faults):
                break
        self._seen |= set(map(self._identity, batch))
        return batch

    def _fault_of(self, points: Sequence[Point]) -> InputError | None:
        try:
            self._launching.check(self._one_trial_each(points), len(points))
        except InputError as error:
            return error
        return None

    def _propose(self, count: int) -> list[Point]:
        if count <= 0:
            return []
        seed = hash((self._settings.seed, len(self._history))) % 2**32
        random = optuna.samplers.RandomSampler(seed)
        # The liar keeps the configs of a batch apart, as none has an outcome yet.
        tpe = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        study = self._study(tpe if self._settings.sampler == "tpe" else random)
        # TPE repeats itself in a small space, and training a config twice would teach it nothing.
        spare = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed ^ 1))
        batch: list[Point] = []
        for _ in range(count):
            for source in [study, *[spare] * _DRAWS_FOR_A_NEW_POINT]:
                point = self._space.rounded(source.ask(self._space.distributions).params)
                if self._identity(point) not in self._seen:
                    self._seen.add(self._identity(point))
                    batch.append(point)
                    break
            else:
                break
        return batch

    def _study(
        self, sampler: optuna.samplers.BaseSampler | None, storage: JournalStorage | None = None
    ) -> optuna.Study:
        study = optuna.create_study(
            storage=storage, sampler=sampler, study_name="warpsweep", direction="maximize"
        )
        study.add_trials(self._history)
        return study

    def _export(self) -> None:
        """For Optuna's own plots and dashboard."""
        with TemporaryDirectory() as scratch:
            journal = Path(scratch, "journal")
            self._study(None, JournalStorage(JournalFileBackend(str(journal))))
            with atomic(self._launching.root.path / "optuna.journal") as file:
                file.write(journal.read_bytes())
