"""Two ways to run the same pure functions over the trials of a pack."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from warpsweep.compiling import Compiled
from warpsweep.data import Preprocessor, Split
from warpsweep.training.batches import Batch, DataLoader, Settings
from warpsweep.training.scorer import Scores
from warpsweep.training.step import Trainer, TrainState
from warpsweep.training.threads import ON_ONE_CORE, in_background, parallel_map


class PackData(NamedTuple):
    """What the trials of a pack have in common. The arrays are on the device."""

    loader: DataLoader
    train: Split
    preprocessor: Preprocessor


class LiveTrial(NamedTuple):
    trainer: Trainer
    state: TrainState
    stream: int  # An index into the engine's streams.


class Engine(Protocol):
    """Holds the live trials of a pack."""

    def shuffle(self, epoch: int) -> None: ...

    def advance(self, first_step: int, count: int) -> None:
        """Train on `count` steps of the epoch last shuffled, at most a chunk."""

    def losses(self) -> Any:
        """Each trial's summed loss in this epoch so far."""

    def score(self, images: jax.Array, labels: Any) -> Scores:
        """With a row for each trial."""

    def states(self) -> list[TrainState]:
        """The states as they stand, valid until the next `advance`."""


def _cut(trainer: Trainer, batches: Batch, index: jax.Array) -> list[Batch]:
    stacked = batches.at(index).cut(trainer.microbatches)
    return [stacked.at(part) for part in range(trainer.microbatches)]


_shuffle = Compiled(DataLoader.shuffle)
_make_batches = Compiled(DataLoader.make_batches, options=ON_ONE_CORE)
_train_steps = Compiled(Trainer.train_steps, donate=(1,), options=ON_ONE_CORE)
_train_step_at = Compiled(Trainer.train_step_at, donate=(1,))
_microbatches = Compiled(_cut)
_gradient = Compiled(Trainer.gradient, options=ON_ONE_CORE)
_apply_gradients = Compiled(Trainer.apply_gradients, donate=(1,))
_eval_step = Compiled(Trainer.eval_step, options=ON_ONE_CORE)


@lru_cache(maxsize=1024)
def _on_device(number: int) -> jax.Array:
    """The loop forbids implicit transfers."""
    array: jax.Array = jax.device_put(np.int32(number))
    return array


def _step_by_parts(
    trainer: Trainer, state: TrainState, parts: list[Batch], threads: int
) -> TrainState:
    gradients = parallel_map(
        lambda n: _gradient(trainer, state, parts[n], _on_device(n)), range(len(parts)), threads
    )
    updated: TrainState = _apply_gradients(trainer, state, list(gradients))
    return updated


def _advance(
    trainer: Trainer, state: TrainState, batches: Batch, count: int, threads: int
) -> TrainState:
    if trainer.microbatches > 1:
        for index in map(_on_device, range(count)):
            state = _step_by_parts(trainer, state, _microbatches(trainer, batches, index), threads)
    elif trainer.program.has_convolution:
        # On the CPU, XLA's own convolution is 10 to 60 times slower inside a compiled loop.
        for index in map(_on_device, range(count)):
            state = _train_step_at(trainer, state, batches, index)
    else:
        state = _train_steps(trainer, state, batches, _on_device(count))
    return state


