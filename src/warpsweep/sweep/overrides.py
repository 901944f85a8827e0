"""Hydra overrides as text."""

import re
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import OverrideParseException

_PATH_KEYS = ("data.path", "hydra.run.dir", "hydra.sweep.dir")


def key_of(override: str) -> str:
    """The key, without a prefix such as `++`."""
    return override.partition("=")[0].lstrip("+~")


def quoted(key: str, value: object) -> str:
    return f"{key}={QuotedString(str(value), Quote.single).with_quotes()}"


def quote_paths(overrides: Sequence[str]) -> list[str]:
    """Take paths as the shell gives them: Hydra's grammar has no accents or brackets."""

    def repaired(override: str) -> str:
        key, equals, value = override.partition("=")
        if not equals or key_of(override) not in _PATH_KEYS:
            return override
        # A folder named 2024 is not a number, and one named a,b is not a sweep.
        if re.fullmatch(r"[\d._e+-]+", value) or ("," in value and Path(value).exists()):
            return quoted(key, value)
        try:
            OverridesParser.create().parse_overrides([override])
        except OverrideParseException:
            return quoted(key, value)
        return override

    return [repaired(override) for override in overrides]


def superseded(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """Both lists as one, less what `later` replaces; choosing a group replaces all its keys."""
    replaced = {key_of(override) for override in later}
    kept = [o for o in earlier if not replaced & {key_of(o), key_of(o).partition(".")[0]}]
    return [*kept, *later]
