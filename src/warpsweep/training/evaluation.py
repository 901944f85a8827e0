"""Score every example of a split, and gather what a report shows of a trial."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from warpsweep.data import Preprocessor, Split
from warpsweep.training.batches import network_input
from warpsweep.training.engines import Engine
from warpsweep.training.step import Scores
from warpsweep.training.threads import side_by_side

_VALUES_A_BATCH = 2**19
# Small images gain nothing from more, and their activations would fall out of the cache.
_LARGEST_BATCH = 128
# Preprocessed together, since ZCA reads its whole matrix however few the images.
_BATCHES_A_BLOCK = 10
# With no backward pass, so many take about the memory of one training step.
_BATCHES_AT_ONCE = 4
_MISTAKES_KEPT = 32


def scoring_batch_size(image_shape: tuple[int, ...]) -> int:
    """A power of two, independent of the training batch size so that scores are too."""
    fitting = min(max(1, _VALUES_A_BATCH // math.prod(image_shape)), _LARGEST_BATCH)
    return 1 << (fitting.bit_length() - 1)


def score_split(
    engine: Engine,
    split: Split,
    preprocessor: Preprocessor,
    between: Callable[[], None],
    threads: int = 1,
) -> list[Scores]:
    """Each trial's scores, as NumPy arrays. `between` is called after each batch."""
    parts = []
    for scores in map_batches(engine.score, split, preprocessor, threads):
        parts.append(scores)
        between()
    columns = [np.concatenate(column, axis=1) for column in zip(*parts, strict=True)]
    return [Scores(*row) for row in zip(*(c[:, : split.size] for c in columns), strict=True)]


def map_batches(
    function: Callable[[Any, Any], Any], split: Split, preprocessor: Preprocessor, threads: int
) -> Iterator[Any]:
    """What `function` gives for each batch's images and labels, in order and as NumPy arrays."""
    batches, at_once = _scoring_batches(split, preprocessor), min(threads, _BATCHES_AT_ONCE)
    return map(jax.device_get, side_by_side(lambda batch: function(*batch), batches, at_once))


def _scoring_batches(split: Split, preprocessor: Preprocessor) -> Iterator[tuple[Any, Any]]:
    """Full batches, which keeps to one compilation: the last one wraps around."""
    size = scoring_batch_size(split.images.shape[1:])
    count = math.ceil(split.size / size)
    block = min(count, _BATCHES_A_BLOCK)
    for first in range(0, count, block):
        chosen = np.arange(first * size, (first + block) * size).reshape(block, size) % split.size
        images = _network_inputs(preprocessor, split.images[chosen])
        yield from zip(images[: count - first], split.labels[chosen], strict=False)


@jax.jit
def _network_inputs(preprocessor: Preprocessor, block: jax.Array) -> list[jax.Array]:
    return list(network_input(preprocessor, block))


def accuracy(scores: Scores, split: Split) -> float:
    return float(np.mean(scores.prediction == split.labels))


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


def first_filters(
    variables: Any, image_shape: tuple[int, ...], *, outputs_first: bool
) -> NDArray[Any]:
    """Up to 64 filters, as (count, height, width, channels), of the first kernel that fits images.

    Flax's layers keep their outputs last, and the built-in ones keep them first.
    """
    height, width, channels = image_shape
    kernels = [np.asarray(array) for array in jax.tree.leaves(variables) if np.ndim(array) > 1]
    if not outputs_first:
        kernels = [np.moveaxis(kernel, -1, 0) for kernel in kernels]
    found = [kernel for kernel in kernels if kernel.ndim == 4 and kernel.shape[3] == channels]
    for kernel in (k for k in kernels if k.shape[1:] == (height * width * channels,)):
        if outputs_first:
            found.append(kernel.reshape(-1, channels, height, width).transpose(0, 2, 3, 1))
        else:
            found.append(kernel.reshape(-1, *image_shape))
    return (found[0][:64] if found else np.zeros((0, *image_shape))).astype(np.float32)
