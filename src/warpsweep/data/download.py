"""Fetch a published data set's archives into the cache, through TFDS."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from warpsweep.cache import cache_folder
from warpsweep.errors import InputError

_PROBE_SECONDS = 4


def download(name: str) -> Path:
    """Download what the cache lacks, check it against TFDS's checksums, and return the folder."""
    import tensorflow_datasets as tfds  # Slow, and not needed once the files are cached.

    folder = cache_folder("downloads", name)
    missing = {
        url: info for url, info in url_infos(name).items() if not (folder / info.filename).exists()
    }
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(probe, missing))
        with tempfile.TemporaryDirectory(dir=folder.parent) as staging, redirect_stdout(sys.stderr):
            manager = tfds.download.DownloadManager(
                download_dir=staging, url_infos=missing, force_checksums_validation=True
            )
            for url, path in manager.download({url: url for url in missing}).items():
                Path(path).replace(folder / missing[url].filename)
    except Exception as error:  # TFDS passes on the errors of several libraries.
        raise InputError(
            f"data={name} could not be downloaded ({type(error).__name__}). Put these files in\n"
            f"{folder}, or in another folder and add data.path=FOLDER:\n"
            + "\n".join(f"  {url}" for url in missing)
        ) from error
    return folder


def url_infos(name: str) -> dict[str, Any]:
    """TFDS's size, checksum and file name for each of the data set's addresses."""
    import tensorflow_datasets as tfds

    return dict(tfds.builder_cls(name).url_infos)


def probe(url: str) -> None:
    """Fail within seconds: TFDS sets no timeout, and retries a dead host for minutes."""
    import requests

    requests.get(url, stream=True, timeout=_PROBE_SECONDS).close()
