"""The published sets, on generated files in their formats and a server on loopback."""

import gzip
import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from warpsweep.config import DataConfig
from warpsweep.data import download, load_dataset, mnist
from warpsweep.errors import InputError

RNG = np.random.default_rng(0)
IDX_ARRAYS = {
    "train-images-idx3": RNG.integers(0, 256, (60, 28, 28), dtype=np.uint8),
    "train-labels-idx1": np.arange(60, dtype=np.uint8) % 10,
    "t10k-images-idx3": RNG.integers(0, 256, (10, 28, 28), dtype=np.uint8),
    "t10k-labels-idx1": np.arange(10, dtype=np.uint8),
}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPSWEEP_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def archives(tmp_path, monkeypatch):
    """A folder of four small archives that pass for MNIST."""
    folder = tmp_path / "archives"
    folder.mkdir()
    sums = {}
    for stem, array in IDX_ARRAYS.items():
        content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        content += array.tobytes()
        sums[stem] = hashlib.sha256(content).hexdigest()
        (folder / f"{stem}-ubyte.gz").write_bytes(gzip.compress(content))
    monkeypatch.setitem(mnist.CONTENT_SHA256, "mnist", sums)
    return folder


@pytest.fixture
def server(archives, monkeypatch):
    """Serves `archives` at the addresses, and under the checksums, that TFDS is asked for."""
    from tensorflow_datasets.core.download.checksums import compute_url_info

    handler = partial(SimpleHTTPRequestHandler, directory=archives)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        address = f"http://127.0.0.1:{httpd.server_port}"
        infos = {f"{address}/{path.name}": compute_url_info(path) for path in archives.iterdir()}
        monkeypatch.setattr(download, "url_infos", lambda name: infos)
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def load_mnist(path=None):
    return load_dataset(DataConfig(source="mnist", path=path, val_fraction=1 / 6))


def test_mnist_keeps_its_order_and_validates_on_the_tail(archives, configure):
    data = load_dataset(configure("data=mnist", f"data.path={archives}").data)
    np.testing.assert_array_equal(data.train.images[..., 0], IDX_ARRAYS["train-images-idx3"][:50])
    np.testing.assert_array_equal(data.val.labels, IDX_ARRAYS["train-labels-idx1"][50:])
    np.testing.assert_array_equal(data.test.images[..., 0], IDX_ARRAYS["t10k-images-idx3"])


def test_recompressed_and_unpacked_files_give_the_same_data(archives):
    expected = load_mnist(archives).fingerprint
    first, second, third, _ = sorted(archives.iterdir())
    first.write_bytes(gzip.compress(gzip.decompress(first.read_bytes()), compresslevel=1))
    for path, name in [(second, second.stem), (third, third.stem.replace("-idx", ".idx"))]:
        path.with_name(name).write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    assert load_mnist(archives).fingerprint == expected


def test_wrong_damaged_and_missing_archives_are_named(archives):
    with pytest.raises(InputError, match=r"belongs to data=mnist"):
        load_dataset(DataConfig(source="fashion_mnist", path=archives))
    labels = archives / "t10k-labels-idx1-ubyte.gz"
    labels.write_bytes(gzip.compress(gzip.decompress(labels.read_bytes())[:-1] + b"\0"))
    with pytest.raises(InputError, match=r"t10k-labels.* checksum differs"):
        load_mnist(archives)
    labels.write_bytes(labels.read_bytes()[:20])
    with pytest.raises(InputError, match=r"t10k-labels.* is damaged"):
        load_mnist(archives)
    labels.unlink()
    with pytest.raises(InputError, match=r"must be a folder with t10k-labels"):
        load_mnist(archives)


def test_a_download_shows_progress_and_is_cached(archives, server, capsys):
    downloaded = load_mnist().fingerprint
    assert downloaded == load_mnist(archives).fingerprint
    printed = capsys.readouterr()
    assert "Dl Completed" in printed.err
    assert not printed.out
    for path in archives.iterdir():
        path.unlink()
    assert load_mnist().fingerprint == downloaded


def test_a_download_with_the_wrong_checksum_is_not_kept(archives, server, tmp_path):
    (archives / "train-labels-idx1-ubyte.gz").write_bytes(b"a captive portal's page")
    with pytest.raises(InputError, match="NonMatchingChecksumError"):
        load_mnist()
    assert not list((tmp_path / "cache").rglob("train-labels*"))


@pytest.mark.parametrize(
    ("source", "file"),
    [
        ("mnist", "mnist/train-images-idx3-ubyte.gz"),
        ("fashion_mnist", "t10k-labels-idx1-ubyte.gz"),
        ("cifar10", "cifar-10-binary.tar.gz"),
    ],
)
def test_with_no_network_the_error_says_what_to_put_where(source, file, tmp_path):
    with pytest.raises(InputError) as refusal:  # The proxy that conftest sets is a closed port.
        load_dataset(DataConfig(source=source))
    assert file in str(refusal.value)
    assert str(tmp_path / "cache" / "downloads" / source) in str(refusal.value)


def test_cifar10_is_read_alike_from_its_archive_and_unpacked(tmp_path, caplog):
    images = RNG.integers(0, 256, (60, 32, 32, 3), dtype=np.uint8)
    labels = np.arange(60) % 7
    names = [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]
    archive = tmp_path / "cifar-10-binary.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        for number in (3, 5, 0, 2, 4, 1):
            content = b"".join(
                bytes([labels[i]]) + b"".join(images[i, ..., c].tobytes() for c in range(3))
                for i in range(10 * number, 10 * number + 10)
            )
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{names[number]}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
            unpacked = tmp_path / "unpacked" / member.name
            unpacked.parent.mkdir(parents=True, exist_ok=True)
            unpacked.write_bytes(content)

    for path in (tmp_path, archive, tmp_path / "unpacked", unpacked.parent):
        data = load_dataset(DataConfig(source="cifar10", path=path))
        np.testing.assert_array_equal(data.train.images, images[:40])
        np.testing.assert_array_equal(data.val.labels, labels[40:50])
        np.testing.assert_array_equal(data.test.images, images[50:])
    assert "not the published CIFAR-10" in caplog.text

    unpacked.write_bytes(content[:-1])
    flipped = bytearray(archive.read_bytes())
    flipped[len(flipped) // 2] ^= 1
    archive.write_bytes(flipped)
    for path in (archive, unpacked.parent):
        with pytest.raises(InputError, match="damaged"):
            load_dataset(DataConfig(source="cifar10", path=path))
