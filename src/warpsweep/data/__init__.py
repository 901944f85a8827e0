"""Labelled images as uint8 arrays, divided into training, validation and test splits."""

from warpsweep.data.dataset import Dataset, Split
from warpsweep.data.decoding import decode_images
from warpsweep.data.files import find_images
from warpsweep.data.loading import load_dataset
from warpsweep.data.preprocess import (
    Preprocessor,
    border_colour,
    check_preprocess,
    fit_preprocessor,
)
from warpsweep.data.splits import subset

__all__ = [
    "Dataset",
    "Preprocessor",
    "Split",
    "border_colour",
    "check_preprocess",
    "decode_images",
    "find_images",
    "fit_preprocessor",
    "load_dataset",
    "subset",
]
