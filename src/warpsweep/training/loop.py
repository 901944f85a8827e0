"""The one training loop. A single trial is a pack of one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from warpsweep.config import Config
from warpsweep.data import Dataset, Preprocessor
from warpsweep.training.batches import Feeder, Stream
from warpsweep.training.engines import Engine, LoopEngine, PackProgram, VmapEngine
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
    """Train configs of one `pack_key`. Events name a trial by its index in `configs`."""
    feeder = Feeder.of(configs[0], dataset.train.images.shape)
    learner = Learner.of(configs[0], feeder, len(dataset.classes))
    program = PackProgram(feeder, learner, *jax.device_put((dataset.train, preprocessor)))
    engine_type = VmapEngine if vectorize else LoopEngine
    live = {index: _start(learner, Settings.of(config)) for index, config in enumerate(configs)}
    engine = _engine(engine_type, program, configs, live)

    for epoch in range(1, learner.train.epochs + 1):
        yield from _train_epoch(engine, feeder, epoch)
        val_scores = score_split(engine, dataset.val, program.preprocessor)
        val = dict(zip(live, val_scores, strict=True))
        live = dict(zip(live, engine.trials(), strict=True))
        for index, state in list(live.items()):
            metrics = _metrics(epoch, state, val[index], dataset)
            yield EpochEnd(index, metrics)
            if not all(np.isfinite(x).all() for x in jax.tree.leaves((metrics, state.params))):
                yield Outcome(index, epoch, jax.device_get(live.pop(index)), diverged=True)
        if not live:
            return
        if len(live) < len(val):
            engine = _engine(engine_type, program, configs, live)

    test_scores = score_split(engine, dataset.test, program.preprocessor)
    for (index, state), test in zip(live.items(), test_scores, strict=True):
        yield Outcome(
            index,
            learner.train.epochs,
            jax.device_get(state),
            diverged=False,
            val_accuracy=accuracy(val[index], dataset.val),
            test_accuracy=accuracy(test, dataset.test),
            evaluation=evaluation_arrays(state.params, val[index], dataset.val),
        )


def _engine(
    engine_type: type[Engine],
    program: PackProgram,
    configs: Sequence[Config],
    live: Mapping[int, TrialState],
) -> Engine:
    streams = {configs[index].stream_key(): Stream.of(configs[index]) for index in live}
    stream_of = [list(streams).index(configs[index].stream_key()) for index in live]
    return engine_type(program, list(live.values()), list(streams.values()), stream_of)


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
