"""A trial, whether or not it has run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from warpsweep.config import Config
from warpsweep.store import TrialFolder
from warpsweep.store.code import with_saved_code


@dataclass(frozen=True, eq=False)
class Trial:
    config: Config
    folder: TrialFolder
    overrides: tuple[str, ...]
    original: TrialFolder | None = None  # The trial that a rerun repeats.

    @classmethod
    def read(cls, folder: TrialFolder) -> Self:
        return cls(
            with_saved_code(folder.path, folder.read_config()), folder, folder.read_overrides()
        )

    @cached_property
    def key(self) -> str:
        return self.config.trial_key()

    @cached_property
    def key_without_seed(self) -> str:
        return self.config.with_values({"seed": 0}).trial_key()

    def needs_training(self) -> bool:
        result = self.folder.read_result()
        return result is None or result.status == "failed"
