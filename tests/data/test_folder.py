import numpy as np
import pytest
from PIL import Image

from warpsweep.config import DataConfig
from warpsweep.data import decode_images, find_images, load_dataset
from warpsweep.errors import InputError


def load(root, **settings):
    return load_dataset(DataConfig(source="folder", path=root, **settings))


def sizes(data):
    return data.train.size, data.val.size, data.test.size


def test_class_folders_keep_each_image_with_its_label(tmp_path, write_images):
    data = load(write_images(tmp_path, {"ü ber": 20, "train": 10}))
    assert data.classes == ("train", "ü ber")
    assert sizes(data) == (18, 6, 6)
    assert data.image_shape == (16, 16, 1)
    for images, labels in (data.train, data.val, data.test):
        np.testing.assert_array_equal(images[:, 3, 0, 0] >= 150, labels == 1)


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        (["train"], (24, 8, 8)),
        (["train", "test"], (32, 8, 40)),
        (["Train", "valid"], (32, 40, 8)),
        (["train", "val", "test"], (40, 40, 40)),
    ],
)
def test_only_the_missing_splits_are_made(tmp_path, write_images, splits, expected):
    for seed, split in enumerate(splits):
        write_images(tmp_path / split, {"a": 20, "b": 20}, seed=seed)
    assert sizes(load(tmp_path)) == expected


def test_a_class_keeps_its_label_in_a_split_that_lacks_another(tmp_path, write_images):
    write_images(tmp_path / "train", {"a": 9, "b": 9})
    write_images(tmp_path / "test", {"b": 3}, seed=1)
    assert load(tmp_path).test.labels.tolist() == [1, 1, 1]
    write_images(tmp_path / "test", {"c": 3})
    with pytest.raises(InputError, match="class 'c' is in the test folder"):
        load(tmp_path)


def test_other_files_are_skipped_with_a_notice(tmp_path, write_images, caplog):
    clean = load(write_images(tmp_path, {"a": 9, "b": 9})).fingerprint
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / "a" / "._000.png").write_text("macOS")
    (tmp_path / "a" / "notes.txt").write_text("notes")
    assert load(tmp_path).fingerprint == clean
    assert "skipped 1 item" in caplog.text
    assert "notes.txt" in caplog.text


def test_doubtful_splits_do_not_pass_in_silence(tmp_path, write_images, caplog):
    for split in ("seg_train", "seg_test"):
        write_images(tmp_path / split, {"a": 9, "b": 9})
    with pytest.raises(InputError, match="look like splits"):
        load(tmp_path)
    (tmp_path / "seg_train").rename(tmp_path / "train")
    (tmp_path / "seg_test").rename(tmp_path / "val")
    write_images(tmp_path, {"test": 3})
    load(tmp_path)
    assert "18 of the 18 val images are also in train" in caplog.text
    assert "test: it is not a split" in caplog.text


def test_the_cache_notices_a_changed_image(tmp_path, write_images):
    before = load(write_images(tmp_path, {"a": 9, "b": 9})).fingerprint
    Image.new("L", (16, 16)).save(tmp_path / "a" / "000.png")
    assert load(tmp_path).fingerprint != before


def test_faults_are_named(tmp_path, write_images):
    write_images(tmp_path, {"a": 9, "b": 9})
    Image.new("RGB", (20, 10), "red").save(tmp_path / "b" / "wide.PNG")
    assert load(tmp_path, size=(12, 14)).image_shape == (12, 14, 3)
    with pytest.raises(InputError, match="exceed the limit"):
        load(tmp_path, size=5000)
    (tmp_path / "a" / "cut.png").write_bytes((tmp_path / "a" / "000.png").read_bytes()[:100])
    with pytest.raises(InputError, match=r"cut.png cannot be read"):
        load(tmp_path)
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="empty holds no images"):
        load(tmp_path)


def test_a_picture_decodes_alike_however_it_was_saved(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (6, 9), dtype=np.uint8)
    picture = Image.fromarray(grey)
    picture.convert("RGB").save(tmp_path / "rgb.bmp")
    picture.convert("P").save(tmp_path / "palette.png")
    picture.convert("CMYK").save(tmp_path / "cmyk.tiff")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.pgm")
    Image.fromarray(np.dstack([0 * grey, 255 - grey])).save(tmp_path / "ink on nothing.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # To be shown a quarter turn clockwise.
    picture.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    images = decode_images(find_images([tmp_path]), (6, 9, 1))
    np.testing.assert_array_equal(images, [grey[..., None]] * 7)
