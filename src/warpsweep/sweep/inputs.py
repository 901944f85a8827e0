"""The data that trials need: checked against their configs, and its preprocessing fitted once."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from warpsweep.config import DataConfig, PreprocessConfig
from warpsweep.data import check_preprocess, fit_preprocessor, load_dataset
from warpsweep.errors import InputError
from warpsweep.store import TrialFolder
from warpsweep.sweep.trial import Trial

log = logging.getLogger(__name__)

latest_dataset = lru_cache(maxsize=1)(load_dataset)


class DataSummary(NamedTuple):
    train_shape: tuple[int, ...]
    classes: tuple[str, ...]
    fingerprint: str


def check_data(trials: Sequence[Trial]) -> dict[DataConfig, DataSummary]:
    summaries = {}
    for data in dict.fromkeys(trial.config.data for trial in trials):
        dataset = latest_dataset(data)
        shape = dataset.train.images.shape
        summaries[data] = DataSummary(shape, dataset.classes, dataset.fingerprint)
        log.info(
            f"data={data.source}: {dataset.train.size:,} training, {dataset.val.size:,} validation "
            f"and {dataset.test.size:,} test images of {'x'.join(map(str, shape[1:]))}, "
            f"in {len(dataset.classes)} classes"
        )
    for trial in trials:
        _check(trial, summaries[trial.config.data])
    return summaries


def _check(trial: Trial, summary: DataSummary) -> None:
    config = trial.config
    examples, height, width, _ = summary.train_shape
    if config.train.batch_size > examples:
        raise InputError(
            f"train.batch_size={config.train.batch_size} is more than the {examples:,} training "
            "images"
        )
    if config.augment.crop_padding >= min(height, width):
        raise InputError(
            f"augment.crop_padding={config.augment.crop_padding} could shift a {height}x{width} "
            "image out of view"
        )
    check_preprocess(config.preprocess, summary.train_shape[1:])
    original = trial.original
    earlier = original.read_result() if original else None
    if original and earlier and earlier.data_fingerprint != summary.fingerprint:
        raise InputError(
            f"the data in {config.data.path or config.data.source} has changed since "
            f"{original.path} was trained. Start afresh with warpsweep train"
        )


def save_preprocessors(trials: Sequence[Trial]) -> None:
    holders: dict[tuple[DataConfig, PreprocessConfig], TrialFolder] = {}
    for trial in sorted(trials, key=lambda trial: trial.config.data.model_dump_json()):
        data, preprocess = trial.config.data, trial.config.preprocess
        original = trial.original
        if holder := holders.get((data, preprocess)):
            trial.folder.share_preprocessor(holder)
        elif (
            original
            and original.preprocessor_file.exists()
            and original.read_config().preprocess == preprocess
        ):
            # Fitting again could change the last bits, which depend on BLAS and its threads.
            trial.folder.write_preprocessor(original.read_preprocessor())
        else:
            if preprocess.zca_epsilon is not None:
                log.info("Fitting ZCA")
            images = latest_dataset(data).train.images
            trial.folder.write_preprocessor(fit_preprocessor(preprocess, images))
        holders.setdefault((data, preprocess), trial.folder)
