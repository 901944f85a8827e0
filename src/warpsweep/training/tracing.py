"""Trace a config's components on shapes alone, before anything is written.

That shows whether they fit the data, which of their floats can be traced, and a trial's memory.
"""

import hashlib
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from warpsweep.augment.configured import augmented
from warpsweep.config import Component, Config
from warpsweep.errors import InputError
from warpsweep.training.batches import DataLoader
from warpsweep.training.evaluation import metric_reducers, scoring_batch_size
from warpsweep.training.optimizing import Optimizer, refuse_shadowed_keys
from warpsweep.training.program import Program
from warpsweep.training.scorer import example_losses, forward, measure
from warpsweep.training.step import Trainer, init_variables

# By what was traced. None where a float could not be, which would be slow to find out again.
_traces: dict[object, tuple[Any, bool] | None] = {}


def trace_program(config: Config, train_shape: tuple[int, ...], num_classes: int) -> Program:
    loader = DataLoader.of(config, (), train_shape, num_classes)
    task, size = loader.task, loader.batch_size
    microbatches = config.train.microbatches_of(size)
    traced, callbacks = list(config.traced_keys()), list[bool]()

    def trace(
        components: Sequence[Component], run: Callable[[Config], Any], *context: object
    ) -> Any:
        keys, outcome, has_callback = _trace(
            config, components, run, (loader.image_shape, task, *context)
        )
        traced.extend(keys)
        callbacks.append(has_callback)
        return outcome

    def blank(count: int) -> jax.Array:
        return jnp.zeros((count, *loader.image_shape))

    def run_model(config: Config) -> Any:
        # Another number of images than below, to catch a module whose weights depend on it.
        variables = init_variables(config, task, blank(scoring + microbatch))
        residuals, as_written = list[int](), config.with_values({"train.fast_pass": False})

        def train(params: Any) -> jax.Array:
            own = variables | {"params": params}
            return forward(config, task, own, blank(microbatch), jax.random.key(0))[0]

        def gradient(params: Any) -> Any:
            logits, backward = jax.vjp(train, params)
            residuals.append(_bytes(backward))
            return backward(logits)

        step = jax.make_jaxpr(gradient)(variables["params"])
        answer = jax.make_jaxpr(lambda: forward(as_written, task, variables, blank(scoring))[0])()
        if _ends_in_softmax(answer.jaxpr):
            raise InputError(
                f"{config.model.mention} ends in a softmax, and the loss would apply a second one. "
                "Return the logits"
            )
        params = jax.tree.map(_shape_of, variables["params"])
        has_convolution = "conv_general_dilated" in _primitives(step.jaxpr)
        sizes = _bytes(variables), residuals[0] * max(size, scoring) // microbatch
        return params, has_convolution, *sizes

    scoring, microbatch = scoring_batch_size(loader.image_shape), math.ceil(size / microbatches)
    params, has_convolution, weights, activations = trace(
        [config.model], run_model, size, microbatch, config.train.fast_pass, config.train.precision
    )

    def run_optimizer(config: Config) -> int:
        optimizer = Optimizer.of(config, loader.steps_per_epoch, params, num_classes)
        zeros = jax.tree.map(jnp.zeros_like, params)
        return _bytes(optimizer.step(jnp.int32(0), zeros, optimizer.init(zeros), zeros)[1])

    def labels() -> jax.Array:
        return jnp.zeros(size, jnp.int32)

    def run_scores(config: Config) -> None:
        logits = jnp.zeros(task.logits_shape(size))
        jax.grad(lambda x: example_losses(config.train.loss, x, task.targets(labels())).sum())(
            logits
        )
        for metric in config.metrics.values():
            measure(metric, logits, labels())

    def run_augment(config: Config) -> None:
        before = _global_random_state(own)
        augmented(config.augment, jax.random.key(0), blank(size), task.targets(labels()), 0.0)
        if _global_random_state(own) != before:
            raise InputError(
                f"{' or '.join(one.mention for one in own)} draws from random or numpy.random, "
                "which would happen once and serve every image. Use jax.random with its key"
            )

    refuse_shadowed_keys(config.optimizer)
    optimizer = [config.optimizer, config.optimizer.schedule]
    optimizer_bytes = trace(optimizer, run_optimizer, str(params), loader.steps_per_epoch)
    trace([config.train.loss, *config.metrics.values()], run_scores, size)
    metric_reducers(config, task)
    if own := [one for one in (config.augment.image, config.augment.batch) if one]:
        trace(own, run_augment, size)

    state = weights * (1 + (config.train.averaging > 0)) + optimizer_bytes
    chunk = 4 * loader.steps_per_chunk * size * math.prod(loader.image_shape)
    # The backward pass holds a gradient beside each activation, and a chunk is copied once.
    working = 2 * (activations + chunk) + (microbatches - 1) * _bytes(params)
    program = Program("", tuple(traced), has_convolution, state, working, any(callbacks))
    loader = DataLoader.of(config, program.traced, train_shape, num_classes)
    trainer, shared = (
        Trainer.of(config, program, loader),
        config.static_key((), "data", "preprocess"),
    )
    key = repr((shared, loader.augment_key, trainer.key, trainer.averages))
    return program._replace(key=hashlib.sha256(key.encode()).hexdigest())


def _trace(
    config: Config, components: Sequence[Component], run: Callable[[Config], Any], context: object
) -> tuple[list[str], Any, bool]:
    """The float fields that `run` works with as tracers, what it returns, and if it calls back.

    One that the function branches on stays a number.
    """
    for component in components:
        component.check_ranges()
    floats = [f"{one.key}.{name}" for one in components for name in one.float_fields()]

    def attempt(keys: list[str]) -> tuple[Any, bool] | None:
        values = dict.fromkeys([*keys, *config.traced_keys()], 0.0)
        blanked, outcome = config.with_values(values), list[Any]()
        own = tuple(blanked.value_of(one.key).static_key() for one in components)
        if (identity := (run.__name__, context, own, *keys)) not in _traces:
            arrays = jax.tree.map(np.float32, values) | {"seed": np.uint32(0)}
            # With nothing traced, an error is the component's own.
            with suppress(*[Exception] * bool(keys)), components[0].blamed():
                steps = jax.make_jaxpr(lambda x: outcome.append(run(config.with_values(x))))(arrays)
                outcome.append(any("callback" in name for name in _primitives(steps.jaxpr)))
            _traces[identity] = (outcome[0], outcome[1]) if outcome else None
        return _traces[identity]

    if found := attempt(floats):
        return floats, *found
    traced = list[str]()
    for key in floats if attempt([]) else []:
        traced += [key] if attempt([*traced, key]) else []
    found = attempt(traced)
    assert found is not None
    return traced, *found


def _global_random_state(components: Sequence[Component]) -> object:
    """Libraries draw from `random` too, so it counts only where the user's files import it."""
    sources = b"".join(text for one in components for text in one.code_files.files.values())
    _, words, position, *_ = np.random.get_state()
    return (
        np.asarray(words).tobytes(),
        position,
        b"\nimport random" in b"\n" + sources and random.getstate(),
    )


def _primitives(jaxpr: Any) -> Iterator[str]:
    for step in jaxpr.eqns:
        yield step.primitive.name
        for inner in jaxprs_in_params(step.params):
            yield from _primitives(inner)


def _ends_in_softmax(jaxpr: Any) -> bool:
    return list(_primitives(jaxpr))[-4:] == ["exp", "reduce_sum", "broadcast_in_dim", "div"]


def _shape_of(array: jax.Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
