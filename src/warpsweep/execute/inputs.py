"""The data that trials need: checked against their configs, and its preprocessing fitted once."""

import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache
from textwrap import shorten
from typing import NamedTuple

from warpsweep.config import Config, DataConfig, PreprocessConfig
from warpsweep.data import Preprocessor, check_preprocess, fit_preprocessor, load_dataset
from warpsweep.errors import InputError
from warpsweep.store import Trial, TrialFolder

log = logging.getLogger(__name__)

latest_dataset = lru_cache(maxsize=1)(load_dataset)


class DataSummary(NamedTuple):
    train_shape: tuple[int, ...]
    classes: tuple[str, ...]
    fingerprint: str
    split_fingerprint: str | None = None
    ground: tuple[int, int, int] | None = None
    copies_left_out: Mapping[str, int] = {}
    notes: tuple[str, ...] = ()

    @property
    def scored_on(self) -> str:
        """Equal for data whose scores can be compared."""
        return self.split_fingerprint or self.fingerprint


class Inputs:
    def __init__(self, earlier: Sequence[Trial]) -> None:
        """`earlier` are the trials that the folder held before this command."""
        self._earlier = earlier
        self.summaries: dict[DataConfig, DataSummary] = {}
        self._small_epochs: set[int] = set()
        self._holders: dict[tuple[DataConfig, PreprocessConfig], TrialFolder] = {
            (trial.config.data, trial.config.preprocess): trial.folder
            for trial in earlier
            if trial.folder.preprocessor_file.exists()
        }

    def check(self, trials: Sequence[Trial]) -> None:
        for data in dict.fromkeys(trial.config.data for trial in trials):
            if data not in self.summaries:
                self.summaries[data] = summary = _summarise(data)
                for trial in self._earlier:
                    if trial.config.data == data:
                        _refuse_changed_data(trial.folder, data, summary)
        for trial in trials:
            _check(trial.config, summary := self.summaries[trial.config.data])
            train = trial.config.train
            size = train.images_a_step(summary.train_shape[0])
            if size < train.batch_size and size not in self._small_epochs:
                self._small_epochs.add(size)
                log.info(f"An epoch has {size:,} images, fewer than a batch, so it is one step")
            if trial.original:
                _check_rerun(trial.original, trial.config, summary)

    def refuse_unless_comparable(self, trials: Sequence[Trial]) -> None:
        """A search would otherwise pick whichever validation images are the easiest."""
        kinds = {self.summaries[t.config.data].scored_on: t.config.data for t in trials}
        if len(kinds) > 1:
            one, other, *_ = (data.model_dump() for data in kinds.values())
            keys = [key for key in one if one[key] != other[key] and key not in ("size", "fit")]
            raise InputError(
                f"a search cannot vary {', '.join(f'data.{key}' for key in keys or ['size'])}: "
                "scores on different images or splits cannot be compared. Fix it for the search, "
                "or sweep it in a grid, which ranks each split apart"
            )

    def save_preprocessors(self, trials: Sequence[Trial]) -> None:
        for trial in sorted(trials, key=lambda trial: trial.config.data.model_dump_json()):
            config = trial.config
            holder = self._holders.setdefault((config.data, config.preprocess), trial.folder)
            if trial.folder.preprocessor_file.exists():
                continue
            if holder != trial.folder:
                trial.folder.share_preprocessor(holder)
                continue
            summary = self.summaries[config.data]
            kept = trial.original and _original_preprocessor(trial.original, config, summary)
            trial.folder.write_preprocessor(
                kept
                or fit_preprocessor(config.preprocess, latest_dataset(config.data).train.images)
            )


def _summarise(data: DataConfig) -> DataSummary:
    dataset = latest_dataset(data)
    shape = dataset.train.images.shape
    log.info(
        f"data={data.source}: {dataset.train.size:,} training, {dataset.val.size:,} validation "
        f"and {dataset.test.size:,} test images of {'x'.join(map(str, shape[1:]))}, "
        f"in {len(dataset.classes)} classes: {shorten(', '.join(dataset.classes), 90)}"
    )
    for note in dataset.notes:
        log.info(note)
    return DataSummary(
        *(shape, dataset.classes, dataset.fingerprint, dataset.split_fingerprint),
        *(dataset.ground, dataset.copies_left_out, dataset.notes),
    )


def _check(config: Config, summary: DataSummary) -> None:
    available, height, width, _ = summary.train_shape
    examples = config.train.examples_of(available)
    if not len(summary.classes) <= examples <= available:
        raise InputError(
            f"train.examples={examples} must be from {len(summary.classes):,}, one a class, to "
            f"the {available:,} training images. train.examples=all takes them all"
        )
    if config.augment.crop_padding >= min(height, width):
        raise InputError(
            f"augment.crop_padding={config.augment.crop_padding} could shift a {height}x{width} "
            "image out of view"
        )
    check_preprocess(config.preprocess, summary.train_shape[1:])
    if config.train.steps_per_epoch(available) * config.train.epochs >= 2**31:
        raise InputError(f"train.epochs={config.train.epochs} is past the limit of 2**31 steps")


def _has_other_data(folder: TrialFolder, summary: DataSummary) -> bool:
    state = folder.read_state()
    return state is not None and state.data_fingerprint != summary.fingerprint


def _refuse_changed_data(folder: TrialFolder, data: DataConfig, summary: DataSummary) -> None:
    if _has_other_data(folder, summary):
        raise InputError(
            f"the data in {data.path or data.source} has changed since {folder.path} began. "
            "Put it back, or start afresh in a new folder with warpsweep train"
        )


def _check_rerun(original: TrialFolder, config: Config, summary: DataSummary) -> None:
    _original_preprocessor(original, config, summary)  # Refuses a damaged one.
    if original.read_config().data == config.data:
        _refuse_changed_data(original, config.data, summary)
    if _has_other_data(original, summary):
        source = config.data.path or config.data.source
        log.warning(
            f"the data in {source}, or its split, is not what {original.path} was trained on"
        )


def _original_preprocessor(
    original: TrialFolder, config: Config, summary: DataSummary
) -> Preprocessor | None:
    """Fitting again could change the last bits, which depend on BLAS and its threads."""
    same_data = original.read_state() and not _has_other_data(original, summary)
    if same_data and original.read_config().preprocess == config.preprocess:
        return original.read_preprocessor() if original.preprocessor_file.exists() else None
    return None
