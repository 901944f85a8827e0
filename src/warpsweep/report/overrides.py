"""The overrides that rebuild a config from the bundled files alone.

A trial's recorded overrides will not do: `sweep=` would start the whole sweep again, and the
user's own preset or experiment may have moved or changed since.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from warpsweep.analysis.settings import Defaults, is_label
from warpsweep.config import GROUPS, Config
from warpsweep.config.flat import Settings, flatten
from warpsweep.config.slots import SCHEDULE_OF
from warpsweep.text import uninterpolated

_ABSENT = object()
_PLAIN_TEXT = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w./-]*", re.ASCII | re.IGNORECASE)


def overrides_for(
    config: Config, defaults: Defaults, spelt_out: Collection[str] = (), typed: Iterable[str] = ()
) -> list[str]:
    """All but the seed. Keys in `spelt_out` appear even at their defaults, and numbers are
    written as they were `typed`."""
    given = flatten(config.as_dict())
    base = {key: value for key, value in defaults.primary.items() if key not in GROUPS}
    lines = []
    for group, option_key in GROUPS.items():
        own = {key: value for key, value in given.items() if key.startswith(f"{group}.")}
        option = _nearest_option(defaults, group, own, spelt_out)
        base |= defaults.options[group][option]
        if option != defaults.primary[group] or option_key in spelt_out:
            lines.append(f"{group}={option}")
    spellings = dict(line.lstrip("+").partition("=")[::2] for line in typed)
    complete = flatten(config.model_dump(mode="json", by_alias=True))
    for key in complete | base:
        value = complete.get(key, _ABSENT)
        asked_for = key in spelt_out and key not in GROUPS.values()
        if key == "seed" or key.endswith("._code_") or is_label(key, given):
            continue
        if key in given and (asked_for or value != base.get(key, _ABSENT)):
            text = _spelling(value, spellings.get(key, ""))
            is_idle = SCHEDULE_OF.get(key) not in (None, config.optimizer.schedule.target)
            lines.append(f"{'++' if is_idle else '' if key in base else '+'}{key}={text}")
        elif value != base.get(key, value) and f"{key}._target_" not in given:
            lines.append(f"~{key}")
    return lines


def value_text(value: Any) -> str:
    """In the grammar of Hydra's overrides."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case tuple():
            return f"[{','.join(map(value_text, value))}]"
        case Mapping():
            return f"{{{','.join(f'{key}:{value_text(item)}' for key, item in value.items())}}}"
        case str() if not _PLAIN_TEXT.fullmatch(value):
            # Backslashes are special only before a quote, the closing one included.
            escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", uninterpolated(value)).replace('"', r"\"")
            return f'"{escaped}"'
    return str(value)


def _spelling(value: Any, typed: str) -> str:
    with suppress(ValueError):
        if isinstance(value, float) and float(typed) == value:
            return typed
    return value_text(value)


def _nearest_option(
    defaults: Defaults, group: str, own: Settings, spelt_out: Collection[str]
) -> str:
    def distance(option: str) -> tuple[bool, int, bool, int]:
        values, is_default = defaults.options[group][option], option == defaults.primary[group]
        differing = {key for key, _ in own.items() ^ values.items()}
        extra_lines = len(differing.difference(spelt_out))
        return GROUPS[group] in differing, extra_lines, not is_default, len(option)

    return min(defaults.options[group], key=distance)
