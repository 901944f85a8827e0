"""Where the images come from, and how they are preprocessed."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from warpsweep.config.component import Component
from warpsweep.config.section import Section
from warpsweep.config.types import Count, Location, Positive, Seed, Share

FitName = Literal["pad", "crop", "stretch", "ink"]

_FITTED = {"fit": "pad", "split_version": 2}
# Always spelt out in a trial's config, since one of format 1 means other values by having none.
_DEFAULTS_BY_SOURCE = {"folder": _FITTED | {"group": "auto"}, "npz": _FITTED, "tfds": _FITTED}


class DataConfig(Component):
    KEY = "data"
    NAMED = {  # noqa: RUF012
        **{
            name: f"warpsweep.data.mnist:read_{name}"
            for name in ("mnist5k", "mnist", "fashion_mnist")
        },
        **{
            name: f"warpsweep.data.{name}:read_{name}"
            for name in ("cifar10", "folder", "npz", "tfds")
        },
    }

    source: str = "custom"  # A bare name; beside a `_target_`, only a label.
    target: str | None = Field(default=None, alias="_target_")  # type: ignore[assignment]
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

    @property
    def reference(self) -> str:
        return self.target or self.source

    def arguments(self) -> dict[str, Any]:
        """Our own readers take the whole section. A user's takes these as fields."""
        named = {key: getattr(self, key) for key in ("path", "name", "label") if self.target}
        return {
            key: value for key, value in named.items() if value is not None
        } | super().arguments()

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        source = "npz" if values.get("_target_") else str(values.get("source"))
        defaults = _DEFAULTS_BY_SOURCE.get(source, {})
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
