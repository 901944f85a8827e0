"""Reads and writes of one trial's folder. Another process may read it at any moment."""

import json
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
import yaml
from pydantic import BaseModel, TypeAdapter

from warpsweep.config import Component, Config, parse_config
from warpsweep.data import Preprocessor
from warpsweep.errors import InputError
from warpsweep.store.code import save_code, with_saved_code
from warpsweep.store.files import (
    atomic,
    notice_damage,
    read_record,
    read_yaml,
    relocated,
    to_yaml,
    write_record,
)
from warpsweep.store.migrations import migrate_code, migrate_config, released_origin, released_state
from warpsweep.store.result import Origin, Result, RunIdentity

_OVERRIDES = TypeAdapter(list[str])


class _Epoch(BaseModel, extra="allow", strict=True, allow_inf_nan=False):
    """A line of metrics.jsonl."""

    __pydantic_extra__: dict[str, float | None]
    epoch: int
    train_loss: float | None
    train_accuracy: float | None
    val_loss: float | None
    val_accuracy: float | None

    def model_post_init(self, _: object) -> None:
        if self.val_loss is not None and self.val_accuracy is None:
            raise ValueError("only a diverged epoch has no accuracy")


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint"

    @property
    def preprocessor_file(self) -> Path:
        return self.checkpoint / "preprocess.npz"

    @property
    def lock_file(self) -> Path:
        """Held by the worker that trains the trial."""
        return self.path / ".lock"

    def exists(self) -> bool:
        return (self.path / "config.yaml").is_file()

    def checkpoint_steps(self) -> list[int]:
        """Of the whole checkpoints, in order. One is named by its step only once it is whole."""
        return sorted(int(p.name) for p in self.checkpoint.glob("*") if p.name.isdecimal())

    def create(
        self,
        config: Config,
        overrides: Sequence[str],
        hydra_files: Mapping[str, bytes],
        git: dict[str, str | bool] | None = None,
    ) -> None:
        """config.yaml comes last, since it is what makes the folder a trial."""
        for name, content in {**hydra_files, "overrides.yaml": to_yaml(list(overrides))}.items():
            with atomic(self.path / ".hydra" / name, durable=False) as file:
                file.write(content)
        origin = Origin(folder=self.path.resolve(), git=git)
        write_record(self.path / ".origin.json", origin, durable=False)
        save_code(self.path, config)
        with atomic(self.path / "config.yaml") as file:
            file.write(to_yaml(config.as_dict()))

    def read_overrides(self) -> tuple[str, ...]:
        path = self.path / ".hydra" / "overrides.yaml"
        try:
            return tuple(_OVERRIDES.validate_python(read_yaml(path) or []))
        except FileNotFoundError:
            return ()
        except (yaml.YAMLError, ValueError):
            notice_damage(path, "it is ignored")
            return ()

    def read_origin(self) -> Origin:
        return read_record(self.path / ".origin.json", Origin) or released_origin(self.path)

    def read_config(self) -> Config:
        """With its data and code where they are now, if they have moved along with this folder."""
        path = self.path / "config.yaml"
        try:
            config = parse_config(migrate_code(migrate_config(read_yaml(path)), self.path))
        except (InputError, yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path} is not a trial's config: {error}") from None
        if not (config.data.path or any(one.code_folder for one in config.components().values())):
            return config
        move = self.read_origin().folder, self.path

        def moved(one: Component) -> Component:
            top = one.import_path.replace(":", ".").partition(".")[0]

            def holds_it(folder: Path) -> bool:
                return (folder / top).is_dir() or (folder / f"{top}.py").is_file()

            found = one.code_folder and relocated(one.code_folder, *move, holds_it)
            return one.with_values({"code_folder": found}) if found else one

        data = {"data.path": relocated(config.data.path, *move)} if config.data.path else {}
        return config.with_values(data).map_components(moved)

    def append_metrics(self, metrics: Mapping[str, float]) -> None:
        strict = {name: value if math.isfinite(value) else None for name, value in metrics.items()}
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(strict) + "\n")

    def read_metrics(self, skip: int = 0) -> list[dict[str, Any]]:
        """A row an epoch, after the first `skip`. A damaged line gives a row with no scores."""
        rows = []
        for epoch, line in enumerate(self._metric_lines()[skip:], skip + 1):
            try:
                rows.append(_Epoch.model_validate_json(line).model_dump() | {"epoch": epoch})
            except ValueError:
                notice_damage(self.path / "metrics.jsonl", "some epochs have no scores")
                rows.append(_blank_row(epoch))
        return rows

    def rewind_metrics(self, epochs: int) -> None:
        """Forget the epochs that a checkpoint will repeat. Lost lines keep their places."""
        lines = self._metric_lines()[:epochs]
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.truncate(sum(len(line) + 1 for line in lines))
            for epoch in range(len(lines) + 1, epochs + 1):
                file.write(json.dumps(_blank_row(epoch)) + "\n")

    def sync_metrics(self) -> None:
        """So that a power cut cannot leave a checkpoint ahead of them."""
        with (self.path / "metrics.jsonl").open("ab") as file:
            os.fsync(file.fileno())

    def _metric_lines(self) -> list[bytes]:
        """A line that is still being written is left out."""
        path = self.path / "metrics.jsonl"
        return path.read_bytes().split(b"\n")[:-1] if path.exists() else []

    def write_state(self, state: Result) -> None:
        write_record(self.path / ".state.json", state)

    def read_state(self) -> Result | None:
        """The result, or else what is known so far. None until the trial has seen its data."""
        if result := self.read_result():
            return result
        state = read_record(self.path / ".state.json", Result) or released_state(self.path)
        return state.but(status="paused") if state and state.has_ended else state  # Result lost.

    def write_stopped(self, state: Result) -> None:
        status = "paused" if self.checkpoint_steps() else "waiting"
        self.write_state(state.but(status=status, epochs=len(self._metric_lines())))

    def pause(self) -> None:
        """Once its worker has stopped."""
        if (state := self.read_state()) and state.status == "running":
            self.write_stopped(state)

    def write_result(self, result: Result) -> None:
        """The last write of a trial: whoever sees the result may rely on the other files."""
        write_record(self.path / ".state.json", result, durable=False)
        write_record(self.path / "result.json", result)

    def read_result(self) -> Result | None:
        """None while the trial has not ended."""
        return read_record(self.path / "result.json", Result)

    def reopen_if_failed(self) -> None:
        if (result := self.read_result()) and result.status == "failed":
            self.write_stopped(result.but(error=None))
            (self.path / "error.log").unlink(missing_ok=True)
            (self.path / "result.json").unlink()

    def write_error_log(self, text: str) -> None:
        (self.path / "error.log").write_text(text, "utf-8", "backslashreplace")

    def write_evaluation(self, arrays: Mapping[str, Any]) -> None:
        with atomic(self.path / "evaluation.npz") as file:
            np.savez_compressed(file, **arrays)

    def read_evaluation(self) -> dict[str, Any] | None:
        """None unless the trial finished."""
        path = self.path / "evaluation.npz"
        return _read_arrays(path) if path.exists() else None

    def write_run_identity(self, identity: RunIdentity) -> None:
        write_record(self.path / "wandb.json", identity)

    def read_run_identity(self) -> RunIdentity | None:
        """None for a trial that W&B was never to record."""
        return read_record(self.path / "wandb.json", RunIdentity)

    def write_preprocessor(self, preprocessor: Preprocessor) -> None:
        steps = {name: array for name, array in preprocessor._asdict().items() if array is not None}
        with atomic(self.preprocessor_file) as file:
            np.savez(file, **steps)

    def share_preprocessor(self, other: "TrialFolder") -> None:
        """A hard link costs no space, yet a copy of this folder alone is whole."""
        self.checkpoint.mkdir(parents=True, exist_ok=True)
        try:
            self.preprocessor_file.hardlink_to(other.preprocessor_file)
        except OSError:  # Another disk, or a file system without links.
            with other.preprocessor_file.open("rb") as held, atomic(self.preprocessor_file) as copy:
                shutil.copyfileobj(held, copy)

    def read_preprocessor(self) -> Preprocessor:
        return Preprocessor(**_read_arrays(self.preprocessor_file))


