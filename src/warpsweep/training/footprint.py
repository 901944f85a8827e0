"""Trace a trial on shapes alone, to learn that its model fits the images, and its memory."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from warpsweep.config import Config
from warpsweep.errors import InputError
from warpsweep.models import blaming_module
from warpsweep.training.batches import Batch, Feeder
from warpsweep.training.evaluation import scoring_batch_size
from warpsweep.training.step import Learner, Settings, TrialState


class Footprint(NamedTuple):
    """Estimates in bytes, for one trial."""

    state: int  # Held throughout.
    working: int  # Held only while its step runs.


def footprint(config: Config, train_shape: tuple[int, ...], num_classes: int) -> Footprint:
    feeder = Feeder.of(config, train_shape)
    learner = Learner.of(config, feeder, num_classes)
    size = max(feeder.batch_size, scoring_batch_size(feeder.image_shape))

    def blank_batch(size: int) -> Batch:
        images = jnp.zeros((size, *feeder.image_shape)).swapaxes(0, 3)
        return Batch(images, jnp.zeros(size, int), jnp.ones(size, bool))

    def state_and_activations(settings: Settings) -> Any:
        # Another number of images than below, to catch a module whose weights depend on it.
        trial = learner.start(settings, jnp.zeros((size + 1, *feeder.image_shape)))
        batch = blank_batch(size)
        _, backward = jax.vjp(lambda p: learner.objective(p, trial, batch, 0)[0], trial.params)
        if not config.model.is_built_in:
            # It may fail only when it is not training, or only at the size that it trains on.
            _check_answers(learner, trial, batch.images)
            microbatch = blank_batch(feeder.batch_size).cut(learner.train.microbatches).at(0)
            if len(microbatch.labels) != size:
                learner.objective(trial.params, trial, microbatch, 0)
        return trial, backward, trial.params

    with blaming_module(config.model, feeder.image_shape):
        shapes = jax.eval_shape(state_and_activations, Settings.of(config))
    state, activations, params = map(_bytes, shapes)
    further_gradients = (learner.train.microbatches - 1) * params
    chunk = 4 * feeder.steps_per_chunk * feeder.batch_size * math.prod(feeder.image_shape)
    # The backward pass holds a gradient beside each activation, and a chunk is copied once.
    return Footprint(state, working=2 * (activations + chunk) + further_gradients)


def _check_answers(learner: Learner, trial: TrialState, images: jax.Array) -> None:
    unflipped = replace(learner.scorer, test_flip=False)
    if _ends_in_softmax(jax.make_jaxpr(unflipped.logits)(trial.scored_variables, images)):
        raise InputError(
            f"model._target_={learner.model.target} ends in a softmax, and the loss would apply a "
            "second one. Return the logits"
        )


def _ends_in_softmax(program: Any) -> bool:
    steps = program.eqns[-4:]
    if steps and (inner := steps[-1].params.get("call_jaxpr") or steps[-1].params.get("jaxpr")):
        return _ends_in_softmax(inner)
    names = [step.primitive.name for step in steps]
    return names == ["exp", "reduce_sum", "broadcast_in_dim", "div"]


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
