"""Score every example of a split, and gather what a report shows of a trial."""

import math
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from warpsweep.data import Preprocessor, Split
from warpsweep.training.batches import network_input
from warpsweep.training.engines import Engine
from warpsweep.training.step import Scores

_VALUES_A_BATCH = 2**17
_MISTAKES_KEPT = 32

_network_input = jax.jit(network_input)


def scoring_batch_size(image_shape: tuple[int, ...]) -> int:
    """A power of two, independent of the training batch size so that scores are too."""
    return 1 << (max(1, _VALUES_A_BATCH // math.prod(image_shape)).bit_length() - 1)


def score_split(engine: Engine, split: Split, preprocessor: Preprocessor) -> list[Scores]:
    """Each trial's scores, as NumPy arrays."""
    size = scoring_batch_size(split.images.shape[1:])
    parts = []
    for start in range(0, split.size, size):
        # Wrapping around keeps one shape, and so one compilation. The repeats are cut off below.
        chosen = np.arange(start, start + size) % split.size
        images = _network_input(preprocessor, split.images[chosen])
        parts.append(jax.device_get(engine.score(images, split.labels[chosen])))
    columns = [np.concatenate(column, axis=1) for column in zip(*parts, strict=True)]
    return [Scores(*row) for row in zip(*(c[:, : split.size] for c in columns), strict=True)]


def accuracy(scores: Scores, split: Split) -> float:
    return float(np.mean(scores.prediction == split.labels))


def evaluation_arrays(params: Any, scores: Scores, val: Split) -> dict[str, NDArray[Any]]:
    mistakes = np.flatnonzero(scores.prediction != val.labels)
    worst = mistakes[np.argsort(-scores.confidence[mistakes], kind="stable")][:_MISTAKES_KEPT]
    return {
        "val_labels": val.labels,
        "val_predictions": scores.prediction,
        "val_confidence": scores.confidence,
        "mistake_indices": worst,
        "mistake_images": val.images[worst],
        "filters": _first_filters(params, val.images.shape[1:]),
    }


def _first_filters(params: Any, image_shape: tuple[int, ...]) -> NDArray[Any]:
    """Up to 64 of the first layer's filters, as (count, height, width, channels)."""
    height, width, channels = image_shape
    for kernel in map(np.asarray, jax.tree.leaves(params)):
        if kernel.ndim == 4 and kernel.shape[3] == channels:
            return kernel[:64]
        if kernel.ndim == 2 and kernel.shape[1] == height * width * channels:
            return kernel.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)[:64]
    return np.zeros((0, *image_shape), np.float32)
