"""Score every example of a split, and gather what a report shows of a trial."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from warpsweep.compiling import Compiled
from warpsweep.config import Component, Config
from warpsweep.data import Preprocessor, Split
from warpsweep.models.build import Variables
from warpsweep.training.batches import network_input
from warpsweep.training.engines import Engine
from warpsweep.training.scorer import Scores, measure
from warpsweep.training.task import Classification
from warpsweep.training.threads import parallel_map

_VALUES_A_BATCH = 2**19
# Small images gain nothing from more, and their activations would fall out of the cache.
_LARGEST_BATCH = 128
# Preprocessed together, since ZCA reads its whole matrix however few the images.
_BATCHES_A_BLOCK = 10
# With no backward pass, so many take about the memory of one training step.
_BATCHES_AT_ONCE = 4
_MISTAKES_KEPT = 32

_reducers: dict[object, dict[str, Callable[[Any], Any]]] = {}


def scoring_batch_size(image_shape: tuple[int, ...]) -> int:
    """A power of two, independent of the training batch size so that scores are too."""
    fitting = min(max(1, _VALUES_A_BATCH // math.prod(image_shape)), _LARGEST_BATCH)
    return 1 << (fitting.bit_length() - 1)


def scoring_shapes(split: Split) -> tuple[Any, Any]:
    """Of the images and labels that an engine is given."""
    height, width, channels = split.images.shape[1:]
    size = scoring_batch_size((height, width, channels))
    images = jax.ShapeDtypeStruct((channels, height, width, size), np.float32)
    return images, jax.ShapeDtypeStruct((size,), split.labels.dtype)


def score_split(
    engine: Engine,
    split: Split,
    preprocessor: Preprocessor,
    between: Callable[[], None],
    threads: int = 1,
) -> list[Scores]:
    """Each trial's scores, as NumPy arrays. `between` is called after each batch."""
    parts, left = [], split.size
    for scores in map_batches(engine.score, split, preprocessor, threads):
        # Counts are summed at once, as they may be as wide as there are classes.
        parts.append(jax.tree.map(partial(_of_real_examples, count=left), scores))
        left -= scores.prediction.shape[1]
        between()
    whole = jax.tree.map(lambda *own: np.concatenate(own, axis=1), *parts)
    return [jax.tree.map(itemgetter(row), whole) for row in range(len(whole.prediction))]


def _of_real_examples(rows: NDArray[Any], count: int) -> NDArray[Any]:
    real = rows[:, :count]
    return real if real.ndim == 2 else real.sum(axis=1, keepdims=True, dtype=np.float64)


def metric_reducers(config: Config, task: Classification) -> dict[str, Callable[[Any], Any]]:
    """By name, for the metrics that are not means. Each is tried once, on sums of ones."""
    if (key := (config.static_key((), "metrics"), task)) in _reducers:
        return _reducers[key]
    found = {}

    def trace(metric: Component, name: str) -> jax.Array:
        values, found[name] = measure(metric, jnp.zeros(task.logits_shape(2)), jnp.zeros(2, int))
        return values

    for name, metric in config.all_metrics.items():
        counts = jax.eval_shape(partial(trace, metric, name))
        if reduce := found[name]:
            with metric.blamed("cannot reduce its counts"), np.errstate(all="ignore"):
                float(reduce(np.ones(counts.shape[1:])))
    return _reducers.setdefault(key, {name: one for name, one in found.items() if one})


def summarise(scores: Scores, config: Config, task: Classification, split: str) -> dict[str, float]:
    """Each metric over a split, under keys such as `val_accuracy`."""
    reducers = metric_reducers(config, task)
    with np.errstate(all="ignore"):
        return {
            f"{split}_{name}": float(
                reducers[name](values.sum(axis=0, dtype=np.float64))
                if name in reducers
                else values.mean(dtype=np.float64)
            )
            for name, values in scores.metrics.items()
        }


def map_batches(
    function: Callable[[Any, Any], Any], split: Split, preprocessor: Preprocessor, threads: int
) -> Iterator[Any]:
    """What `function` gives for each batch's images and labels, in order and as NumPy arrays."""
    batches, at_once = _scoring_batches(split, preprocessor), min(threads, _BATCHES_AT_ONCE)
    return map(jax.device_get, parallel_map(lambda batch: function(*batch), batches, at_once))


def _scoring_batches(split: Split, preprocessor: Preprocessor) -> Iterator[tuple[Any, Any]]:
    """Full batches, which keeps to one compilation: the last one wraps around."""
    size = scoring_batch_size(split.images.shape[1:])
    count = math.ceil(split.size / size)
    block = min(count, _BATCHES_A_BLOCK)
    for first in range(0, count, block):
        chosen = np.arange(first * size, (first + block) * size).reshape(block, size) % split.size
        images = _network_inputs(None, preprocessor, split.images[chosen])
        yield from zip(images[: count - first], split.labels[chosen], strict=False)


@Compiled
def _network_inputs(_: None, preprocessor: Preprocessor, block: jax.Array) -> list[jax.Array]:
    return list(network_input(preprocessor, block))


def evaluation_arrays(scores: Scores, val: Split) -> dict[str, NDArray[Any]]:
    mistakes = np.flatnonzero(scores.prediction != val.labels)
    worst = mistakes[np.argsort(-scores.confidence[mistakes], kind="stable")][:_MISTAKES_KEPT]
    return {
        "val_labels": val.labels,
        "val_predictions": scores.prediction,
        "val_confidence": scores.confidence,
        "mistake_indices": worst,
        "mistake_images": val.images[worst],
    }


def first_filters(variables: Variables, image_shape: tuple[int, ...]) -> NDArray[Any]:
    """Up to 64 filters, as (count, H, W, C), of the first kernel that fits images."""
    kernels = [np.moveaxis(one, -1, 0) for one in jax.tree.leaves(variables) if np.ndim(one) > 1]
    convolutions = [one for one in kernels if one.shape[3:] == image_shape[2:]]
    pixels = (math.prod(image_shape),)
    dense = [one.reshape(-1, *image_shape) for one in kernels if one.shape[1:] == pixels]
    return np.asarray([*convolutions, *dense, np.zeros((0, *image_shape))][0][:64], np.float32)
