"""From a data config to a data set."""

from collections.abc import Mapping

from warpsweep.config import DataConfig
from warpsweep.data.dataset import Dataset, Source
from warpsweep.data.npz import read_mapping
from warpsweep.data.splits import complete_splits
from warpsweep.errors import InputError

_SOURCES_OF = {
    **dict.fromkeys(["size", "fit", "split_version"], ("folder", "npz", "tfds", "custom")),
    **dict.fromkeys(["name", "label"], ("tfds", "custom")),
    "group": ("folder",),
}


def load_dataset(config: DataConfig) -> Dataset:
    kind = "custom" if config.target else config.source
    # TFDS makes its folder when it first prepares a set.
    if config.path is not None and not config.path.exists() and kind != "tfds":
        raise InputError(f"data.path={config.path} does not exist")
    for key, sources in _SOURCES_OF.items():
        if getattr(config, key) != DataConfig.model_fields[key].default and kind not in sources:
            raise InputError(f"data.{key} is for data={', '.join(sources)}, not {kind}")
    ours = {"size": config.size} if config.size else {}
    with config.blamed():
        found = config.bind(config=config, split_seed=config.split_seed, **ours)()
    if isinstance(found, Mapping):
        found = read_mapping(found, config)
    if not isinstance(found, Source):
        raise InputError(
            f"{config.mention} must return a mapping of arrays, such as images and labels, "
            f"not {type(found).__name__}"
        )
    return complete_splits(found, config)