@dataclass(frozen=True, eq=False)
class Trial:
    """A config and its folder. The properties are read once; to follow a trial, use `folder`."""

    folder: TrialFolder
    config: Config
    typed: tuple[str, ...] | None = None  # The overrides of one that has just been composed.
    original: TrialFolder | None = None  # The trial that a rerun repeats.

    @classmethod
    def read(cls, folder: TrialFolder) -> Self:
        return cls(folder, folder.read_config())

    @cached_property
    def overrides(self) -> tuple[str, ...]:
        return self.folder.read_overrides() if self.typed is None else self.typed

    @cached_property
    def result(self) -> Result | None:
        """None while it has not ended."""
        return self.folder.read_result()

    @cached_property
    def state(self) -> Result | None:
        """The result, or else what is known so far. None until it has seen its data."""
        return self.result or self.folder.read_state()

    @cached_property
    def key(self) -> str:
        return self.config.trial_key()

    @cached_property
    def key_without_seed(self) -> str:
        return self.config.with_values({"seed": 0}).trial_key()

    def runnable(self) -> Self:
        """With the code that it saved, which reading it does not load."""
        return replace(self, config=with_saved_code(self.folder.path, self.config))

    def needs_training(self) -> bool:
        result = self.folder.read_result()
        return result is None or result.status == "failed"


def find_trials(root: Path) -> list[TrialFolder]:
    """The trials at or under `root`; numbered ones in their order."""
    found = []
    for folder, subfolders, files in os.walk(root):
        if "config.yaml" in files and (".hydra" in subfolders or "result.json" in files):
            found.append(TrialFolder(Path(folder)))
            subfolders.clear()
    return sorted(found, key=lambda trial: (len(str(trial.path)), trial.path))


def _blank_row(epoch: int) -> dict[str, Any]:
    return dict.fromkeys(_Epoch.model_fields) | {"epoch": epoch}


def _read_arrays(path: Path) -> dict[str, Any]:
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is damaged") from error
