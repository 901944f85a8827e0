"""A config's values by dotted key, as on the command line."""

from collections.abc import Mapping
from typing import Any

Settings = dict[str, Any]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Settings:
    """Lists become tuples, so that values can be hashed.

    >>> flatten({"model": {"channels": [5, 50]}, "seed": 0})
    {'model.channels': (5, 50), 'seed': 0}
    """
    flat: Settings = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = _hashable(value)
    return flat


class _FrozenDict(dict[str, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return _FrozenDict({name: _hashable(item) for name, item in value.items()})
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
