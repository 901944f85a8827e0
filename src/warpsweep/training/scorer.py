"""A model's answers, alike for training, validation, testing and prediction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from warpsweep.config import Component, Config
from warpsweep.fast import rewritten
from warpsweep.models.build import Variables, build_model
from warpsweep.training.batches import as_nhwc
from warpsweep.training.task import Classification


class Scores(NamedTuple):
    """An entry for each example."""

    prediction: Any
    confidence: Any
    metrics: dict[str, Any]  # `loss` among them.


def scored_variables(state: dict[str, Any]) -> Variables:
    """From the fields of a `TrainState`. A checkpoint leaves out those that are empty."""
    return {"params": state["params"], **state.get("collections", {}), **state.get("average", {})}


def forward(
    config: Config, task: Classification, variables: Variables, images: Any, key: Any = None
) -> tuple[jax.Array, Variables]:
    """Logits for NHWC images, and the collections that changed. It trains if it has a `key`."""

    def apply(variables: Variables, stored: jax.Array, key: Any) -> Any:
        return network.apply(variables, as_nhwc(stored), key)

    # Scores are in float32, so that they do not depend on the device that a model is used on.
    dtype = jnp.dtype("float32" if key is None else config.train.precision)
    with blaming_model(config, images.shape[1:]):
        network = build_model(config.model, task.num_classes, images.shape[1:])
        # The pass starts from the layout that batches are stored in. XLA cancels the two swaps.
        run = rewritten(apply, fast=config.train.fast_pass, dtype=dtype)
        output, changed = run(variables, jnp.swapaxes(images, 0, 3), key)
    # A wrong shape could broadcast against the targets, and train on nonsense in silence.
    config.model.expect(output, task.logits_shape(len(images)), "logits (batch, num_classes)")
    return jnp.asarray(output, jnp.float32), changed


def blaming_model(config: Config, image_shape: tuple[int, ...]) -> Any:
    return config.model.blamed(f"fails on images of {'x'.join(map(str, image_shape))}")


def eval_logits(
    config: Config, task: Classification, variables: Variables, stored: jax.Array
) -> jax.Array:
    """For images from `network_input`."""
    images = as_nhwc(stored)
    logits, _ = forward(config, task, variables, images)
    if config.augment.test_flip:
        return (logits + forward(config, task, variables, images[:, :, ::-1])[0]) / 2
    return logits


def example_losses(loss: Component, logits: jax.Array, targets: jax.Array) -> jax.Array:
    with loss.blamed():
        values = loss.bind("logits", "targets")(logits, targets)
    loss.expect(values, logits.shape[:1], "a loss for each example, not their mean,")
    return jnp.asarray(values, jnp.float32)


def measure(
    metric: Component, logits: jax.Array, labels: jax.Array
) -> tuple[jax.Array, Callable[[Any], Any] | None]:
    """Each example's value or counts, and for counts the function that reduces their sums."""
    with metric.blamed():
        values, reduce = metric.bind("logits", "labels")(logits, labels), None
    if isinstance(values, tuple) and len(values) == 2 and callable(values[1]):
        values, reduce = values
    further_axes = getattr(values, "shape", ())[1:] if reduce else ()
    metric.expect(values, (len(labels), *further_axes), "a value for each example")
    return values, reduce
