"""The content of result.json and wandb.json."""

from typing import Literal

from pydantic import BaseModel


class Result(BaseModel):
    format: Literal[1] = 1
    status: Literal["finished", "diverged", "pruned", "failed"]
    epochs: int
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    params_sha256: str | None = None
    error: str | None = None
    class_names: tuple[str, ...]
    image_shape: tuple[int, ...] | None = None
    data_fingerprint: str
    versions: dict[str, str]
    device: str
    threads: int


class RunIdentity(BaseModel):
    """Kept, so that a resumed or moved trial stays the same W&B run."""

    id: str
    group: str
    started: bool = False
    complete: bool = False  # The run holds all that the ended trial has.
