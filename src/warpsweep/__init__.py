"""Fast, reproducible hyperparameter sweeps of small CNNs."""

from importlib import import_module
from typing import TYPE_CHECKING

from warpsweep.errors import InputError

if TYPE_CHECKING:
    from warpsweep.api import load_results, predict, rerun, resume, train

__all__ = ["InputError", "load_results", "predict", "rerun", "resume", "train"]


def __getattr__(name: str) -> object:
    """The functions are imported on first use, since every command and worker imports this file."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("warpsweep.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
