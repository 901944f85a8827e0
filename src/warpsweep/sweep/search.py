"""Random and TPE search. Optuna proposes a batch of configs, they train in packs, and so on.

The folder keeps the proposals, and the trial folders their outcomes. Each batch comes from a study
that is built afresh from those, so a resumed search proposes what an undisturbed one would.
"""

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, Literal

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel

from warpsweep.compose.axes import MAX_TRIALS, Axes, Axis, Grid
from warpsweep.compose.jobs import Job
from warpsweep.config import SearchSettings, objective_of, refuse_mixed_objectives
from warpsweep.errors import InputError
from warpsweep.store import Trial
from warpsweep.store.files import atomic, read_record, write_record
from warpsweep.sweep.grid import refuse_idle_schedule_keys
from warpsweep.sweep.loop import Sweep

log = logging.getLogger(__name__)

_DRAWS_FOR_A_NEW_POINT = 500

Point = dict[str, Any]  # A value for each searched key.


class Proposals(BaseModel):
    format: Literal[1] = 1
    space: dict[str, str]
    points: list[Point]


class Search:
    def __init__(
        self,
        sweep: Sweep,
        settings: SearchSettings,
        axes: Axes,
        compose: Callable[[Grid], list[Job]],
    ) -> None:
        self._sweep, self._settings, self._compose = sweep, settings, compose
        self._space, self._root = Space(axes), sweep.contents.root.path
        self._file = self._root / "search.json"
        space = {key: repr(one) for key, one in self._space.distributions.items()}
        self._proposals = read_record(self._file, Proposals) or Proposals(space=space, points=[])
        if self._proposals.space != space:
            raise InputError(
                f"{self._root} holds a search of another space, and nothing is "
                "overwritten. Choose a new folder"
            )
        if (size := self._settings.n_trials * self._space.seeds_a_point) > MAX_TRIALS:
            raise InputError(f"the search has {size:,} trials, and the limit is {MAX_TRIALS:,}")
        self._history: list[FrozenTrial] = []
        self._seen: set[tuple[str, ...]] = set()

    def batches(self) -> Iterator[list[Job]]:
        """The first holds all that were proposed before. Train each before asking for the next."""
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._sweep.callback(optuna.logging.set_verbosity, verbosity)
        points = self._proposals.points
        self._seen = set(map(self._identity, points))
        jobs = self._jobs_of(points)
        self._sweep.contents.refuse_clashes([job.trial for job in jobs])
        # A bad end of a range would otherwise be met, and stop the search, hours later.
        edges = self._one_trial_each(self._space.edges())
        at_once = self._settings.batch_size * self._space.seeds_a_point
        refuse_idle_schedule_keys(edges)
        refuse_mixed_objectives([trial.config for trial in edges])
        self._objective = objective_of(edges[0].config)
        self._sweep.check(edges, at_once)
        self._sweep.inputs.refuse_unless_comparable(edges)
        while True:
            if jobs:
                yield jobs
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
        """A config scores its seeds' mean, in which a diverged one counts as the worst possible."""
        seeds, objective = self._space.seeds_a_point, self._objective
        worst = 0.0 if objective.is_fraction else -objective.sign * math.inf
        for index, point in enumerate(points):
            folders = [job.trial.folder for job in jobs[index * seeds : (index + 1) * seeds]]
            results = [r for f in folders if (r := f.read_result()) and r.status != "failed"]
            scores = [result.score(objective.key) for result in results]
            score = fmean([worst if one is None else one for one in scores] or [worst])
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
            self._sweep.check(self._one_trial_each(points), len(points))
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
            storage=storage,
            sampler=sampler,
            study_name="warpsweep",
            direction="maximize" if self._objective.sign > 0 else "minimize",
        )
        study.add_trials(self._history)
        return study

    def _export(self) -> None:
        """For Optuna's own plots and dashboard."""
        with TemporaryDirectory() as scratch:
            journal = Path(scratch, "journal")
            self._study(None, JournalStorage(JournalFileBackend(str(journal))))
            with atomic(self._root / "optuna.journal") as file:
                file.write(journal.read_bytes())


class Space:
    """`seed` is not searched, which would pick a lucky one: each point trains on all its values."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        self.distributions = {
            key: _distribution(axis)
            for key, axis in axes.items()
            if axis.is_swept and key != "seed"
        }
        if not self.distributions:
            raise InputError(
                "a search needs a key to search, such as 'optimizer.lr=tag(log,interval(1e-4,0.1))'"
            )
        seeds = axes.get("seed")
        if seeds and seeds.is_continuous:
            raise InputError("seed is not searched. List the seeds for every config: seed=0,1,2")
        self.seeds_a_point = seeds.count() if seeds else 1

    def grid_of(self, point: Point) -> Grid:
        """A trial for each seed."""
        options = [
            [axis.set_to(point[key])] if key in point else axis.choices()
            for key, axis in self._axes.items()
        ]
        return [self._axes.settle(trial) for trial in itertools.product(*options)]

    def edges(self) -> list[Point]:
        """Points that between them have every choice, and both ends of every range."""
        values = {
            key: one.choices if isinstance(one, CategoricalDistribution) else (one.low, one.high)
            for key, one in self.distributions.items()
        }
        count = max(map(len, values.values()))
        return [{key: own[n % len(own)] for key, own in values.items()} for n in range(count)]

    def rounded(self, point: Mapping[str, Any]) -> Point:
        """Short enough to read and type, and no coarser than a hundredth of the range."""

        def short(value: Any, span: BaseDistribution) -> Any:
            if not isinstance(span, FloatDistribution):
                return value
            narrowness = max(abs(span.low), abs(span.high)) / (span.high - span.low)
            digits = 12 if span.step else 3 + max(0, math.floor(math.log10(narrowness)))
            return min(max(float(f"{value:.{digits}g}"), span.low), span.high)

        return {key: short(point[key], span) for key, span in self.distributions.items()}


def _distribution(axis: Axis) -> Any:
    span, log = axis.span, axis.is_log
    try:
        if axis.is_continuous:
            if span.start >= span.end:
                raise ValueError("its start must be below its end")
            kind = IntDistribution if isinstance(span.start, int) else FloatDistribution
            return kind(span.start, span.end, log=log)
        if axis.is_range and not span.shuffle and span.step > 0:
            last = round(span.start + (axis.count() - 1) * span.step, 12)
            whole = all(isinstance(n, int) for n in (span.start, span.step))
            if last > span.start and whole:
                return IntDistribution(span.start, last, log=log, step=span.step)
            if last > span.start:
                return FloatDistribution(span.start, last, log=log, step=span.step)
    except ValueError as error:
        raise InputError(f"{axis.line} cannot be searched: {error}") from None
    return CategoricalDistribution([line.partition("=")[2] for line in axis.choices()])
