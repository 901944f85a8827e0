"""The content of result.json and wandb.json."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field


class Result(BaseModel, allow_inf_nan=False, extra="allow"):
    __pydantic_extra__: dict[str, float | None] = Field(init=False)  # val_NAME and test_NAME.
    format: Literal[1, 2] = 2
    status: Literal["finished", "diverged", "pruned", "failed"]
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

    def score(self, key: str) -> float | None:
        """Such as `val_macro_f1`. None where the trial has none."""
        return getattr(self, key, None)


def comparable_data(results: Iterable[Result]) -> dict[str, str]:
    """By data fingerprint, one that is equal for all data whose scores can be compared."""
    ordered = sorted(results, key=lambda result: result.split_fingerprint is not None)
    return {r.data_fingerprint: r.split_fingerprint or r.data_fingerprint for r in ordered}


class RunIdentity(BaseModel):
    """Kept, so that a resumed or moved trial stays the same W&B run."""

    id: str = Field(pattern=r"^[\w-]+$")  # Folders are found, and replaced, by it.
    group: str
    started: bool = False
    complete: bool = False  # The run holds all that the ended trial has.
