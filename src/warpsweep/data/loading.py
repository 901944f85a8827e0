"""From a data config to a data set."""

from collections.abc import Callable

from warpsweep.config import DataConfig
from warpsweep.data.cifar10 import read_cifar10
from warpsweep.data.dataset import Dataset, Source
from warpsweep.data.folder import read_folder
from warpsweep.data.mnist import read_fashion_mnist, read_mnist, read_mnist5k
from warpsweep.data.npz import read_npz
from warpsweep.data.splits import complete_splits
from warpsweep.data.tfds import read_tfds
from warpsweep.errors import InputError

_READERS: dict[str, Callable[[DataConfig], Source]] = {
    "mnist5k": read_mnist5k,
    "mnist": read_mnist,
    "fashion_mnist": read_fashion_mnist,
    "cifar10": read_cifar10,
    "folder": read_folder,
    "npz": read_npz,
    "tfds": read_tfds,
}
_SOURCES_OF = {
    **dict.fromkeys(["size", "fit", "split_version"], ("folder", "npz", "tfds")),
    **dict.fromkeys(["name", "label"], ("tfds",)),
    "group": ("folder",),
}


def load_dataset(config: DataConfig) -> Dataset:
    # TFDS makes its folder when it first prepares a set.
    if config.path is not None and not config.path.exists() and config.source != "tfds":
        raise InputError(f"data.path={config.path} does not exist")
    for key, sources in _SOURCES_OF.items():
        is_given = getattr(config, key) != DataConfig.model_fields[key].default
        if is_given and config.source not in sources:
            raise InputError(f"data.{key} is for data={', '.join(sources)}, not {config.source}")
    return complete_splits(_READERS[config.source](config), config)
