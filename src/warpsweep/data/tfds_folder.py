"""Find the folder of a prepared TFDS set, or have TFDS prepare it.

TFDS's own look-up is not used, because it asks cloud storage about names that it does not know.
"""

import json
import logging
import os
import re
import sys
from contextlib import redirect_stdout
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

from warpsweep.config import DataConfig
from warpsweep.data.download import probe
from warpsweep.data.files import some_of
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

_NAME = re.compile(r"(?P<set>\w+)(?:/(?P<config>\w[\w.+-]*))?(?::(?P<version>[\d*.]+))?")
_DESCRIPTION = "dataset_info.json"


def prepared_folder(config: DataConfig) -> Path:
    default = os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    root = config.path or Path(default).expanduser().absolute()
    if not (name := _NAME.fullmatch(config.name or "")):
        raise InputError(f"data.name={config.name} is not of the form NAME[/CONFIG][:VERSION]")
    if (root / _DESCRIPTION).is_file():
        if (held := json.loads((root / _DESCRIPTION).read_bytes())["name"]) != name["set"]:
            raise InputError(f"data.path={root} holds {held}, not data.name={name[0]}")
        return root
    if found := _find(root, name):
        return found
    if not find_spec("tensorflow"):
        others = [str(file.parent.relative_to(root)) for file in _descriptions(root)]
        raise InputError(
            f"data.name={name[0]} is not prepared in {root}"
            + (f", which has {some_of(others, 10)}" if others else "")
            + ". Give its TFDS folder as data.path, or install warpsweep[tfds] to prepare it"
        )
    from loky import ProcessPoolExecutor

    log.info(f"Preparing {name[0]} in {root}")
    # TensorFlow would hold its memory, and the GPU's, for as long as this process lives.
    with ProcessPoolExecutor(1, env={"CUDA_VISIBLE_DEVICES": ""}) as pool:
        return Path(pool.submit(_prepare, name.groupdict(), root).result())


def _find(root: Path, name: re.Match[str]) -> Path | None:
    """The newest version that matches."""
    folder = root / name["set"]
    versions = {
        tuple(map(int, version.split("."))): file.parent
        for file in (folder / (name["config"] or _default_config(folder))).glob(f"*/{_DESCRIPTION}")
        if re.fullmatch(r"\d+\.\d+\.\d+", version := file.parent.name)
        and fnmatch(version, name["version"] or "*")
    }
    return versions[max(versions)] if versions else None


def _default_config(folder: Path) -> str:
    record = folder / ".config" / "metadata.json"
    return json.loads(record.read_text())["default_config_name"] if record.is_file() else ""


def _descriptions(root: Path) -> list[Path]:
    return sorted([*root.glob(f"*/*/{_DESCRIPTION}"), *root.glob(f"*/*/*/{_DESCRIPTION}")])


def _prepare(name: dict[str, str], root: Path) -> str:
    import tensorflow_datasets as tfds

    try:
        kind = tfds.core.registered.imported_builder_cls(name["set"])
        builder = kind(data_dir=root, config=name["config"], version=name["version"])
        if not (root / "downloads").exists():  # Otherwise it may need no network.
            for url in list(builder.url_infos or ())[:1]:
                probe(url)
        with redirect_stdout(sys.stderr):
            settings = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=settings)
    except Exception as error:  # TFDS passes on the errors of several libraries.
        raise InputError(f"TFDS could not prepare {name['set']}: {error}") from None
    return str(builder.data_dir)
