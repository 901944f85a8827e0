"""Labelled images as uint8 arrays, divided into training, validation and test splits."""

from warpsweep.data.dataset import Dataset, Split
from warpsweep.data.loading import load_dataset
from warpsweep.data.preprocess import Preprocessor, check_preprocess, fit_preprocessor

__all__ = [
    "Dataset",
    "Preprocessor",
    "Split",
    "check_preprocess",
    "fit_preprocessor",
    "load_dataset",
]
