"""Where the images come from, and how they are preprocessed."""

from typing import Literal

from warpsweep.config.section import Section
from warpsweep.config.types import Count, Location, Positive, Seed, Share


class DataConfig(Section):
    source: Literal["mnist5k", "mnist", "fashion_mnist", "cifar10", "folder", "npz", "tfds"]
    path: Location | None = None
    name: str | None = None
    label: str | None = None
    size: Count | tuple[Count, Count] | None = None
    val_fraction: Share = 0.2
    test_fraction: Share = 0.2
    split_seed: Seed = 0


class PreprocessConfig(Section):
    name: str
    contrast: bool
    standardize: bool
    zca_epsilon: Positive | None = None
