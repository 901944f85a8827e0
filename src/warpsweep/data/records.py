"""The examples in a TFDS split's files. TFDS itself needs TensorFlow for its default format."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from warpsweep.errors import InputError

_RECORDS_A_READ = 256


def read_examples(split: Any) -> Iterator[Any]:
    """Each example of a `tfds.core.SplitInfo`, as a map from key to `tf.train.Feature`."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from tensorflow_datasets.proto.tf_example_generated_pb2 import Example

    file_format = split.filename_template.filetype_suffix
    if file_format not in _READERS:
        raise InputError(f"TFDS's {file_format} files are not read. Use {' or '.join(_READERS)}")
    for path, expected in zip(map(Path, split.filepaths), split.shard_lengths, strict=True):
        count = 0
        try:
            for record in _READERS[file_format](path):
                count += 1
                yield Example.FromString(record).features.feature
        except (OSError, ValueError, RuntimeError, struct.error, DecodeError) as error:
            raise InputError(f"{path} is damaged or missing: {error}") from None
        if count != expected:
            raise InputError(f"{path} is damaged: it has {count:,} of its {expected:,} examples")


def _tfrecord(path: Path) -> Iterator[bytes]:
    """A record is its length in eight bytes and then its content, each followed by a checksum."""
    import google_crc32c

    with path.open("rb") as file:

        def read_checked(length: int) -> bytes:
            content, (stored,) = file.read(length), struct.unpack("<I", file.read(4))
            crc = google_crc32c.value(content)
            if stored != ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32:
                raise ValueError("a checksum differs")
            return content

        while file.peek(1):
            yield read_checked(int.from_bytes(read_checked(8), "little"))


def _array_record(path: Path) -> Iterator[bytes]:
    from array_record.python import array_record_module  # type: ignore[import-untyped]

    reader = array_record_module.ArrayRecordReader(str(path))
    try:
        count = reader.num_records()
        for start in range(0, count, _RECORDS_A_READ):
            yield from reader.read(start, min(count, start + _RECORDS_A_READ))
    finally:
        reader.close()


def _parquet(path: Path) -> Iterator[bytes]:
    from pyarrow import parquet  # type: ignore[import-untyped]

    with parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(_RECORDS_A_READ):
            yield from batch["data"].to_pylist()


_READERS: dict[str, Callable[[Path], Iterator[bytes]]] = {
    "tfrecord": _tfrecord,
    "array_record": _array_record,
    "parquet": _parquet,
}
