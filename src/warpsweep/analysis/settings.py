"""The settings that tell configs apart, and their labels."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import median
from typing import Any, NamedTuple

from warpsweep.config import GROUPS
from warpsweep.config.flat import Settings, flatten


class Defaults(NamedTuple):
    """What the bundled config files give."""

    primary: Settings  # Its own settings, and by group, the option that it chooses.
    options: dict[str, dict[str, Settings]]  # By group and name.


def flat_settings(tree: dict[str, Any]) -> Settings:
    """A slot such as `train.loss` has one key, whether it holds a bare name or a `_target_`."""
    flat = flatten(tree).items()
    return {key.removesuffix("._target_") if key.count(".") == 2 else key: v for key, v in flat}


def is_label(key: str, settings: Settings) -> bool:
    """Whether it only names an option. Without a `_target_`, `optimizer.kind` picks a function."""
    is_option = key in GROUPS.values()
    return is_option and (key.endswith(".name") or f"{section_of(key)}._target_" in settings)


def section_of(key: str) -> str:
    return key.partition(".")[0]


def swept_keys(configs: Sequence[Settings], overridden: Collection[str] = ()) -> list[str]:
    """The keys that vary, less those that merely follow from an option, as `augment.alpha` does
    from `augment=none,elastic`. One that some config has `overridden` does not."""
    swept = []
    for key in dict.fromkeys(key for config in configs for key in config):
        option_key = GROUPS.get(section_of(key), "")
        overall = key == option_key or key in overridden
        values = defaultdict(set)
        for config in configs:
            values[None if overall else config.get(option_key)].add(config.get(key))
        if any(len(own) > 1 for own in values.values()):
            swept.append(key)
    sections = [*GROUPS, *map(section_of, swept)]
    return sorted(swept, key=lambda key: sections.index(section_of(key)))


def key_label(key: str) -> str:
    """As on the command line: `augment`, not `augment.name`."""
    return section_of(key) if key in GROUPS.values() else key


def looks_logarithmic(values: Sequence[Any]) -> bool:
    """Whether values would spread more evenly on a logarithmic axis."""
    if not all(isinstance(value, int | float) and value > 0 for value in values):
        return False
    low, middle, high = min(values), median(values), max(values)
    return bool(high > 10 * low and middle < high / 4)


def value_labels(values: Iterable[Any]) -> dict[Any, str]:
    """A searched number gets the fewest digits, from three, that keep it apart from the others."""
    labels: dict[Any, str] = {}
    unclear = set(values)
    for digits in range(3, 18):
        labels |= {value: _label(value, digits) for value in unclear}
        uses = Counter(labels.values())
        unclear = {value for value in unclear if uses[labels[value]] > 1}
    return labels


def _label(value: Any, digits: int) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:g}" if float(f"{value:g}") == value else f"{value:.{digits}g}"
        case tuple():
            return f"[{','.join(_label(item, digits) for item in value)}]"
    return str(value)
