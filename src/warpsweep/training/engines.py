"""Two ways to run the same pure functions over the trials of a pack."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from warpsweep.data import Preprocessor, Split
from warpsweep.training.batches import Batch, Feeder, Stream
from warpsweep.training.step import Learner, Scores, TrialState
from warpsweep.training.threads import ON_ONE_CORE, side_by_side


class Feed(NamedTuple):
    """What the trials of a pack have in common. The arrays are on the device."""

    feeder: Feeder
    train: Split
    preprocessor: Preprocessor


class Member(NamedTuple):
    learner: Learner
    state: TrialState
    stream: int  # An index into the engine's streams.


class Engine(Protocol):
    """Holds the live trials of a pack."""

    def shuffle(self, epoch: int) -> None: ...

    def advance(self, first_step: int, count: int) -> None:
        """Train on `count` steps of the epoch last shuffled, at most a chunk."""

    def losses(self) -> Any:
        """Each trial's summed loss in this epoch so far."""

    def score(self, images: jax.Array, labels: Any) -> Any:
        """`Scores` with a row for each trial."""

    def states(self) -> list[TrialState]:
        """The states as they stand, valid until the next `advance`."""


_shuffle = jax.jit(Feeder.shuffle, static_argnums=0)
_make_batches = jax.jit(Feeder.make_batches, static_argnums=0)
_advance_in_one_call = jax.jit(Learner.advance, static_argnums=0, donate_argnums=1)
_update_on = jax.jit(Learner.update_on, static_argnums=0, donate_argnums=1)
_gradient = jax.jit(Learner.gradient, static_argnums=0, compiler_options=ON_ONE_CORE)
_descend = jax.jit(Learner.descend, static_argnums=0, donate_argnums=1)
_score = jax.jit(Learner.score, static_argnums=0, compiler_options=ON_ONE_CORE)


@partial(jax.jit, static_argnums=2)
def _microbatches(batches: Batch, index: int, count: int) -> list[Batch]:
    stacked = batches.at(index).cut(count)
    return [stacked.at(part) for part in range(count)]


def _update_by_parts(
    learner: Learner, trial: TrialState, parts: list[Batch], threads: int
) -> TrialState:
    gradients = side_by_side(
        lambda index: _gradient(learner, trial, parts[index], index), range(len(parts)), threads
    )
    updated: TrialState = _descend(learner, trial, list(gradients))
    return updated


def _advance(
    learner: Learner, trial: TrialState, batches: Batch, count: int, threads: int
) -> TrialState:
    if (parts := learner.train.microbatches) > 1:
        for index in range(count):
            trial = _update_by_parts(learner, trial, _microbatches(batches, index, parts), threads)
    elif learner.model.is_built_in:
        trial = _advance_in_one_call(learner, trial, batches, count)
    else:
        # On the CPU, XLA's own convolution is 10 to 60 times slower inside a compiled loop.
        for index in range(count):
            trial = _update_on(learner, trial, batches, index)
    return trial


class LoopEngine:
    """For the CPU: each trial runs alone, so its bits cannot depend on its pack."""

    def __init__(
        self, feed: Feed, streams: Sequence[Stream], members: Sequence[Member], threads: int = 1
    ) -> None:
        self._feed, self._streams, self._members, self._threads = feed, streams, members, threads

    def shuffle(self, epoch: int) -> None:
        self._orders = [_shuffle(self._feed.feeder, stream, epoch) for stream in self._streams]

    def advance(self, first_step: int, count: int) -> None:
        feeder, train, preprocessor = self._feed
        batches = [
            _make_batches(feeder, stream, order, train, preprocessor, first_step)
            for stream, order in zip(self._streams, self._orders, strict=True)
        ]
        self._members = [
            Member(learner, _advance(learner, state, batches[stream], count, self._threads), stream)
            for learner, state, stream in self._members
        ]

    def losses(self) -> Any:
        return [member.state.totals.loss for member in self._members]

    def score(self, images: jax.Array, labels: Any) -> Any:
        rows = [_score(learner, state, images, labels) for learner, state, _ in self._members]
        return Scores(*zip(*rows, strict=True))

    def states(self) -> list[TrialState]:
        return [member.state for member in self._members]


class VmapEngine:
    """For accelerators: the whole pack is one program, which fills a device that one net cannot."""

    def __init__(self, feed: Feed, streams: Sequence[Stream], members: Sequence[Member]) -> None:
        self._feed, self._streams = feed, _stack(list(streams))
        (self._learner,) = {member.learner for member in members}
        self._states = _stack([member.state for member in members])
        self._stream_of = jnp.array([member.stream for member in members])

    def shuffle(self, epoch: int) -> None:
        self._orders = _shuffle_all(self._feed.feeder, self._streams, epoch)

    def advance(self, first_step: int, count: int) -> None:
        feeder, *data = self._feed
        batches = _make_all_batches(feeder, self._streams, self._orders, *data, first_step)
        self._states = _advance_all(self._learner, self._states, batches, self._stream_of, count)

    def losses(self) -> Any:
        return self._states.totals.loss

    def score(self, images: jax.Array, labels: Any) -> Any:
        return _score_all(self._learner, self._states, images, labels)

    def states(self) -> list[TrialState]:
        return list(_unstack(self._states))


@jax.jit
def _stack(trees: list[Any]) -> Any:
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
