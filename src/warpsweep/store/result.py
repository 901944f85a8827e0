"""The records in a trial's folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final, Literal, Self

from pydantic import BaseModel, Field

FORMAT: Final = 3


class Result(BaseModel, allow_inf_nan=False, extra="allow"):
    """What is known of a trial. It goes into result.json once the trial has ended."""

    __pydantic_extra__: dict[str, float | None] = Field(init=False)  # val_NAME and test_NAME.
    format: Literal[1, 2, 3] = FORMAT
    status: Literal["waiting", "running", "paused", "finished", "diverged", "pruned", "failed"]
    epochs: int = Field(ge=0)
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    params_sha256: str | None = None
    error: str | None = None
    class_names: tuple[str, ...]
    image_shape: tuple[int, ...] | None = None
    ground: tuple[int, int, int] | None = None  # What `data.fit=pad` pads with.
    data_fingerprint: str
    split_fingerprint: str | None = None  # Of the original images, so the same at every size.
    copies_left_out: dict[str, int] = {}  # By split.
    data_notes: tuple[str, ...] = ()
    versions: dict[str, str]
    device: str
    threads: int = Field(ge=1)
    git: dict[str, str | bool] | None = None  # `commit` and `dirty`.

    @property
    def has_ended(self) -> bool:
        return self.status not in ("waiting", "running", "paused")

    def is_paused_at(self, epoch: int | None) -> bool:
        """At that epoch's end and with its scores, as for halving; not wherever it was stopped."""
        return self.status == "paused" and self.epochs == epoch and self.params_sha256 is not None

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def score(self, key: str) -> float | None:
        """Such as `val_macro_f1`. None where the trial has none."""
        return getattr(self, key, None)


def comparable_data(results: Iterable[Result]) -> dict[str, str]:
    """By data fingerprint, one that is equal for all data whose scores can be compared."""
    ordered = sorted(results, key=lambda result: result.split_fingerprint is not None)
    return {r.data_fingerprint: r.split_fingerprint or r.data_fingerprint for r in ordered}


class Origin(BaseModel):
    """Where a trial was laid out, which shows how far its project has moved, and at what commit."""

    folder: Path
    git: dict[str, str | bool] | None = None


class RunIdentity(BaseModel):
    """Kept, so that a resumed or moved trial stays the same W&B run."""

    id: str = Field(pattern=r"^[\w-]+$")  # Folders are found, and replaced, by it.
    group: str
    started: bool = False
    complete: bool = False  # The run holds all that the ended trial has.
