"""The work that every contestant is given, and the data for it."""

import itertools
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from warpsweep.config import DataConfig
from warpsweep.data import Dataset, load_dataset


@dataclass(frozen=True)
class Job:
    experiment: str  # simard2003, on MNIST; or a CIFAR recipe or `stock`, on an .npz archive.
    grid: dict[str, list]
    epochs: int
    batch_size: int
    path: str | None
    # These are for stock nets.
    architecture: str | None = None
    side: int | None = None  # Without it, large images are shrunk as they load.
    precision: str = "float32"
    compiled: bool = False
    out: str = ""  # A folder for each trial's metrics.jsonl.

    @property
    def is_mnist(self) -> bool:
        return self.experiment == "simard2003"

    def trials(self) -> list[dict]:
        rows = itertools.product(*self.grid.values())
        return [dict(zip(self.grid, row, strict=True)) for row in rows]

    def dataset(self) -> Dataset:
        path = Path(self.path) if self.path else None
        if not self.is_mnist:
            return load_dataset(DataConfig(source="npz", path=path, size=self.side))
        return load_dataset(DataConfig(source="mnist", path=path, val_fraction=1 / 6))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))
