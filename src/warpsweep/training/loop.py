"""The one training loop. A single trial is a pack of one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from warpsweep.config import Config
from warpsweep.data import Dataset, Preprocessor
from warpsweep.training.batches import Feeder, Stream
from warpsweep.training.engines import Engine, Feed, LoopEngine, Member, VmapEngine
from warpsweep.training.evaluation import accuracy, evaluation_arrays, score_split
from warpsweep.training.step import Learner, Scores, Settings, TrialState

# Runs once a trial, and optimising its random draws would take seconds.
_start = jax.jit(
    Learner.start, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0}
)


class Progress(NamedTuple):
    epochs: float


class EpochEnd(NamedTuple):
    trial: int
    metrics: dict[str, float]


class Outcome(NamedTuple):
    """A trial's last event. A diverged trial has no accuracies and no evaluation."""

    trial: int
    epochs: int
    state: TrialState
    diverged: bool
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    evaluation: dict[str, Any] | None = None


def train_pack(
    configs: Sequence[Config], dataset: Dataset, preprocessor: Preprocessor, *, vectorize: bool
) -> Iterator[Progress | EpochEnd | Outcome]:
    """Train configs of one `stream_key` or of one `program_key`; `vectorize` needs the latter.

    Events name a trial by its index in `configs`.
    """
    epochs = configs[0].train.epochs
    feeder = Feeder.of(configs[0], dataset.train.images.shape)
    feed = Feed(feeder, *jax.device_put((dataset.train, preprocessor)))
    learners = [Learner.of(config, feeder, len(dataset.classes)) for config in configs]

    def engine_for(live: Mapping[int, TrialState]) -> Engine:
        streams = {configs[index].stream_key(): Stream.of(configs[index]) for index in live}
        members = [
            Member(learners[index], state, list(streams).index(configs[index].stream_key()))
            for index, state in live.items()
        ]
        return (VmapEngine if vectorize else LoopEngine)(feed, list(streams.values()), members)

    live = {i: _start(learners[i], Settings.of(config)) for i, config in enumerate(configs)}
    engine = engine_for(live)
    for epoch in range(1, epochs + 1):
        yield from _train_epoch(engine, feeder, epoch)
        val_scores = score_split(engine, dataset.val, feed.preprocessor)
        val = dict(zip(live, val_scores, strict=True))
        live = dict(zip(live, engine.states(), strict=True))
        for index, state in list(live.items()):
            metrics = _metrics(epoch, state, val[index], dataset)
            yield EpochEnd(index, metrics)
            if not all(np.isfinite(x).all() for x in jax.tree.leaves((metrics, state.params))):
                yield Outcome(index, epoch, jax.device_get(live.pop(index)), diverged=True)
        if not live:
            return
        if len(live) < len(val):
            engine = engine_for(live)

    test_scores = score_split(engine, dataset.test, feed.preprocessor)
    for (index, state), test in zip(live.items(), test_scores, strict=True):
        yield Outcome(
            index,
            epochs,
            jax.device_get(state),
            diverged=False,
            val_accuracy=accuracy(val[index], dataset.val),
            test_accuracy=accuracy(test, dataset.test),
            evaluation=evaluation_arrays(state.params, val[index], dataset.val),
        )


def _train_epoch(engine: Engine, feeder: Feeder, epoch: int) -> Iterator[Progress]:
    engine.shuffle(epoch)
    last_step = epoch * feeder.steps_per_epoch
    for step in range(last_step - feeder.steps_per_epoch, last_step, feeder.steps_per_chunk):
        count = min(feeder.steps_per_chunk, last_step - step)
        engine.advance(step, count)
        yield Progress((step + count) / feeder.steps_per_epoch)


def _metrics(epoch: int, state: TrialState, val: Scores, dataset: Dataset) -> dict[str, float]:
    train_loss = float(state.totals.loss) / dataset.train.size
    train_accuracy = int(state.totals.correct) / dataset.train.size
    val_loss = float(np.mean(val.loss, dtype=np.float64))
    # The argmax of NaNs is class 0, which would pass for a real, if poor, accuracy.
    return {
        "epoch": epoch,
        "train_loss": train_loss,
        "train_accuracy": train_accuracy if np.isfinite(train_loss) else np.nan,
        "val_loss": val_loss,
        "val_accuracy": accuracy(val, dataset.val) if np.isfinite(val_loss) else np.nan,
        "lr": float(state.totals.first_lr),
    }
