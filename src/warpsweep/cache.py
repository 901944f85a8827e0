"""Where downloads, decoded image folders and compiled programs are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(*parts: str) -> Path:
    root = os.environ.get("WARPSWEEP_CACHE") or user_cache_path("warpsweep")
    folder = Path(root, *parts).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
