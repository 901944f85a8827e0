"""The ranges that settings share."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    Field,
    Strict,
)

Count = Annotated[int, Strict(), Field(ge=1, le=10**7)]
Seed = Annotated[int, Strict(), Field(ge=0, lt=2**32)]
Positive = Annotated[float, Strict(), Field(gt=0)]
NonNegative = Annotated[float, Strict(), Field(ge=0)]
BelowOne = Annotated[float, Strict(), Field(ge=0, lt=1)]
Share = Annotated[float, Strict(), Field(gt=0, lt=1)]
# Absolute, so that a trial can be rerun from any working directory.
Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
