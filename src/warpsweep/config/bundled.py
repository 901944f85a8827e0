"""Where the configs that ship with warpsweep are."""

from pathlib import Path


def bundled_folder() -> Path:
    """The folder that holds conf/ and sweeps/: in the wheel, or else the checkout."""
    package = Path(__file__).parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parents[1]
