"""Label image files with one trial, or with the mean probabilities of several."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpsweep.data import find_images
from warpsweep.data.form import Images, as_picture
from warpsweep.errors import InputError
from warpsweep.inference.trained import TrainedTrial

log = logging.getLogger(__name__)

_BYTES_A_BLOCK = 2**27
_SECONDS_BETWEEN_LINES = 10


class Prediction(NamedTuple):
    path: str
    label: str
    probability: float
    rejected: str | None  # Why the image cannot be what the nets know.


def label_images(
    folders: Sequence[Path],
    paths: Sequence[Path],
    as_is: bool = False,
    save_inputs: Path | None = None,
    code: str = "saved",
) -> list[Prediction]:
    if not (folders and paths):
        raise InputError("name at least one trial and one image or folder of images")
    trials = [
        TrainedTrial.at(path, as_is, code) for path in {f.resolve(): f for f in folders}.values()
    ]
    classes = _shared_classes(trials)
    files = find_images(paths)
    if save_inputs:
        if save_inputs.exists() and (not save_inputs.is_dir() or any(save_inputs.iterdir())):
            raise InputError(f"{save_inputs} is in use. Name a new or empty folder for the inputs")
        save_inputs.mkdir(parents=True, exist_ok=True)
        (save_inputs / ".warpsweep").touch()  # So that it is never taken for a class.
        save_inputs.mkdir(parents=True, exist_ok=True)
    views = list(dict.fromkeys(trial.view for trial in trials))

    bytes_an_image = max(math.prod(trial.image_shape) for trial in trials) + 16 * len(classes)
    length = max(1, _BYTES_A_BLOCK // bytes_an_image)
    predictions: list[Prediction] = []
    redrawn, rejected = set[str](), dict[str, str]()
    last_line = time.monotonic()
    for start in range(0, len(files), length):
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            log.info(f"Labelled {start:,} of {len(files):,} images")
            last_line = time.monotonic()
        block = files[start : start + length]
        mean = np.zeros((len(block), len(classes)))
        for number, view in enumerate(views, 1):
            seen = view.look_at(block)
            redrawn |= seen.redrawn
            rejected |= seen.rejected
            if save_inputs:
                _save(seen.images, block, save_inputs, start, f".{number}" * (len(views) > 1))
            for trial in (trial for trial in trials if trial.view == view):
                mean += _probabilities(trial, classes, seen.images, block) / len(trials)
        labels = [classes[index] for index in mean.argmax(axis=1)]
        best = mean.max(axis=1).tolist()
        predictions += map(Prediction, block, labels, best, map(rejected.get, block))
    if redrawn:
        log.info(f"Redrew {len(redrawn):,} of {len(files):,} image(s) in the training images' form")
    if rejected:
        log.warning(f"rejected {len(rejected):,} image(s), whose labels mean nothing")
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


def _probabilities(
    trial: TrainedTrial, classes: Sequence[str], images: Images, files: Sequence[str]
) -> NDArray[np.float64]:
    # Sources may order the same classes differently: 2 before 10, or after.
    columns = {name: column for column, name in enumerate(trial.classes)}
    found = trial.probabilities(images)[:, [columns[name] for name in classes]]
    for row in np.flatnonzero(np.isnan(found[:, 0])).tolist():
        raise InputError(f"{trial.folder.path} gives NaN for {files[row]}")
    return found.astype(np.float64)


def _save(images: Images, files: Sequence[str], folder: Path, before: int, suffix: str) -> None:
    """Numbered as the rows are, since files in different folders may share a name."""
    for row, (image, file) in enumerate(zip(images, files, strict=True), before + 1):
        as_picture(image).save(folder / f"{row:05}-{Path(file).stem[:50]}{suffix}.png")
