"""An image-classification set that TensorFlow Datasets has prepared, read without TensorFlow."""

from collections.abc import Iterator
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from warpsweep.config import DataConfig
from warpsweep.data.dataset import SPLIT_NAMES, Source
from warpsweep.data.decoding import decode_all, fit_for_files
from warpsweep.data.labels import number_classes
from warpsweep.data.pixels import Encoded
from warpsweep.data.records import read_examples
from warpsweep.data.sizes import GROUNDS_SAMPLED, SIZES_SAMPLED, spaced
from warpsweep.data.stored import Reading, file_stamps, stored_source
from warpsweep.data.tfds_folder import prepared_folder
from warpsweep.errors import InputError, suggest

_UNLABELLED = -1


def read_tfds(config: DataConfig) -> Source:
    folder = prepared_folder(config)
    return stored_source(
        config, file_stamps(sorted(folder.iterdir())), lambda: _read(folder, config)
    )


def _read(folder: Path, config: DataConfig) -> Reading:
    import tensorflow_datasets as tfds  # Slow, and not needed once the images are cached.

    try:
        info = tfds.builder_from_directory(folder).info
    except Exception as error:  # TFDS passes on the errors of several libraries.
        raise InputError(f"TFDS cannot read its description in {folder}: {error}") from None
    features = dict(_leaves(info.features))
    image_key = _choose(features, tfds.features.Image, info, "image")
    label_key = _choose(features, tfds.features.ClassLabel, info, "label", config.label)
    if features[image_key].np_dtype not in (np.uint8, np.uint16):
        raise InputError(f"the feature '{image_key}' of {info.name} is not of 8 or 16 bits")
    notices: list[str] = []
    splits = _choose_splits(info, notices)

    def images(split: Any) -> Iterator[Encoded]:
        for place, example in enumerate(read_examples(split)):
            content = example[image_key].bytes_list.value[0]
            yield Encoded(f"example {place} of {info.name}'s {split.name} split", content)

    sample = list(islice(images(splits["train"]), SIZES_SAMPLED))
    total = sum(split.num_examples for split in splits.values())
    fit = fit_for_files(config, total, sample, spaced(sample, GROUNDS_SAMPLED))
    values, kept = {}, {}
    for name, split in splits.items():
        found = np.array([each[label_key].int64_list.value[0] for each in read_examples(split)])
        has_label = found != _UNLABELLED
        if missing := (~has_label).sum():
            notices.append(f"skipped {missing:,} {split.name} image(s) that have no label")
        if has_label.any():
            values[name], kept[name] = found[has_label], has_label
    if "train" not in values:
        raise InputError(f"the {splits['train'].name} split of {info.name} has no labels")
    labels = number_classes(values, info.name, features[label_key].names or None)

    files = (file for name in kept for file in compress(images(splits[name]), kept[name]))
    chunks = decode_all(files, sum(map(len, values.values())), fit, config, notices)
    is_in_catalogue = info.module_name.startswith("tensorflow_datasets.")
    return Reading(labels, fit, chunks, notices, is_published=is_in_catalogue)


def _leaves(feature: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Features under the keys that examples store them by. A sequence counts as one."""
    import tensorflow_datasets as tfds

    if isinstance(feature, tfds.features.FeaturesDict):
        for name, inner in feature.items():
            yield from _leaves(inner, f"{key}/{name}" if key else name)
    else:
        yield key, feature


def _choose(
    features: dict[str, Any], kind: type, info: Any, role: str, given: str | None = None
) -> str:
    """The feature that was asked for, else the supervised one, the usual one or the only one."""
    keys = [key for key, feature in features.items() if isinstance(feature, kind)]
    if not keys:
        raise InputError(
            f"{info.name} is not an image-classification set: none of its features "
            f"({', '.join(features)}) is a single {kind.__name__}"
        )
    if given is not None and given not in keys:
        raise InputError(f"data.{role}={given} is not in {info.name}. {suggest(given, keys)}")
    for key in (given, *(info.supervised_keys or ()), role):
        if key in keys:
            return str(key)
    if len(keys) > 1:
        advice = ". Choose one with data.label" if role == "label" else ""
        raise InputError(f"{info.name} has several {role}s: {', '.join(keys)}{advice}")
    return keys[0]


def _choose_splits(info: Any, notices: list[str]) -> dict[str, Any]:
    offered = {name: split for name, split in info.splits.items() if split.num_examples}
    if len(offered) == 1:
        return {"train": next(iter(offered.values()))}
    chosen: dict[str, Any] = {}
    for name, split in offered.items():
        if name not in SPLIT_NAMES or chosen.setdefault(SPLIT_NAMES[name], split) is not split:
            notices.append(f"skipped the split '{name}' of {info.name}")
    if "train" not in chosen:
        raise InputError(f"{info.name} needs a split named train, but has {', '.join(offered)}")
    return chosen
