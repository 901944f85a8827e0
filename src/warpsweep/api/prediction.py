"""Label image files with one trial, or with the mean probabilities of several."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpsweep.api.trained import TrainedTrial
from warpsweep.data import decode_images, find_images
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

_BYTES_A_BLOCK = 2**27
_SECONDS_BETWEEN_LINES = 10


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float


def label_images(folders: Sequence[Path], paths: Sequence[Path]) -> list[Prediction]:
    if not (folders and paths):
        raise InputError("name at least one trial and one image or folder of images")
    trials = [TrainedTrial.at(path) for path in {f.resolve(): f for f in folders}.values()]
    classes = _shared_classes(trials)
    files = find_images(paths)
    for trial in trials:
        trial.check_module()

    bytes_an_image = max(math.prod(trial.image_shape) for trial in trials) + 16 * len(classes)
    length = max(1, _BYTES_A_BLOCK // bytes_an_image)
    predictions: list[Prediction] = []
    last_line = time.monotonic()
    for start in range(0, len(files), length):
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            log.info(f"Labelled {start:,} of {len(files):,} images")
            last_line = time.monotonic()
        block = files[start : start + length]
        mean = _mean_probabilities(trials, classes, block)
        labels = [classes[index] for index in mean.argmax(axis=1)]
        predictions += map(Prediction, block, labels, mean.max(axis=1).tolist())
    return predictions


def _shared_classes(trials: Sequence[TrainedTrial]) -> tuple[str, ...]:
    first = trials[0]
    for trial in trials:
        if unshared := set(trial.classes) ^ set(first.classes):
            raise InputError(
                f"{first.folder.path} and {trial.folder.path} cannot be averaged: only one of them "
                f"has the class {min(unshared)!r}"
            )
    return first.classes


def _mean_probabilities(
    trials: Sequence[TrainedTrial], classes: Sequence[str], files: Sequence[str]
) -> NDArray[np.float64]:
    total = np.zeros((len(files), len(classes)))
    for shape in dict.fromkeys(trial.image_shape for trial in trials):
        images = decode_images(files, shape)
        for trial in (trial for trial in trials if trial.image_shape == shape):
            # Sources may order the same classes differently: 2 before 10, or after.
            columns = {name: column for column, name in enumerate(trial.classes)}
            total += trial.probabilities(images)[:, [columns[name] for name in classes]]
            for row in np.flatnonzero(np.isnan(total[:, 0])).tolist():
                raise InputError(f"{trial.folder.path} gives NaN for {files[row]}")
    return total / len(trials)
