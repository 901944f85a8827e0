"""Reads and writes of one trial's folder. Another process may read it at any moment."""

import json
import math
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
import yaml
from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from warpsweep.config import Config, parse_config
from warpsweep.data import Preprocessor
from warpsweep.errors import InputError
from warpsweep.store.result import Result, RunIdentity


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint"

    @property
    def preprocessor_file(self) -> Path:
        return self.checkpoint / "preprocess.npz"

    def checkpoint_steps(self) -> list[int]:
        """Of the whole checkpoints, in order. Orbax names one by its step only once it is whole."""
        return sorted(int(p.name) for p in self.checkpoint.glob("*") if p.name.isdecimal())

    def write_hydra_files(
        self, config: DictConfig, hydra: DictConfig, overrides: Sequence[str]
    ) -> None:
        """The first write of a trial. Of two processes given one folder, only one gets past it."""
        folder = self.path / ".hydra"
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            raise InputError(f"{self.path} already holds a trial") from None
        OmegaConf.save(config, folder / "config.yaml")
        OmegaConf.save(hydra, folder / "hydra.yaml")
        OmegaConf.save(OmegaConf.create(list(overrides)), folder / "overrides.yaml")

    def read_overrides(self) -> tuple[str, ...]:
        path = self.path / ".hydra" / "overrides.yaml"
        return tuple(yaml.safe_load(path.read_bytes())) if path.exists() else ()

    def write_config(self, config: Config) -> None:
        with _atomic(self.path / "config.yaml") as file:
            file.write(OmegaConf.to_yaml(config.as_dict()).encode())

    def read_config(self) -> Config:
        path = self.path / "config.yaml"
        try:
            return parse_config(OmegaConf.to_container(OmegaConf.load(path)))
        except (InputError, yaml.YAMLError, UnicodeError) as error:
            raise InputError(f"{path} is not a trial's config: {error}") from None

    def append_metrics(self, metrics: Mapping[str, float]) -> None:
        strict = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(strict) + "\n")

    def read_metrics(self, skip: int = 0) -> list[dict[str, Any]]:
        """A row an epoch, after the first `skip`. A line that is still being written is left."""
        path = self.path / "metrics.jsonl"
        lines = path.read_bytes().split(b"\n")[skip:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def write_result(self, result: Result) -> None:
        """The last write of a trial: whoever sees the result may rely on the other files."""
        with _atomic(self.path / "result.json") as file:
            file.write(result.model_dump_json(indent=2).encode() + b"\n")

    def read_result(self) -> Result | None:
        """None while the trial has not ended."""
        path = self.path / "result.json"
        try:
            return Result.model_validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError as error:
            raise InputError(f"{path} is damaged, or from a newer warpsweep") from error

    def write_error_log(self, text: str) -> None:
        (self.path / "error.log").write_text(text, encoding="utf-8")

    def write_evaluation(self, arrays: Mapping[str, Any]) -> None:
        with _atomic(self.path / "evaluation.npz") as file:
            np.savez_compressed(file, **arrays)

    def read_evaluation(self) -> dict[str, Any] | None:
        """None unless the trial finished."""
        path = self.path / "evaluation.npz"
        return _read_arrays(path) if path.exists() else None

    def write_run_identity(self, identity: RunIdentity) -> None:
        with _atomic(self.path / "wandb.json") as file:
            file.write(identity.model_dump_json().encode() + b"\n")

    def read_run_identity(self) -> RunIdentity | None:
        """None until the trial has had a W&B run."""
        path = self.path / "wandb.json"
        return RunIdentity.model_validate_json(path.read_bytes()) if path.exists() else None

    def write_preprocessor(self, preprocessor: Preprocessor) -> None:
        steps = {name: array for name, array in preprocessor._asdict().items() if array is not None}
        with _atomic(self.preprocessor_file) as file:
            np.savez(file, **steps)

    def share_preprocessor(self, other: "TrialFolder") -> None:
        """A hard link costs no space, yet a copy of this folder alone is whole."""
        self.checkpoint.mkdir(parents=True, exist_ok=True)
        try:
            self.preprocessor_file.hardlink_to(other.preprocessor_file)
        except OSError:  # Another disk, or a file system without links.
            shutil.copyfile(other.preprocessor_file, self.preprocessor_file)

    def read_preprocessor(self) -> Preprocessor:
        return Preprocessor(**_read_arrays(self.preprocessor_file))


def find_trials(root: Path) -> list[TrialFolder]:
    """The trials at or under `root`; numbered ones in their order."""
    found = []
    for folder, subfolders, files in os.walk(root):
        if "config.yaml" in files and (".hydra" in subfolders or "result.json" in files):
            found.append(TrialFolder(Path(folder)))
            subfolders.clear()
    return sorted(found, key=lambda trial: (len(str(trial.path)), trial.path))


def _read_arrays(path: Path) -> dict[str, Any]:
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is damaged") from error


@contextmanager
def _atomic(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
