"""What earlier releases stored, as this one would have stored it. No file is ever rewritten."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from warpsweep.config.code import code_digest
from warpsweep.store.files import read_record, read_yaml
from warpsweep.store.result import Origin, Result

# Format 1 had none of these keys. They are spelt out so that overrides can name them.
_FITTED = {"fit": "stretch", "split_version": 1}
_FORMAT_1_DATA = {"folder": _FITTED | {"group": "none"}, "npz": _FITTED, "tfds": _FITTED}


def migrate_config(stored: Any) -> Any:
    match stored:
        case {"data": {"source": str(source)} as data}:
            lacking = {k: v for k, v in _FORMAT_1_DATA.get(source, {}).items() if k not in data}
            return stored | {"data": data | lacking}
    return stored


def released_digests(trial: Path) -> dict[str, str]:
    """By name, the user's files that format 1 listed among a trial's versions."""
    for name in ("result.json", ".standing.json"):
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            record = json.loads((trial / name).read_bytes())
            if digests := {k: v for k, v in record["versions"].items() if k.endswith(".py")}:
                return digests
    return {}


def migrate_code(stored: Any, trial: Path) -> Any:
    """Format 1 kept the digest of a user's model beside the result, and not in the config."""
    match stored:
        case {"model": {"_folder_": str()} as model} if "_code_" not in model:
            return stored | {"model": model | {"_code_": code_digest(released_digests(trial))}}
    return stored


def released_state(trial: Path) -> Result | None:
    """Format 1 stored a waiting trial as failed, and a paused one as pruned."""
    state = read_record(trial / ".standing.json", Result)
    has_begun = state and (state.status == "pruned" or any(trial.glob("checkpoint/*[0-9]")))
    return state and state.but(status="paused" if has_begun else "waiting")


def released_origin(trial: Path) -> Origin:
    """Format 1 left it to Hydra to record the folder."""
    with suppress(OSError, yaml.YAMLError, ValueError, KeyError, TypeError):
        folder = read_yaml(trial / ".hydra/hydra.yaml")["hydra"]["runtime"]["output_dir"]
        return Origin(folder=Path(re.sub(r"(\\*)\1\\\$\{", r"\1${", folder)))
    return Origin(folder=trial)


def migrate_sweeper(target: str) -> str:
    """Our sweepers were plugins of Hydra."""
    plugin = r"hydra_plugins\.warpsweep_plugins\.sweeper\.(Grid|Search)Sweeper"
    return re.sub(plugin, r"warpsweep.config.\1Settings", target)
