"""Two ways to run the same pure functions over the trials of a pack."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from warpsweep.data import Preprocessor, Split
from warpsweep.training.batches import Batch, Feeder, Stream
from warpsweep.training.step import Learner, Scores, TrialState

Tree = TypeVar("Tree")


@dataclass(frozen=True)
class PackProgram:
    """What the trials of a pack have in common. The arrays are on the device."""

    feeder: Feeder
    learner: Learner
    train: Split
    preprocessor: Preprocessor


class Engine(ABC):
    """Holds live trials; trial `i` trains on `streams[stream_of[i]]`."""

    @abstractmethod
    def __init__(
        self,
        program: PackProgram,
        trials: Sequence[TrialState],
        streams: Sequence[Stream],
        stream_of: Sequence[int],
    ) -> None: ...

    @abstractmethod
    def shuffle(self, epoch: int) -> None: ...

    @abstractmethod
    def advance(self, first_step: int, count: int) -> None:
        """Train on `count` steps of the epoch last shuffled, at most a chunk."""

    @abstractmethod
    def score(self, images: jax.Array, labels: Any) -> Any:
        """`Scores` with a row for each trial."""

    @abstractmethod
    def trials(self) -> list[TrialState]:
        """The states as they stand, valid until the next `advance`."""


class LoopEngine(Engine):
    """For the CPU: each trial runs alone, so its bits cannot depend on its pack."""

    _shuffle = staticmethod(jax.jit(Feeder.shuffle, static_argnums=0))
    _make_batches = staticmethod(jax.jit(Feeder.make_batches, static_argnums=0))
    _advance = staticmethod(jax.jit(Learner.advance, static_argnums=0, donate_argnums=1))
    _score = staticmethod(jax.jit(Learner.score, static_argnums=0))

    def __init__(
        self,
        program: PackProgram,
        trials: Sequence[TrialState],
        streams: Sequence[Stream],
        stream_of: Sequence[int],
    ) -> None:
        self._program, self._trials = program, list(trials)
        self._streams, self._stream_of = streams, stream_of

    def shuffle(self, epoch: int) -> None:
        self._orders = [self._shuffle(self._program.feeder, s, epoch) for s in self._streams]

    def advance(self, first_step: int, count: int) -> None:
        p = self._program
        batches = [
            self._make_batches(p.feeder, stream, order, p.train, p.preprocessor, first_step)
            for stream, order in zip(self._streams, self._orders, strict=True)
        ]
        for index, stream in enumerate(self._stream_of):
            trial = self._trials[index]
            self._trials[index] = self._advance(p.learner, trial, batches[stream], count)

    def score(self, images: jax.Array, labels: Any) -> Any:
        rows = [self._score(self._program.learner, t, images, labels) for t in self._trials]
        return Scores(*zip(*rows, strict=True))

    def trials(self) -> list[TrialState]:
        return list(self._trials)


class VmapEngine(Engine):
    """For accelerators: the whole pack is one program, which fills a device that one net cannot."""

    def __init__(
        self,
        program: PackProgram,
        trials: Sequence[TrialState],
        streams: Sequence[Stream],
        stream_of: Sequence[int],
    ) -> None:
        self._program, self._trials = program, _stack(list(trials))
        self._streams, self._stream_of = _stack(list(streams)), jnp.array(stream_of)

    def shuffle(self, epoch: int) -> None:
        self._orders = _shuffle_all(self._program.feeder, self._streams, epoch)

    def advance(self, first_step: int, count: int) -> None:
        p = self._program
        batches = _make_all_batches(
            p.feeder, self._streams, self._orders, p.train, p.preprocessor, first_step
        )
        self._trials = _advance_all(p.learner, self._trials, batches, self._stream_of, count)

    def score(self, images: jax.Array, labels: Any) -> Any:
        return _score_all(self._program.learner, self._trials, images, labels)

    def trials(self) -> list[TrialState]:
        return list(_unstack(self._trials))


@jax.jit
def _stack(trees: list[Tree]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@jax.jit
def _unstack(trials: TrialState) -> list[TrialState]:
    leaves, structure = jax.tree.flatten(trials)
    return [jax.tree.unflatten(structure, row) for row in zip(*leaves, strict=True)]


@partial(jax.jit, static_argnums=0)
def _shuffle_all(feeder: Feeder, streams: Stream, epoch: int) -> jax.Array:
    return jax.vmap(feeder.shuffle, in_axes=(0, None))(streams, epoch)


@partial(jax.jit, static_argnums=0)
def _make_all_batches(feeder: Feeder, streams: Stream, orders: jax.Array, *shared: Any) -> Batch:
    return jax.vmap(lambda s, order: feeder.make_batches(s, order, *shared))(streams, orders)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def _advance_all(
    learner: Learner, trials: TrialState, batches: Batch, stream_of: jax.Array, count: int
) -> TrialState:
    def advance(trial: TrialState, stream: jax.Array) -> TrialState:
        return learner.advance(trial, Batch(*(part[stream] for part in batches)), count)

    return jax.vmap(advance)(trials, stream_of)


@partial(jax.jit, static_argnums=0)
def _score_all(learner: Learner, trials: TrialState, *examples: jax.Array) -> Scores:
    return jax.vmap(lambda trial: learner.score(trial, *examples))(trials)
