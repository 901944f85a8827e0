"""From a data config to a data set."""

from collections.abc import Callable

from warpsweep.config import DataConfig
from warpsweep.data.cifar10 import read_cifar10
from warpsweep.data.dataset import Dataset, Source
from warpsweep.data.folder import read_folder
from warpsweep.data.mnist import read_fashion_mnist, read_mnist, read_mnist5k
from warpsweep.data.splits import complete_splits
from warpsweep.errors import InputError

_READERS: dict[str, Callable[[DataConfig], Source]] = {
    "mnist5k": read_mnist5k,
    "mnist": read_mnist,
    "fashion_mnist": read_fashion_mnist,
    "cifar10": read_cifar10,
    "folder": read_folder,
}


def load_dataset(config: DataConfig) -> Dataset:
    if config.path is not None and not config.path.exists():
        raise InputError(f"data.path={config.path} does not exist")
    if config.size is not None and config.source != "folder":
        raise InputError(f"data.size resizes data=folder only, not data={config.source}")
    return complete_splits(_READERS[config.source](config), config)
