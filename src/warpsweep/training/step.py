"""One trial's state, and the pure functions that create, update and score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jax.typing import ArrayLike

from warpsweep.config import Config, ModelConfig, OptimizerConfig, TrainConfig
from warpsweep.errors import InputError
from warpsweep.models import build_model, checked_logits
from warpsweep.randomness import Purpose, key_for
from warpsweep.training.batches import Batch, Feeder, as_nhwc
from warpsweep.training.optimizer import make_optimizer, make_schedule
from warpsweep.training.scorer import Scorer, scored_variables


class Settings(NamedTuple):
    """A trial's traced values."""

    seed: ArrayLike
    model: dict[str, Any]
    optimizer: dict[str, Any]
    train: dict[str, Any]

    @classmethod
    def of(cls, config: Config) -> Self:
        values = config.model.traced(), config.optimizer.traced(), config.train.traced()
        return cls(np.uint32(config.seed), *jax.tree.map(np.float32, values))


class EpochTotals(NamedTuple):
    loss: jax.Array
    correct: jax.Array
    first_lr: jax.Array


class TrialState(NamedTuple):
    settings: Settings
    params: Any
    optimizer: Any
    step: jax.Array
    totals: EpochTotals
    collections: dict[str, Any]  # The module's other variables, such as `batch_stats`.
    average: dict[str, Any]  # Of `variables`; empty without `train.averaging`.

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, **self.collections}

    @property
    def scored_variables(self) -> dict[str, Any]:
        return scored_variables(self._asdict())


class Gradient(NamedTuple):
    """What a microbatch gives. The first three fields add up to the batch's."""

    params: Any
    loss: jax.Array
    correct: jax.Array
    statistics: dict[str, Any]


class Scores(NamedTuple):
    """An entry for each example."""

    loss: Any
    prediction: Any
    confidence: Any


def _pooled(first: jax.Array, *others: jax.Array) -> jax.Array:
    """A module's statistic over the microbatches. Its counters and flags have no mean."""
    if not jnp.issubdtype(first.dtype, jnp.floating):
        return first
    return sum(others, first) / (1 + len(others))


