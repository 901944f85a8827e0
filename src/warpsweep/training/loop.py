"""The one training loop. A single trial is a pack of one."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from warpsweep.compiling import Compiled, compile_on
from warpsweep.config import Config
from warpsweep.data import Dataset, Preprocessor, Split, subset
from warpsweep.data.form import Form
from warpsweep.training.batches import DataLoader, Settings, settings_of
from warpsweep.training.engines import LiveTrial, LoopEngine, PackData, VmapEngine
from warpsweep.training.evaluation import (
    evaluation_arrays,
    first_filters,
    score_split,
    scoring_shapes,
    summarise,
)
from warpsweep.training.form import FormCheck, form_check
from warpsweep.training.program import Program
from warpsweep.training.scorer import Scores
from warpsweep.training.step import Trainer, TrainState

# A module is initialised on about this much of the training split, which it may fit itself to.
_SAMPLE_VALUES = 2**19

_background = ThreadPoolExecutor(1)


def _first_state(
    trainer: Trainer, settings: Settings, preprocessor: Preprocessor, sample: Any, weights: Any
) -> TrainState:
    return trainer.init(settings, preprocessor.apply(sample), weights)


# Runs once a trial, and optimising its random draws would take seconds.
_init = Compiled(_first_state, options={"xla_backend_optimization_level": 0})


class EpochEnd(NamedTuple):
    trial: int
    metrics: dict[str, float]


class Outcome(NamedTuple):
    """A trial's last event. Short of its last epoch, it has no test scores or evaluation."""

    trial: int
    epochs: int
    state: TrainState
    diverged: bool
    scores: Mapping[str, float] = {}  # Such as `val_accuracy`. NaN where there is no number.
    evaluation: dict[str, Any] | None = None
    form: Form | None = None


