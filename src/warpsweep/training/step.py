"""One trial's state, and the pure functions that create, update and score it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from warpsweep.config import Config
from warpsweep.errors import InputError
from warpsweep.models.build import Variables, build_model
from warpsweep.randomness import Purpose, key_for
from warpsweep.training.batches import Batch, DataLoader, Settings, as_nhwc
from warpsweep.training.optimizing import Optimizer, scored_params
from warpsweep.training.program import Program
from warpsweep.training.scorer import (
    Scores,
    blaming_model,
    eval_logits,
    example_losses,
    forward,
    measure,
    scored_variables,
)
from warpsweep.training.task import Classification


class EpochTotals(NamedTuple):
    loss: jax.Array
    correct: jax.Array
    first_lr: jax.Array


class TrainState(NamedTuple):
    settings: Settings
    params: Any
    optimizer: Any
    step: jax.Array
    totals: EpochTotals
    collections: Variables  # The module's other variables, such as `batch_stats`.
    average: Variables  # Scored in place of `variables`, as under `train.averaging`; else empty.
    class_weights: Any  # None without `train.class_weights`.

    @property
    def variables(self) -> Variables:
        return {"params": self.params, **self.collections}

    @property
    def scored_variables(self) -> Variables:
        return scored_variables(self._asdict())


class Gradient(NamedTuple):
    """What a microbatch gives. The first three fields add up to the batch's."""

    params: Any
    loss: jax.Array
    correct: jax.Array
    statistics: Variables


def init_variables(config: Config, task: Classification, images: jax.Array) -> Variables:
    """`images` are NHWC and preprocessed, for a module that fits itself to its input."""
    with blaming_model(config, images.shape[1:]):
        network = build_model(config.model, task.num_classes, images.shape[1:])
        variables = network.init(key_for(config.seed, Purpose.INIT), images)
    if not variables.get("params"):
        raise InputError(f"{config.model.mention} has no parameters to train")
    return variables


def _pooled(first: jax.Array, *others: jax.Array) -> jax.Array:
    """A module's statistic over the microbatches. Its counters and flags have no mean."""
    if not jnp.issubdtype(first.dtype, jnp.floating):
        return first
    return sum(others, first) / (1 + len(others))


