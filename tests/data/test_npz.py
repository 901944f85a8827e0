import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy
from PIL import Image

from warpsweep.config import DataConfig
from warpsweep.data import decode_images, load_dataset
from warpsweep.errors import InputError

X = np.random.default_rng(0).integers(0, 256, (30, 6, 6), np.uint8)
RGB = np.random.default_rng(1).integers(0, 256, (30, 5, 7, 3), np.uint8)
Y = np.arange(30) % 3


@pytest.fixture
def load(tmp_path):
    def save_and_load(size=None, **arrays):
        np.savez_compressed(tmp_path / "set.npz", **arrays)
        return load_dataset(DataConfig(source="npz", path=tmp_path / "set.npz", size=size))

    return save_and_load


def medmnist(images, labels):
    parts = {"test": slice(24, 30), "val": slice(18, 24), "train": slice(18)}
    arrays = {"images": images, "labels": labels}
    return {f"{name}_{role}": arrays[role][parts[name]] for name in parts for role in arrays}


@pytest.mark.parametrize(
    ("saved", "meant", "notice"),
    [
        (X, X, ""),
        (X[..., None].repeat(3, -1), X, ""),
        (X.astype(np.int64), X, ""),
        (X.astype(np.float32), X, ""),
        ((X / 255).astype(np.float16), X, ""),
        (X.astype(np.uint16) * 257, X, ""),
        ((X.astype(np.uint16) << 8).astype(">u2"), X, ""),
        (X > 99, (X > 99) * 255, ""),
        (X / 127.5 - 1, X, "took -1 for black and 1 for white"),
        (X / 255 * 16, X, "took 0 for black and 16 for white"),
        ((X - X.mean()) / X.std(), X, "for black"),
        (X.reshape(30, 36), X, "grey image of 6x6"),
        (X[:, None], X, "channels, height, width"),
        (np.asfortranarray(RGB), RGB, ""),
        (RGB.transpose(0, 3, 1, 2) / 255, RGB, "channels, height, width"),
        (np.stack([0 * X] * 3 + [~X], -1), X, "transparency"),
    ],
)
def test_every_form_of_array_gives_the_pictures(load, saved, meant, notice, caplog):
    data = load(**medmnist(saved, Y[:, None]))
    images = np.concatenate([data.train.images, data.val.images, data.test.images])
    np.testing.assert_array_equal(images, meant.reshape(*meant.shape[:3], -1))
    assert notice in caplog.text
    assert bool(caplog.text) == bool(notice)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (np.array([2, 10, 30])[Y], ("2", "10", "30")),
        (Y - 1.0, ("-1", "0", "1")),
        (np.eye(3)[Y], ("0", "1", "2")),
        (np.array(["cat", "e\u0301", "猫"])[Y][:, None], ("cat", "é", "猫")),
        (np.array([b"a", b"b", "é".encode()])[Y], ("a", "b", "é")),
    ],
)
def test_every_form_of_label_gives_the_classes(load, labels, classes):
    data = load(x_train=X[:21], y_train=labels[:21], X_test=X[21:], Y_test=labels[21:])
    assert data.classes == classes
    np.testing.assert_array_equal(data.test.labels, Y[21:])
    assert (data.train.size, data.val.size) == (18, 3)


@pytest.mark.parametrize(("test", "differs"), [(X, True), (X / 255, True), (X / 127.5 - 1, False)])
def test_a_split_on_another_scale_is_noticed(load, caplog, test, differs):
    load(x_train=X / 127.5 - 1, y_train=Y, x_test=test, y_test=Y)
    assert ("x_train from -1 to 1, x_test from 0 to" in caplog.text) == differs
    assert ("different scales" in caplog.text) == differs


def test_one_pool_is_split_and_its_classes_named(load, caplog):
    data = load(images=X, labels=Y, class_names=["z", "y", "x", "unused"], ids=np.arange(30))
    assert data.classes == ("z", "y", "x")
    assert (data.train.size, data.val.size, data.test.size) == (18, 6, 6)
    assert "no images: unused" in caplog.text
    assert "unknown purpose: ids" in caplog.text


def test_resizing_matches_that_of_files(load, tmp_path):
    data = load(size=(9, 4), **medmnist(RGB, Y))
    Image.fromarray(RGB[0]).save(tmp_path / "first.png")
    expected = decode_images([tmp_path / "first.png"], (9, 4, 3), "pad", data.ground)
    np.testing.assert_array_equal(data.train.images[:1], expected)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X, "y": Y[:29]}, r"x has the shape \(30, 6, 6\) and y has \(29,\)"),
        ({"x": X, "y": Y, "x_test": X}, "has x_test but no labels"),
        ({"x": X, "x_train": X, "y": Y}, "x and x_train .* could both"),
        ({"pictures": X, "y": Y}, "but has pictures, y"),
        ({"x": X[:0], "y": Y[:0]}, "x in .* holds no images"),
        ({"x": X, "y": Y.astype(object)}, "y in .* pickled"),
        ({"x": X, "y": Y / 2}, "label 1 of y in .* is 0.5"),
        ({"x": X, "y": np.ones((30, 3))}, "row 0 of y in .* not one-hot"),
        ({"x": X, "y": 0 * Y}, "at least two classes"),
        ({"x": X, "y": Y, "classes": ["a", "b"]}, "run from 0 to 2, but it names 2"),
        ({"x": X, "y": Y, "classes": ["a", "b", "a"]}, "2 classes named 'a'"),
        ({"x": X, "y": np.r_[Y[:29], 7]}, "class '7' has 1 distinct"),
        ({"x": X, "y": Y, "x_val": X, "y_val": Y + 1}, "class '3' is in the val split"),
        ({"x": X, "y": Y, "x_val": X, "y_val": Y.astype(str)}, "text labels in one split"),
        ({"x": np.where(Y[:, None, None] == 2, np.nan, X), "y": Y}, "image 2 of x in .* NaN"),
        ({"x": np.zeros((30, 8, 8, 8)), "y": Y}, r"has the shape \(30, 8, 8, 8\)"),
    ],
)
def test_faults_are_named(load, arrays, message):
    with pytest.raises(InputError, match=message):
        load(**arrays)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((10**6, 1000, 1000), "unpacks to 931.3 GiB"),
        ((10**6, 64, 64), "take 11.4 GiB"),
        ((10**8, 2, 2), "100,000,000 images exceed"),
        ((9, 28, 28), "is damaged"),
    ],
)
def test_limits_are_checked_from_the_headers_alone(tmp_path, shape, message):
    with zipfile.ZipFile(tmp_path / "set.npz", "w") as archive:
        for name, claimed in {"x.npy": shape, "y.npy": shape[:1]}.items():
            with archive.open(name, "w") as member:
                header = {"descr": "|u1", "fortran_order": False, "shape": claimed}
                npy.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match=message):
        load_dataset(DataConfig(source="npz", path=tmp_path / "set.npz"))
