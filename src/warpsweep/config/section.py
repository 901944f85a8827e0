"""A config section, and its division into traced and static fields.

Traced fields reach a compiled program as arrays, so trials that differ only in them share it.
Every other field is static: changing it compiles another program.
"""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from warpsweep.config.types import meant

TRACED = object()
"""Marks a field as traced: `lr: Annotated[float, TRACED]`."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def traced(self) -> dict[str, Any]:
        """The traced fields that are in use, by name."""
        return {
            name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if TRACED in field.metadata and getattr(self, name) is not None
        }

    def as_meant(self) -> dict[str, Any]:
        """Values to compare. Training takes the exact ones, as a last digit can move a split."""
        values: dict[str, Any] = meant(self.model_dump(mode="json", by_alias=True))
        return values

    def static(self) -> Self:
        """A copy with traced fields zeroed, equal for all sections that can share a program."""
        return self.with_values(dict.fromkeys(self.traced(), 0))

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A copy with fields replaced and unchecked, so that they may be JAX tracers."""
        return self.model_copy(update=values)