@dataclass(frozen=True)
class Trainer:
    """The static half of a trial. Equal trainers share a compiled program.

    `config` is that of any one of its trials. The others differ only in their `Settings`.
    """

    config: Config = field(compare=False, repr=False)
    program: Program = field(compare=False, repr=False)
    key: str
    task: Classification
    batch_size: int
    steps_per_epoch: int
    averages: bool  # Only a trial that averages its weights keeps a second copy.
    test_flip: bool

    @classmethod
    def of(cls, config: Config, program: Program, loader: DataLoader) -> Self:
        key = config.static_key(program.traced, "model", "optimizer", "train", "metrics")
        sizes = loader.batch_size, loader.steps_per_epoch
        switches = config.train.averaging > 0, config.augment.test_flip
        return cls(config, program, key, loader.task, *sizes, *switches)

    @property
    def traced(self) -> tuple[str, ...]:
        return tuple(key for key in self.program.traced if not key.startswith("augment."))

    @property
    def microbatches(self) -> int:
        return self.config.train.microbatches_of(self.batch_size)

    def init(self, settings: Settings, images: jax.Array, class_weights: Any = None) -> TrainState:
        config = self.config.with_values(settings)
        collections = init_variables(config, self.task, images)
        params = collections.pop("params")
        totals = EpochTotals(jnp.float32(0), jnp.int32(0), jnp.float32(0))
        optimizer = self._optimizer(config, params).init(params)
        state = TrainState(
            settings, params, optimizer, jnp.int32(0), totals, collections, {}, class_weights
        )
        changing = [*state.variables.keys() & {"params", "batch_stats"}] if self.averages else []
        changing = changing or ["params"] * (scored_params(optimizer, params) is not params)
        return state._replace(average={name: state.variables[name] for name in changing})

    def train_steps(self, state: TrainState, batches: Batch, count: ArrayLike) -> TrainState:
        """On the first `count` of a stack of batches."""

        # Each batch is picked a step ahead. XLA would otherwise fuse that with the first layer's
        # gather, and slow it several times over.
        def step(index: jax.Array, carried: tuple[TrainState, Batch]) -> tuple[TrainState, Batch]:
            return self.train_step(*carried), batches.at(index + 1)

        advanced: TrainState = jax.lax.fori_loop(0, count, step, (state, batches.at(0)))[0]
        return advanced

    def train_step_at(self, state: TrainState, batches: Batch, index: ArrayLike) -> TrainState:
        return self.train_step(state, batches.at(index))

    def train_step(self, state: TrainState, batch: Batch) -> TrainState:
        if (count := self.microbatches) == 1:
            return self.apply_gradients(state, [self.gradient(state, batch, 0)])
        stacked = jax.vmap(partial(self.gradient, state))(batch.cut(count), jnp.arange(count))
        gradients = [jax.tree.map(itemgetter(n), stacked) for n in range(count)]
        return self.apply_gradients(state, gradients)

    def gradient(self, state: TrainState, microbatch: Batch, index: ArrayLike) -> Gradient:
        gradient = jax.grad(self.loss, has_aux=True)
        grads, others = gradient(state.params, state, microbatch, index)
        return Gradient(grads, *others)

    def apply_gradients(self, state: TrainState, gradients: Sequence[Gradient]) -> TrainState:
        """Take one step, given a gradient for each microbatch."""
        grads, loss, correct = reduce(optax.tree.add, (one[:3] for one in gradients))
        changed = jax.tree.map(_pooled, *(one.statistics for one in gradients))
        optimizer = self._optimizer(self.config.with_values(state.settings), state.params)
        params, optimizer_state, lr = optimizer.step(
            state.step, grads, state.optimizer, state.params
        )
        epoch_starts = state.step % self.steps_per_epoch == 0
        state = state._replace(
            params=params,
            optimizer=optimizer_state,
            step=state.step + 1,
            collections=state.collections | changed,
            totals=EpochTotals(
                loss=jnp.where(epoch_starts, 0, state.totals.loss) + loss,
                correct=jnp.where(epoch_starts, 0, state.totals.correct) + correct,
                first_lr=jnp.where(epoch_starts, lr, state.totals.first_lr),
            ),
        )
        return self._averaged(state)

    def loss(
        self, params: Any, state: TrainState, batch: Batch, index: ArrayLike
    ) -> tuple[jax.Array, tuple[jax.Array, jax.Array, Variables]]:
        """The loss to minimise; then the summed loss, the count correct, and new batch statistics.

        `batch` is the step's microbatch of that `index`. The repeats that fill it up are training
        images, so statistics may include them.
        """
        config, targets = self.config.with_values(state.settings), jnp.transpose(batch.targets)
        key = key_for(config.seed, Purpose.DROPOUT, state.step * self.microbatches + index)
        variables = state._replace(params=params).variables
        logits, changed = forward(config, self.task, variables, as_nhwc(batch.images), key)
        # The loss on record is neither smoothed nor weighted, so that trials can be compared by it.
        smoothed = self.task.smoothed(targets, config.train.label_smoothing)
        recorded, minimised = (
            example_losses(config.train.loss, logits, own) for own in (targets, smoothed)
        )
        if state.class_weights is not None:
            minimised *= targets @ state.class_weights
        total = partial(jnp.sum, where=batch.is_real)
        others = total(recorded), total(self.task.is_correct(logits, targets)), changed
        # Dividing by the full batch size gives an example in a short last batch no extra weight.
        return total(minimised) / self.batch_size, others

    def eval_step(self, state: TrainState, images: jax.Array, labels: jax.Array) -> Scores:
        config = self.config.with_values(state.settings)
        logits = eval_logits(config, self.task, state.scored_variables, images)
        metrics = {
            name: measure(one, logits, labels)[0] for name, one in config.all_metrics.items()
        }
        loss = example_losses(config.train.loss, logits, self.task.targets(labels))
        return Scores(*self.task.predict(logits), metrics | {"loss": loss})

    def _averaged(self, state: TrainState) -> TrainState:
        """An exponential average, which is shorter at first so as to forget the random start."""
        steps = state.settings["train.averaging"] * self.steps_per_epoch * self.config.train.epochs
        weight = 1 / jnp.clip(state.step / 4, 1, jnp.maximum(steps, 1))
        variables = state.variables | {"params": scored_params(state.optimizer, state.params)}
        latest = {name: variables[name] for name in state.average}
        return state._replace(average=optax.incremental_update(latest, state.average, weight))

    def _optimizer(self, config: Config, params: Any) -> Optimizer:
        return Optimizer.of(config, self.steps_per_epoch, params, self.task.num_classes)
