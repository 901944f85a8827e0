"""Where the images come from, and how they are preprocessed."""

import re
from typing import Any, Literal

from pydantic import field_validator, model_validator

from warpsweep.config.section import Section
from warpsweep.config.types import Count, Location, Positive, Seed, Share

FitName = Literal["pad", "crop", "stretch", "ink"]

_FITTED = {"fit": "pad", "split_version": 2}
# Always spelt out in a trial's config, since one of format 1 means other values by having none.
_DEFAULTS_BY_SOURCE = {"folder": _FITTED | {"group": "auto"}, "npz": _FITTED, "tfds": _FITTED}


class DataConfig(Section):
    source: Literal["mnist5k", "mnist", "fashion_mnist", "cifar10", "folder", "npz", "tfds"]
    path: Location | None = None
    name: str | None = None
    label: str | None = None
    size: Count | tuple[Count, Count] | None = None
    fit: FitName = "stretch"
    group: str = "none"
    val_fraction: Share = 0.2
    test_fraction: Share = 0.2
    split_seed: Seed = 0
    split_version: Literal[1, 2] = 1

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        defaults = _DEFAULTS_BY_SOURCE.get(str(values.get("source")), {})
        return values | {key: value for key, value in defaults.items() if key not in values}

    @field_validator("group", mode="before")
    @classmethod
    def _is_a_pattern(cls, group: object) -> object:
        try:
            return re.compile(group).pattern if isinstance(group, str) else group or "none"
        except re.error as error:
            raise ValueError(f"data.group={group} is not a regular expression: {error}") from None


class PreprocessConfig(Section):
    name: str
    contrast: bool
    standardize: bool
    zca_epsilon: Positive | None = None
