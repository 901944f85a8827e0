"""Where downloads, decoded image folders and compiled programs are kept between runs."""

import hashlib
import logging
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

log = logging.getLogger(__name__)


def cache_folder(*parts: str) -> Path:
    """If the cache cannot be written, a folder among the temporary files stands in."""
    root = Path(os.environ.get("WARPSWEEP_CACHE") or user_cache_path("warpsweep")).absolute()
    folder = root.joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Files that have been downloaded need only be read.
        if not (parts[:1] == ("downloads",) and any(folder.iterdir())):
            tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        _notice(root, error.strerror)
        folder = _private_folder().joinpath(*parts)
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def is_utf8(name: str | Path) -> bool:
    return str(name).encode(errors="replace").decode() == str(name)


def utf8_alias(folder: Path) -> Path:
    """The folder, or else a link to it, for Orbax, XLA and W&B, which take only UTF-8."""
    if is_utf8(folder := folder.absolute()):
        return folder
    link = _private_folder() / hashlib.sha256(bytes(folder)).hexdigest()[:32]
    with suppress(FileExistsError):
        link.symlink_to(folder)
    return link


@cache
def _notice(root: Path, cause: str) -> None:
    log.warning(f"the cache {root} cannot be written ({cause}), so {_private_folder()} stands in")


def _private_folder() -> Path:
    """Compiled programs are run, so nobody else may be able to write here."""
    user = os.getuid() if hasattr(os, "getuid") else 0  # Windows has a folder for each user.
    folder = Path(tempfile.gettempdir(), f"warpsweep-{user}")
    folder.mkdir(0o700, exist_ok=True)
    if folder.lstat().st_uid != user:
        raise PermissionError(f"{folder} belongs to another user. Set TMPDIR to a folder of yours")
    return folder