class LoopEngine:
    """For the CPU: each trial runs alone, so its bits cannot depend on its pack."""

    def __init__(
        self,
        data: PackData,
        streams: Sequence[Settings],
        trials: Sequence[LiveTrial],
        threads: int = 1,
    ) -> None:
        self._data, self._trials, self._threads = data, trials, threads
        self._streams = jax.device_put(list(streams))

    @staticmethod
    def rehearse(
        data: PackData, stream: Settings, states: Iterable[tuple[Trainer, TrainState]], scored: Any
    ) -> None:
        """Start to compile, from the shapes of the states and of a batch to be scored."""
        loader, *shared = data
        order = jax.ShapeDtypeStruct((loader.epoch_images,), np.int32)
        batches = _make_batches(loader, stream, order, *shared, _on_device(0))
        for trainer, state in states:
            _advance(trainer, state, batches, count=1, threads=1)
            _eval_step(trainer, state, *scored)
        _shuffle(loader, stream, jax.ShapeDtypeStruct((), np.int32))  # The slowest go first.

    def shuffle(self, epoch: int) -> None:
        loader = self._data.loader
        self._orders = [_shuffle(loader, stream, _on_device(epoch)) for stream in self._streams]
        self._ahead: dict[int, Future[list[Batch]]] = {}

    def _chunk(self, first_step: int) -> list[Batch]:
        loader, *shared = *self._data, _on_device(first_step)
        pairs = zip(self._streams, self._orders, strict=True)
        return [_make_batches(loader, stream, order, *shared) for stream, order in pairs]

    def advance(self, first_step: int, count: int) -> None:
        ahead, following = self._ahead.pop(first_step, None), first_step + count
        batches = ahead.result() if ahead else self._chunk(first_step)
        if self._threads > 1 and following % self._data.loader.steps_per_epoch:
            self._ahead = {following: in_background(partial(self._chunk, following))}
        self._trials = [
            LiveTrial(trainer, _advance(trainer, state, batches[n], count, self._threads), n)
            for trainer, state, n in self._trials
        ]

    def losses(self) -> Any:
        return [trial.state.totals.loss for trial in self._trials]

    def score(self, images: jax.Array, labels: Any) -> Scores:
        labels = jax.device_put(labels)
        rows = [_eval_step(trainer, state, images, labels) for trainer, state, _ in self._trials]
        stacked: Scores = jax.tree.map(lambda *column: np.stack(column), *rows)
        return stacked

    def states(self) -> list[TrainState]:
        return [trial.state for trial in self._trials]


class VmapEngine:
    """For accelerators: the whole pack is one program, which fills a device that one net cannot."""

    def __init__(
        self, data: PackData, streams: Sequence[Settings], trials: Sequence[LiveTrial]
    ) -> None:
        self._data, self._streams = data, _stack(list(streams))
        (self._trainer,) = {trial.trainer for trial in trials}
        self._states = _stack([trial.state for trial in trials])
        self._stream_of = jnp.array([trial.stream for trial in trials])

    def shuffle(self, epoch: int) -> None:
        self._orders = _shuffle_all(self._data.loader, self._streams, _on_device(epoch))

    def advance(self, first_step: int, count: int) -> None:
        loader, *shared = *self._data, _on_device(first_step)
        batches = _make_all_batches(loader, self._streams, self._orders, *shared)
        self._states = _train_all(
            self._trainer, self._states, batches, self._stream_of, _on_device(count)
        )

    def losses(self) -> Any:
        return self._states.totals.loss

    def score(self, images: jax.Array, labels: Any) -> Scores:
        scores: Scores = _eval_all(self._trainer, self._states, images, labels)
        return scores

    def states(self) -> list[TrainState]:
        return list(_unstack(self._states))


@jax.jit
def _stack(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@jax.jit
def _unstack(states: TrainState) -> list[TrainState]:
    leaves, structure = jax.tree.flatten(states)
    return [jax.tree.unflatten(structure, row) for row in zip(*leaves, strict=True)]


@partial(jax.jit, static_argnums=0)
def _shuffle_all(loader: DataLoader, streams: Settings, epoch: jax.Array) -> jax.Array:
    return jax.vmap(loader.shuffle, in_axes=(0, None))(streams, epoch)


@partial(jax.jit, static_argnums=0)
def _make_all_batches(
    loader: DataLoader, streams: Settings, orders: jax.Array, *shared: Any
) -> Batch:
    return jax.vmap(lambda s, order: loader.make_batches(s, order, *shared))(streams, orders)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def _train_all(
    trainer: Trainer, states: TrainState, batches: Batch, stream_of: jax.Array, count: jax.Array
) -> TrainState:
    def train(state: TrainState, stream: jax.Array) -> TrainState:
        return trainer.train_steps(state, Batch(*(part[stream] for part in batches)), count)

    return jax.vmap(train)(states, stream_of)


@partial(jax.jit, static_argnums=0)
def _eval_all(trainer: Trainer, states: TrainState, *examples: jax.Array) -> Scores:
    return jax.vmap(lambda state: trainer.eval_step(state, *examples))(states)
