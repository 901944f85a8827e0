"""The settings that tell configs apart, and their labels."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import median
from typing import Any

from warpsweep.config.flat import Settings

# Each config group, and the key that says which of its options a trial has.
OPTION_KEYS = {
    "data": "data.source",
    "preprocess": "preprocess.name",
    "augment": "augment.name",
    "model": "model.name",
    "optimizer": "optimizer.kind",
}
# These change nothing in training, and cannot be overridden.
LABEL_KEYS = tuple(key for key in OPTION_KEYS.values() if key.endswith(".name"))


def section_of(key: str) -> str:
    return key.partition(".")[0]


def swept_keys(configs: Sequence[Settings], overridden: Collection[str] = ()) -> list[str]:
    """The keys that vary, less those that merely follow from an option, as `augment.alpha` does
    from `augment=none,elastic`. One that some config has `overridden` does not."""
    swept = []
    for key in dict.fromkeys(key for config in configs for key in config):
        option_key = OPTION_KEYS.get(section_of(key), "")
        overall = key == option_key or key in overridden
        values = defaultdict(set)
        for config in configs:
            values[None if overall else config.get(option_key)].add(config.get(key))
        if any(len(own) > 1 for own in values.values()):
            swept.append(key)
    sections = [*OPTION_KEYS, *map(section_of, swept)]
    return sorted(swept, key=lambda key: sections.index(section_of(key)))


def key_label(key: str) -> str:
    """As on the command line: `augment`, not `augment.name`."""
    return section_of(key) if key in OPTION_KEYS.values() else key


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
