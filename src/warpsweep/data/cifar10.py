"""CIFAR-10 in its published binary layout."""

import logging
import tarfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np

from warpsweep.cache import cache_folder
from warpsweep.config import DataConfig
from warpsweep.data.dataset import Source, Split
from warpsweep.data.download import download
from warpsweep.data.splits import split_off_tail
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
_ARCHIVE = "cifar-10-binary.tar"
_TRAIN_FILES = [f"data_batch_{number}.bin" for number in range(1, 6)]
_TEST_FILE = "test_batch.bin"
_FILES = [*_TRAIN_FILES, _TEST_FILE]
_RECORD_BYTES = 1 + 3 * 32 * 32
_RECORDS_A_FILE = 10_000


def read_cifar10(config: DataConfig) -> Source:
    location = config.path or cache_folder("downloads", "cifar10")
    contents = _read_files(location)
    if not contents and config.path is None:
        contents = _read_files(download("cifar10"))
    if missing := [name for name in _FILES if name not in contents]:
        raise InputError(
            f"data.path={location} lacks {missing[0]}. data=cifar10 reads the binary version, "
            f"{_ARCHIVE}.gz, packed or unpacked; for image files use data=folder"
        )
    splits = {name: _decode(contents[name], f"{name} in {location}") for name in _FILES}
    if any(split.size != _RECORDS_A_FILE for split in splits.values()):
        total = sum(split.size for split in splits.values())
        log.warning(f"{location} is not the published CIFAR-10: it has {total:,} images")
    test = splits.pop(_TEST_FILE)
    train = Split(*map(np.concatenate, zip(*splits.values(), strict=True)))
    return Source.published(CLASSES, **split_off_tail(train, config.val_fraction), test=test)


def _read_files(location: Path) -> dict[str, bytes]:
    for folder in (location / "cifar-10-batches-bin", location):
        if found := [folder / name for name in _FILES if (folder / name).is_file()]:
            return {path.name: path.read_bytes() for path in found}
    archives = [location] if location.is_file() else sorted(location.glob(f"{_ARCHIVE}*"))
    return _read_archive(archives[0]) if archives else {}


def _read_archive(path: Path) -> dict[str, bytes]:
    contents = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if name in _FILES and (file := archive.extractfile(member)):
                    contents[name] = file.read()
            # gzip checks its CRC only at the end of the stream, and tar stops short of that.
            while archive.fileobj.read(2**20):
                pass
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or not a tar archive") from error
    return contents


def _decode(content: bytes, description: str) -> Split:
    values = np.frombuffer(content, np.uint8)
    if not len(values) or len(values) % _RECORD_BYTES or values[::_RECORD_BYTES].max() >= 10:
        raise InputError(f"{description} is damaged: it does not hold whole CIFAR-10 records")
    records = values.reshape(-1, _RECORD_BYTES)
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Split(np.ascontiguousarray(images), records[:, 0].astype(np.int32))
