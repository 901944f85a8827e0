"""The data that trials need: checked against their configs, and its preprocessing fitted once."""

import logging
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from textwrap import shorten
from typing import NamedTuple

from warpsweep.config import Config, DataConfig, PreprocessConfig
from warpsweep.data import Preprocessor, check_preprocess, fit_preprocessor, load_dataset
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
            f"in {len(dataset.classes)} classes: {shorten(', '.join(dataset.classes), 90)}"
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
    if math.ceil(examples / config.train.batch_size) * config.train.epochs >= 2**31:
        raise InputError(f"train.epochs={config.train.epochs} is past the limit of 2**31 steps")
    if trial.original:
        _check_rerun(trial.original, config, summary)


def _check_rerun(original: TrialFolder, config: Config, summary: DataSummary) -> None:
    _original_preprocessor(original, config, summary)  # Refuses a damaged one.
    result = original.read_result()
    if result is None or result.data_fingerprint == summary.fingerprint:
        return
    source = config.data.path or config.data.source
    if original.read_config().data == config.data:
        raise InputError(
            f"the data in {source} has changed since {original.path} was trained. "
            "Start afresh with warpsweep train"
        )
    log.warning(f"the data in {source}, or its split, is not what {original.path} was trained on")


def _original_preprocessor(
    original: TrialFolder, config: Config, summary: DataSummary
) -> Preprocessor | None:
    """Fitting again could change the last bits, which depend on BLAS and its threads."""
    result = original.read_result()
    same_data = result is not None and result.data_fingerprint == summary.fingerprint
    if same_data and original.read_config().preprocess == config.preprocess:
        return original.read_preprocessor() if original.preprocessor_file.exists() else None
    return None


def save_preprocessors(trials: Sequence[Trial], data: Mapping[DataConfig, DataSummary]) -> None:
    holders: dict[tuple[DataConfig, PreprocessConfig], TrialFolder] = {}
    for trial in sorted(trials, key=lambda trial: trial.config.data.model_dump_json()):
        config = trial.config
        holder = holders.setdefault((config.data, config.preprocess), trial.folder)
        if holder != trial.folder:
            trial.folder.share_preprocessor(holder)
            continue
        kept = trial.original and _original_preprocessor(trial.original, config, data[config.data])
        trial.folder.write_preprocessor(
            kept or fit_preprocessor(config.preprocess, latest_dataset(config.data).train.images)
        )
