"""The ranges that settings share."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, Strict

from warpsweep.cache import is_utf8

Activation = Literal["tanh", "relu", "sigmoid", "softplus", "gelu", "silu", "elu", "leaky_relu"]
Count = Annotated[int, Strict(), Field(ge=1, le=10**7)]
Seed = Annotated[int, Strict(), Field(ge=0, lt=2**32)]
Positive = Annotated[float, Strict(), Field(gt=0)]
NonNegative = Annotated[float, Strict(), Field(ge=0)]
BelowOne = Annotated[float, Strict(), Field(ge=0, lt=1)]
Share = Annotated[float, Strict(), Field(gt=0, lt=1)]


def from_uri(given: Any) -> Any:
    is_uri = isinstance(given, str) and given.startswith("file:///")
    return unquote(given.removeprefix("file://"), errors="surrogateescape") if is_uri else given


def _location_text(path: Path) -> str:
    """JSON cannot hold a name that is not UTF-8, and a URI can."""
    return str(path) if is_utf8(path) else path.as_uri()


# Absolute, so that a trial can be rerun from any working directory.
Location = Annotated[
    Path,
    BeforeValidator(from_uri),
    AfterValidator(lambda path: path.expanduser().resolve()),
    PlainSerializer(_location_text, when_used="json"),
]


def meant(value: Any) -> Any:
    """Without the error of adding up a range's steps: 0.30000000000000004 is 0.3, at any depth.

    A number that needs its digits, such as a sixth, keeps them.
    """
    if isinstance(value, dict):
        # Code is known by its digest, wherever it lies.
        return {key: meant(item) for key, item in value.items() if key != "_folder_"}
    if isinstance(value, list):
        return [meant(item) for item in value]
    if not isinstance(value, float):
        return value
    if math.isclose(short := float(f"{value:.10g}"), value, rel_tol=1e-13):
        return short
    return 0.0 if abs(value) < 1e-15 else value
