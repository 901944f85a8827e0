"""What earlier releases stored, as this one would have stored it. No file is ever rewritten."""

from typing import Any

# Format 1 had none of these keys. They are spelt out so that overrides can name them.
_FITTED = {"fit": "stretch", "split_version": 1}
_FORMAT_1_DATA = {"folder": _FITTED | {"group": "none"}, "npz": _FITTED, "tfds": _FITTED}


def migrate_config(stored: Any) -> Any:
    match stored:
        case {"data": {"source": str(source)} as data}:
            lacking = {k: v for k, v in _FORMAT_1_DATA.get(source, {}).items() if k not in data}
            return stored | {"data": data | lacking}
    return stored
