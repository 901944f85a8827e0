"""Hydra overrides as text."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import OverrideParseException

from warpsweep.errors import InputError
from warpsweep.text import uninterpolated

_PATH_KEYS = ("data.path", "hydra.run.dir", "hydra.sweep.dir")
# A `${` that names neither a resolver nor a setting can only be part of a file's name.
_NO_INTERPOLATION = re.compile(
    r"(?<!\\)\$\{(?!\s*([\w.]+:|\.|(data|preprocess|augment|model|optimizer|train|wandb|seed|metrics|objective|hydra)\b))"
)


def parse(overrides: Sequence[str], loader: ConfigLoader | None = None) -> list[Override]:
    """`glob(*)` needs the loader."""
    return OverridesParser.create(loader).parse_overrides(list(overrides))


def key_of(override: str) -> str:
    """The key, without a prefix such as `++`."""
    return override.partition("=")[0].lstrip("+~")


def quoted(key: str, value: object) -> str:
    """An override that gives just this text."""
    return f"{key}={QuotedString(uninterpolated(str(value)), Quote.single).with_quotes()}"


def quote_paths(overrides: Sequence[str]) -> list[str]:
    """Take paths and patterns as the shell gives them, whatever Hydra's grammar makes of them."""

    def repaired(override: str) -> str:
        key, equals, value = override.partition("=")
        if equals and key_of(override) == "data.group":
            is_for_hydra = re.fullmatch(r"""[a-z_,]*(['"].*)?|\$\{.*\}""", value)
            return override if is_for_hydra and _parses(override) else quoted(key, value)
        if not equals or key_of(override) not in _PATH_KEYS:
            return override
        # A folder named 2024 is not a number, and one named a,b is not a sweep.
        is_there = os.path.exists(value)  # noqa: PTH110  A Path raises if a name is too long.
        if re.fullmatch(r"[\d._e+-]+", value) or (re.search(r"[,\\]|\$\{", value) and is_there):
            return quoted(key, value)
        value = _NO_INTERPOLATION.sub(r"\\${", value)
        is_plain = _parses(f"{key}={value}")
        return f"{key}={value if is_plain else QuotedString(value, Quote.single).with_quotes()}"

    return [repaired(override) for override in overrides]


def _parses(override: str) -> bool:
    try:
        parse([override])
    except OverrideParseException:
        return False
    return True


def preset_lines(params: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Overrides from params: `a.b: 1,2` and `a: {b: [1, 2]}` both give `a.b=1,2`."""
    if not isinstance(params, Mapping):
        raise InputError("hydra.sweeper.params must map keys to values, as in `seed: 0,1,2`")
    for key, value in params.items():
        if isinstance(value, Mapping):
            yield from preset_lines(value, f"{prefix}{key}.")
        elif value is None or value == []:
            raise InputError(f"hydra.sweeper.params gives {prefix}{key} no values")
        else:
            values = value if isinstance(value, list) else [value]
            yield f"{prefix}{key}={','.join('null' if v is None else str(v) for v in values)}"


def superseded(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """Both lists as one, less what `later` replaces; choosing a group replaces all its keys."""
    replaced = tuple(f"{key_of(override)}." for override in later)
    kept = [override for override in earlier if not f"{key_of(override)}.".startswith(replaced)]
    return [*kept, *later]