@dataclass(frozen=True)
class Learner:
    """The static half of a trial. Equal learners share a compiled program."""

    scorer: Scorer
    optimizer: OptimizerConfig
    train: TrainConfig
    steps_per_epoch: int

    @classmethod
    def of(cls, config: Config, feeder: Feeder, num_classes: int) -> Self:
        scorer = Scorer.of(config, num_classes)
        train = config.train.static().with_values({"batch_size": feeder.batch_size})
        return cls(scorer, config.optimizer.static(), train, feeder.steps_per_epoch)

    @property
    def model(self) -> ModelConfig:
        return self.scorer.model

    @property
    def num_classes(self) -> int:
        return self.scorer.num_classes

    def start(self, settings: Settings, images: jax.Array) -> TrialState:
        """`images` are NHWC and preprocessed, for a module that fits itself to its input."""
        key = key_for(settings.seed, Purpose.INIT)
        collections = dict(nn.unbox(self._module(settings).init(key, images, train=False)))
        if not (params := collections.pop("params", None)):
            raise InputError(f"model._target_={self.model.target} has no parameters to train")
        optimizer, _ = self._optimizer(settings)
        totals = EpochTotals(jnp.float32(0), jnp.int32(0), jnp.float32(0))
        trial = TrialState(
            settings, params, optimizer.init(params), jnp.int32(0), totals, collections, {}
        )
        if not self.train.averaging:
            return trial
        changing = trial.variables.keys() & {"params", "batch_stats"}
        return trial._replace(average={name: trial.variables[name] for name in changing})

    def advance(self, trial: TrialState, batches: Batch, count: ArrayLike) -> TrialState:
        """Update on the first `count` of a stack of batches."""

        # Each batch is picked a step ahead. XLA would otherwise fuse that with the first layer's
        # gather, and slow it several times over.
        def step(index: jax.Array, carried: tuple[TrialState, Batch]) -> tuple[TrialState, Batch]:
            return self.update(*carried), batches.at(index + 1)

        advanced: TrialState = jax.lax.fori_loop(0, count, step, (trial, batches.at(0)))[0]
        return advanced

    def update_on(self, trial: TrialState, batches: Batch, index: ArrayLike) -> TrialState:
        return self.update(trial, batches.at(index))

    def update(self, trial: TrialState, batch: Batch) -> TrialState:
        count = self.train.microbatches
        if count == 1:
            return self.descend(trial, [self.gradient(trial, batch, 0)])
        stacked = jax.vmap(partial(self.gradient, trial))(batch.cut(count), jnp.arange(count))
        return self.descend(trial, [jax.tree.map(itemgetter(n), stacked) for n in range(count)])

    def gradient(self, trial: TrialState, microbatch: Batch, index: ArrayLike) -> Gradient:
        gradient = jax.grad(self.objective, has_aux=True)
        grads, others = gradient(trial.params, trial, microbatch, index)
        return Gradient(grads, *others)

    def descend(self, trial: TrialState, gradients: Sequence[Gradient]) -> TrialState:
        """Take one step, given a gradient for each microbatch."""
        grads, loss, correct = reduce(optax.tree.add, (one[:3] for one in gradients))
        changed = jax.tree.map(_pooled, *(one.statistics for one in gradients))
        optimizer, schedule = self._optimizer(trial.settings)
        updates, optimizer_state = optimizer.update(grads, trial.optimizer, trial.params)
        epoch_starts = trial.step % self.steps_per_epoch == 0
        trial = trial._replace(
            params=optax.apply_updates(trial.params, updates),
            optimizer=optimizer_state,
            step=trial.step + 1,
            collections=trial.collections | changed,
            totals=EpochTotals(
                loss=jnp.where(epoch_starts, 0, trial.totals.loss) + loss,
                correct=jnp.where(epoch_starts, 0, trial.totals.correct) + correct,
                first_lr=jnp.where(epoch_starts, schedule(trial.step), trial.totals.first_lr),
            ),
        )
        return self._averaged(trial)

    def objective(
        self, params: Any, trial: TrialState, batch: Batch, index: ArrayLike
    ) -> tuple[jax.Array, tuple[jax.Array, jax.Array, dict[str, Any]]]:
        """The loss to descend; then the summed loss, the count correct, and new batch statistics.

        `batch` is the step's microbatch of that `index`. The repeats that fill it up are training
        images, so statistics may include them.
        """
        draw = trial.step * self.train.microbatches + index
        output, changed = self._module(trial.settings).apply(
            trial._replace(params=params).variables,
            as_nhwc(batch.images),
            train=True,
            rngs={"dropout": key_for(trial.settings.seed, Purpose.DROPOUT, draw)},
            mutable=["batch_stats"],
        )
        logits = checked_logits(output, self.model, (len(batch.labels), self.num_classes))
        # The loss on record is not smoothed, so that trials can be compared by it.
        loss, smoothed = (
            jnp.sum(self._loss(logits, batch.labels, smoothing), where=batch.is_real)
            for smoothing in (0.0, trial.settings.train["label_smoothing"])
        )
        correct = jnp.sum(logits.argmax(-1) == batch.labels, where=batch.is_real)
        # Dividing by the full batch size gives an example in a short last batch no extra weight.
        return smoothed / self.train.batch_size, (loss, correct, dict(changed))

    def logits(self, trial: TrialState, images: jax.Array) -> jax.Array:
        return self.scorer.logits(trial.scored_variables, images)

    def score(self, trial: TrialState, images: jax.Array, labels: jax.Array) -> Scores:
        logits = self.logits(trial, images)
        return Scores(self._loss(logits, labels), logits.argmax(-1), nn.softmax(logits).max(-1))

    def _averaged(self, trial: TrialState) -> TrialState:
        """An exponential average, which is shorter at first so as to forget the random start."""
        steps = trial.settings.train["averaging"] * self.steps_per_epoch * self.train.epochs
        weight = 1 / jnp.clip(trial.step / 4, 1, jnp.maximum(steps, 1))
        latest = {name: trial.variables[name] for name in trial.average}
        return trial._replace(average=optax.incremental_update(latest, trial.average, weight))

    def _loss(self, logits: jax.Array, labels: jax.Array, smoothing: ArrayLike = 0.0) -> jax.Array:
        targets = optax.smooth_labels(nn.one_hot(labels, self.num_classes), smoothing)
        match self.train.loss:
            case "cross_entropy":
                return jnp.asarray(optax.softmax_cross_entropy(logits, targets))
            case "squared_error":
                return jnp.sum(optax.l2_loss(nn.softmax(logits), targets), axis=-1)

    def _module(self, settings: Settings) -> nn.Module:
        return build_model(self.model.with_values(settings.model), self.num_classes)

    def _optimizer(self, settings: Settings) -> tuple[optax.GradientTransformation, optax.Schedule]:
        config = self.optimizer.with_values(settings.optimizer)
        schedule = make_schedule(config, self.steps_per_epoch, self.train.epochs)
        return make_optimizer(config, schedule, self.model.is_built_in, self.num_classes), schedule
