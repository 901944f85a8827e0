"""Files that are whole or absent, whenever their writer is killed."""

import base64
import json
import logging
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from warpsweep.cache import is_utf8
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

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


def write_record(path: Path, record: BaseModel, *, durable: bool = True) -> None:
    # Unlike pydantic's, Python's JSON takes file names that are not UTF-8.
    text = json.dumps(record.model_dump(), indent=2, ensure_ascii=False, default=os.fspath)
    with atomic(path, durable=durable) as file:
        file.write(text.encode(errors="backslashreplace") + b"\n")


def read_record(path: Path, kind: type[Record]) -> Record | None:
    """None if it is absent or damaged. A later format is refused, lest it be written over."""
    try:
        return kind.model_validate(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        faults = error.errors() if isinstance(error, ValidationError) else []
        if any(fault["loc"] == ("format",) and type(fault["input"]) is int for fault in faults):
            raise InputError(f"{path} is from a newer warpsweep") from None
        notice_damage(path, "it is ignored")
        return None


def relocated(
    path: Path, then: Path, now: Path, is_it: Callable[[Path], bool] = Path.exists
) -> Path:
    """Where `path` is, now that a folder that was at `then` is at `now`.

    If the whole project was moved or copied, it lies as it did relative to that folder.
    """
    if (then := then.resolve()) == (now := now.resolve()):
        return path
    along, back = (
        Path(os.path.normpath(to / os.path.relpath(path, start)))
        for start, to in ((then, now), (now, then))
    )
    return next(filter(is_it, (along, path, back)), path)


@cache
def notice_damage(path: Path, outcome: str) -> None:
    """Once, however often the file is read."""
    log.warning(f"{path} is damaged, so {outcome}")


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

# YAML holds a file name that is not UTF-8 as its bytes.
_Dumper.add_representer(
    str,
    lambda d, text: (
        d.represent_str(text) if is_utf8(text) else d.represent_binary(os.fsencode(text))
    ),
)
_Loader.add_constructor(
    "tag:yaml.org,2002:binary", lambda _, node: os.fsdecode(base64.b64decode(node.value))
)


def to_yaml(values: Any) -> bytes:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True).encode()


def read_yaml(path: Path) -> Any:
    return yaml.load(path.read_bytes(), _Loader)
