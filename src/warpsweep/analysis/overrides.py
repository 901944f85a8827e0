"""The overrides that rebuild a config from the bundled files alone.

A trial's recorded overrides will not do: `sweep=` would start the whole sweep again, and the
user's own preset or experiment may have moved or changed since.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from warpsweep.analysis.settings import LABEL_KEYS, OPTION_KEYS, section_of
from warpsweep.config import Config
from warpsweep.config.bundled import bundled_folder
from warpsweep.config.flat import Settings, flatten
from warpsweep.store.files import read_yaml
from warpsweep.text import uninterpolated

# The schedule without which each of these keys has no effect.
SCHEDULE_OF = {
    "optimizer.step_epochs": "step",
    "optimizer.step_factor": "step",
    "optimizer.time_decay": "inverse_time",
}
_ABSENT = object()
_PLAIN_TEXT = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w./-]*", re.ASCII | re.IGNORECASE)


def overrides_for(config: Config, spelt_out: Collection[str], typed: Iterable[str]) -> list[str]:
    """All but the seed. Keys in `spelt_out` appear even at their defaults, and numbers are
    written as they were `typed`."""
    wanted, defaults = flatten(config.as_dict()), _defaults()
    del wanted["seed"]
    base = {key: value for key, value in defaults.items() if "." in key}
    lines = []
    for group, option_key in OPTION_KEYS.items():
        own = {key: value for key, value in wanted.items() if section_of(key) == group}
        option = _nearest_option(group, own, spelt_out)
        base |= _options(group)[option]
        if option != defaults[group] or option_key in spelt_out:
            lines.append(f"{group}={option}")
    spellings = dict(line.lstrip("+").partition("=")[::2] for line in typed)
    for key, value in wanted.items():
        asked_for = key in spelt_out and key not in OPTION_KEYS.values()
        if key not in LABEL_KEYS and (asked_for or value != base.get(key, _ABSENT)):
            text = _spelling(value, spellings.get(key, ""))
            is_idle = SCHEDULE_OF.get(key) not in (None, config.optimizer.schedule.target)
            lines.append(f"{'++' if is_idle else '' if key in base else '+'}{key}={text}")
    # A key that the schema gained after the trial was written keeps its default.
    complete = flatten(config.model_dump(mode="json", by_alias=True))
    return lines + [f"~{k}" for k in base if k not in wanted and complete.get(k) != base[k]]


def overridden_keys(config: Config) -> Iterator[str]:
    """Those whose values are not what `optimizer=sgd`, say, would give."""
    settings = flatten(config.as_dict())
    for key, value in settings.items():
        if (group := section_of(key)) in OPTION_KEYS:
            option = _options(group).get(settings.get(OPTION_KEYS[group], ""))
            if option and option.get(key, _ABSENT) != value:
                yield key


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
            from hydra.core.override_parser.types import Quote, QuotedString

            return QuotedString(uninterpolated(value), Quote.double).with_quotes()
    return str(value)


def _spelling(value: Any, typed: str) -> str:
    with suppress(ValueError):
        if isinstance(value, float) and float(typed) == value:
            return typed
    return value_text(value)


def _nearest_option(group: str, own: Settings, spelt_out: Collection[str]) -> str:
    def distance(option: str) -> tuple[bool, int, bool, int]:
        values = _options(group)[option]
        differing = {k for k in {*own, *values} if own.get(k, _ABSENT) != values.get(k, _ABSENT)}
        extra_lines = len(differing.difference(spelt_out))
        return OPTION_KEYS[group] in differing, extra_lines, option != default, len(option)

    default = _defaults()[group]
    return min(_options(group), key=distance)


@cache
def _defaults() -> Settings:
    """The primary config's own settings, and its choice for each group."""
    tree = read_yaml(bundled_folder() / "conf/train.yaml")
    del tree["hydra"]
    for choice in tree.pop("defaults"):
        tree |= choice if isinstance(choice, dict) else {}
    return flatten(tree)


@cache
def _options(group: str) -> dict[str, Settings]:
    files = sorted((bundled_folder() / "conf" / group).glob("*.yaml"))
    return {file.stem: flatten(_read_option(file), f"{group}.") for file in files}


def _read_option(file: Path) -> dict[str, Any]:
    """Hydra would give the same, but slowly, and this runs at the end of every sweep."""
    own = read_yaml(file)
    merged: dict[str, Any] = {}
    for name in own.pop("defaults", ["_self_"]):
        if not name.startswith("/"):  # /any_keys holds no values.
            merged |= own if name == "_self_" else _read_option(file.with_stem(name))
    return merged
