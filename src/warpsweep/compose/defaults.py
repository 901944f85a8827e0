"""What the bundled config files give, for a report to say how a config differs from them."""

import hashlib
from functools import cache
from typing import Any

from pydantic import BaseModel

from warpsweep.analysis.settings import Defaults
from warpsweep.cache import cache_folder
from warpsweep.config import GROUPS
from warpsweep.config.bundled import bundled_folder
from warpsweep.config.flat import flatten
from warpsweep.store.files import read_record, write_record

_CONF = bundled_folder() / "conf"


class _Composed(BaseModel):
    primary: dict[str, Any]  # With the name of its option in each group's place.
    options: dict[str, dict[str, Any]]


@cache
def bundled_defaults() -> Defaults:
    """Kept in the cache, since starting Hydra would make every report a seventh slower."""
    files = [(file.name, file.read_bytes()) for file in sorted(_CONF.rglob("*.yaml"))]
    path = cache_folder("defaults") / f"{hashlib.sha256(repr(files).encode()).hexdigest()}.json"
    if not (composed := read_record(path, _Composed)):
        write_record(path, composed := _compose())
    options = {
        group: {name: flatten(tree, f"{group}.") for name, tree in own.items()}
        for group, own in composed.options.items()
    }
    return Defaults(flatten(composed.primary), options)


def _compose() -> _Composed:
    from hydra import compose, initialize_config_dir
    from hydra.core.global_hydra import GlobalHydra
    from omegaconf import OmegaConf

    every_option = [
        f"+{group}@options.{group}.{file.stem}={file.stem}"
        for group in GROUPS
        for file in sorted((_CONF / group).glob("*.yaml"))
    ]
    outer = GlobalHydra.instance().hydra  # A sweep's may still be open, with the user's files.
    GlobalHydra.instance().clear()
    with initialize_config_dir(str(_CONF), version_base="1.3"):
        tree: Any = OmegaConf.to_container(compose("train", every_option, return_hydra_config=True))
    GlobalHydra.instance().hydra = outer
    chosen, options = tree.pop("hydra")["runtime"]["choices"], tree.pop("options")
    return _Composed(primary=tree | {group: chosen[group] for group in GROUPS}, options=options)
