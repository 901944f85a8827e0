"""A config section, and its division into traced and static fields.

Traced fields reach a compiled program as arrays, so trials that differ only in them share it.
Every other field is static: changing it compiles another program.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from warpsweep.config.types import meant

TRACED = object()
"""Marks a field as traced: `lr: Annotated[float, TRACED]`. A component's floats need no mark."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def sections(self, prefix: str = "") -> Iterator[tuple[str, "Section"]]:
        """This one and all within it, each with the start of its dotted keys."""
        yield prefix, self
        for name in type(self).model_fields:
            value = getattr(self, name)
            inner = value.items() if isinstance(value, dict) else [("", value)]
            for entry, part in inner:
                if isinstance(part, Section):
                    yield from part.sections(f"{prefix}{name}.{entry}{'.' * bool(entry)}")

    def traced_keys(self) -> tuple[str, ...]:
        """Of the marked fields that are in use."""
        return tuple(
            prefix + name
            for prefix, section in self.sections()
            for name, field in type(section).model_fields.items()
            if TRACED in field.metadata and getattr(section, name) is not None
        )

    def value_of(self, key: str) -> Any:
        value: Any = self
        for name in key.split("."):
            held = value if isinstance(value, dict) else value.model_extra or {}
            value = held[name] if name in held else getattr(value, name)
        return value

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """A copy with dotted keys replaced and unchecked, so that they may be JAX tracers."""
        changed: Self = _replaced(self, values)
        return changed

    def as_meant(self) -> dict[str, Any]:
        """Values to compare. Training takes the exact ones, as a last digit can move a split."""
        values: dict[str, Any] = meant(self.model_dump(mode="json", by_alias=True))
        return values

    def static_key(self, traced: Iterable[str] = (), *names: str) -> str:
        """Equal where these fields, or else all, differ only in the keys that are `traced`."""
        blanked = self.with_values(dict.fromkeys(traced, 0.0))
        return blanked.model_dump_json(include=set(names) or None, warnings=False)


def _replaced(parent: Any, values: Mapping[str, Any]) -> Any:
    own: dict[str, Any] = {}
    within: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        name, dot, rest = key.partition(".")
        (within.setdefault(name, {}) if dot else own)[rest or name] = value
    for name, inner in within.items():
        own[name] = _replaced(
            parent[name] if isinstance(parent, dict) else getattr(parent, name), inner
        )
    if isinstance(parent, dict):
        return parent | own
    # A user's field may have the name of one of our attributes, such as `target`.
    extra = {name: own.pop(name) for name in own.keys() & (parent.model_extra or {})}
    copy = parent.model_copy(update=own)
    (copy.model_extra or {}).update(extra)
    return copy


def describe_fault(key: str, invalid: ValidationError) -> str:
    error = invalid.errors()[0]
    match error["type"]:
        case "missing":
            return f"{key} needs a value"
        case "extra_forbidden":
            return f"{key} is not a setting"
        case "value_error":
            return str(error["ctx"]["error"])
        case "tuple_type":
            reason = "should be a list, written [a,b]"
        case "model_type" | "dict_type":
            reason = "should be a section, with keys under it"
        case _:
            reason = error["msg"].removeprefix("Input ")
    return f"{key} {reason}, not {json.dumps(error['input'], default=str)}"
