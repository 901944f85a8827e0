"""Files that are whole or absent, whenever their writer is killed."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from warpsweep.errors import InputError

Record = TypeVar("Record", bound=BaseModel)


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A `durable` file is whole after a power cut too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_record(path: Path, record: BaseModel) -> None:
    with atomic(path) as file:
        file.write(record.model_dump_json(indent=2).encode() + b"\n")


def read_record(path: Path, kind: type[Record]) -> Record | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or from a newer warpsweep") from error


# libyaml is ten times as fast as OmegaConf's reader and writer, which tells with 1,000 trials.
class _Loader(yaml.CSafeLoader):
    pass


class _Dumper(yaml.CSafeDumper):
    pass


# Hydra reads 1e-3 as a number, and YAML 1.1 as text.
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"[-+]?\d[\d_.]*[eE][-+]?\d+$"), list("-+0123456789")
    )


def to_yaml(values: Any) -> bytes:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True).encode()


def read_yaml(path: Path) -> Any:
    return yaml.load(path.read_bytes(), _Loader)