class PackLoop:
    """Trains configs of one `stream_key` or of one `Program.key`; `vectorize` needs the latter.

    A trial is named by its index in `configs`. It goes on from any state that `states` gave, and
    then first repeats the check or validation that follows that state's last step.
    """

    def __init__(
        self,
        configs: Sequence[Config],
        programs: Sequence[Program],
        dataset: Dataset,
        preprocessor: Preprocessor,
        *,
        vectorize: bool,
        threads: int = 1,
    ) -> None:
        self._configs, self._dataset, self._vectorize = configs, dataset, vectorize
        for config in configs:
            config.load_components()
        # A callback runs the user's own Python, which may move what it likes.
        self._transfers = "allow" if any(one.has_callback for one in programs) else "disallow"
        first, shape = configs[0], dataset.train.images.shape
        loader = DataLoader.of(first, programs[0].traced, shape, len(dataset.classes))
        train = subset(dataset.train, loader.examples, first.data.split_seed)
        self._sample = train.images[:: math.ceil(train.images.size / _SAMPLE_VALUES)]
        self._weights = {"none": None, "balanced": loader.task.balanced_weights(train.labels)}
        self._data = PackData(loader, *jax.device_put((train, preprocessor)))
        self._threads = 1 if vectorize else threads
        compile_on(self._threads)
        self._trainers = [Trainer.of(*pair, loader) for pair in zip(configs, programs, strict=True)]
        self.steps_per_epoch = loader.steps_per_epoch
        self.step = 0
        self._live: list[int] = []
        if not vectorize:
            self._rehearse()

    def first_state(self, trial: int) -> TrainState:
        return self._initial(trial, self._sample)

    def _initial(self, trial: int, sample: Any) -> TrainState:
        config, trainer = self._configs[trial], self._trainers[trial]
        settings, weights = (
            settings_of(config, trainer.traced),
            self._weights[config.train.class_weights],
        )
        state: TrainState = _init(trainer, settings, self._data.preprocessor, sample, weights)
        return state

    def _rehearse(self) -> None:
        """So that programs compile side by side, here and in other workers."""
        loader, sample = self._data.loader, jax.ShapeDtypeStruct(self._sample.shape, np.uint8)
        examples = {trainer: trial for trial, trainer in enumerate(self._trainers)}
        states = [(trainer, self._initial(trial, sample)) for trainer, trial in examples.items()]
        stream = settings_of(self._configs[0], loader.traced)
        LoopEngine.rehearse(self._data, stream, states, scoring_shapes(self._dataset.val))

    @cached_property
    def _form_check(self) -> Future[FormCheck]:
        return _background.submit(form_check, self._dataset, self._configs[0].data.fit == "ink")

    def states(self) -> dict[int, TrainState]:
        """Of the trials in training, valid until `run` goes on."""
        return dict(zip(self._live, self._engine.states(), strict=True)) if self._live else {}

    def run(
        self, starts: Mapping[int, TrainState], until_epoch: int, between: Callable[[], None]
    ) -> Iterator[EpochEnd | Outcome]:
        """`between` is called after each short stretch of work, when `states` can be saved."""
        joining: dict[int, dict[int, TrainState]] = {}
        for trial, state in starts.items():
            joining.setdefault(int(state.step), {})[trial] = state
        while self._live or joining:
            if self._live:
                with jax.transfer_guard(self._transfers):
                    self._advance(limit=min(joining, default=2**31))
            else:
                self.step = min(joining)
            if self.step in joining:
                self._repack(self.states() | jax.device_put(joining.pop(self.step)))
            # Reading the losses also keeps Python from running far ahead of the device.
            losses = jax.device_get(self._engine.losses())
            yield from self._drop([t for t, x in zip(self._live, losses, strict=True) if _bad(x)])
            if self._live and self.step:
                between()
                if self.step % self.steps_per_epoch == 0:
                    yield from self._end_epoch(until_epoch, between)

    @property
    def _epoch(self) -> int:
        """That of the last step taken."""
        return math.ceil(self.step / self.steps_per_epoch)

    def _repack(self, states: Mapping[int, TrainState]) -> None:
        self._live, self._shuffled = sorted(states), 0
        keys = {trial: self._configs[trial].stream_key() for trial in self._live}
        traced = self._data.loader.traced
        streams = {key: settings_of(self._configs[trial], traced) for trial, key in keys.items()}
        trials = [
            LiveTrial(self._trainers[trial], states[trial], list(streams).index(key))
            for trial, key in keys.items()
        ]
        if trials:
            pack = self._data, list(streams.values()), trials
            self._engine = (
                VmapEngine(*pack) if self._vectorize else LoopEngine(*pack, self._threads)
            )

    def _advance(self, limit: int) -> None:
        epoch = self.step // self.steps_per_epoch + 1
        if self._shuffled != epoch:
            self._engine.shuffle(epoch)
            self._shuffled = epoch
        end = min(
            self.step + self._data.loader.steps_per_chunk, epoch * self.steps_per_epoch, limit
        )
        self._engine.advance(self.step, end - self.step)
        self.step = end

    def _end_epoch(
        self, until_epoch: int, between: Callable[[], None]
    ) -> Iterator[EpochEnd | Outcome]:
        val = self._score(self._dataset.val, between)
        broken = []
        for trial, state in self.states().items():
            metrics = self._metrics(trial, state, val[trial])
            if _bad((metrics["val_loss"], state.params)):
                broken.append(trial)
            else:
                yield EpochEnd(trial, metrics)
        yield from self._drop(broken)
        form = self._form_check  # It takes half a second of Python, which training leaves idle.
        if self._epoch < until_epoch or not self._live:
            return

        is_last = self._epoch == self._configs[0].train.epochs
        has_test = is_last and self._dataset.test.size
        test = self._score(self._dataset.test, between) if has_test else {}
        forms = self._forms(form.result(), val, between)
        for trial, state in self.states().items():
            state = jax.device_get(state)
            scores = self._summarise(trial, val[trial], "val")
            if test:
                scores |= self._summarise(trial, test[trial], "test")
            elif is_last:
                scores |= {f"test_{name}": np.nan for name in val[trial].metrics}
            evaluation = self._evaluation(state, val[trial]) if is_last else None
            yield Outcome(trial, self._epoch, state, False, scores, evaluation, forms[trial])
        self._repack({})

    def _forms(
        self, check: FormCheck, val: Mapping[int, Scores], between: Callable[[], None]
    ) -> dict[int, Form | None]:
        labels = self._dataset.val.labels[check.rows]
        scores = cache(lambda form: self._score(check.redrawn(form), between))

        def right_in(trial: int, form: Form) -> Any:
            return scores(form)[trial].prediction == labels

        return {
            trial: check.harmless_form(
                val[trial].prediction[check.rows] == labels, partial(right_in, trial)
            )
            for trial in self._live
        }

    def _evaluation(self, state: TrainState, val: Scores) -> dict[str, Any]:
        filters = first_filters(state.scored_variables, self._data.loader.image_shape)
        return evaluation_arrays(val, self._dataset.val) | {"filters": filters}

    def _drop(self, diverged: Sequence[int]) -> Iterator[EpochEnd | Outcome]:
        if not diverged:
            return
        states = self.states()
        for trial in diverged:
            state = jax.device_get(states.pop(trial))
            yield EpochEnd(trial, self._metrics(trial, state, val=None))
            yield Outcome(trial, self._epoch, state, diverged=True)
        self._repack(states)

    def _score(self, split: Split, between: Callable[[], None]) -> dict[int, Scores]:
        scores = score_split(self._engine, split, self._data.preprocessor, between, self._threads)
        return dict(zip(self._live, scores, strict=True))

    def _summarise(self, trial: int, scores: Scores, split: str) -> dict[str, float]:
        return summarise(scores, self._configs[trial], self._data.loader.task, split)

    def _metrics(self, trial: int, state: TrainState, val: Scores | None) -> dict[str, float]:
        seen = self._data.loader.epoch_images
        train_loss = float(state.totals.loss) / seen
        unknown = {f"val_{name}": np.nan for name in ("loss", *self._configs[trial].all_metrics)}
        # The argmax of NaNs is class 0, which would pass for a real, if poor, accuracy.
        return {
            "epoch": self._epoch,
            "train_loss": train_loss,
            "train_accuracy": np.nan if _bad(train_loss) else int(state.totals.correct) / seen,
            **unknown,
            **(self._summarise(trial, val, "val") if val else {}),
            "lr": float(state.totals.first_lr),
        }


def _bad(tree: Any) -> bool:
    return not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))
