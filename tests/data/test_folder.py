import os
import unicodedata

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
    with pytest.raises(InputError, match="class 'c' is in the test split"):
        load(tmp_path)


def test_other_files_are_skipped_with_a_notice(tmp_path, write_images, caplog):
    clean = load(write_images(tmp_path, {"a": 9, "b": 9})).fingerprint
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / "a" / "._000.png").write_text("macOS")
    (tmp_path / "a" / "notes.txt").write_text("notes")
    assert load(tmp_path).fingerprint == clean
    assert "skipped 1 item" in caplog.text
    assert "notes.txt" in caplog.text


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("Train_png/a Train_png/b Test_png/a Test_png/b", (16, 4, 20)),
        ("training_set/a training_set/b test_set/a test_set/b single_prediction", (16, 4, 20)),
        ("TrainingData/a TrainingData/b TestData/a TestData/b", (16, 4, 20)),
        ("trainset/a trainset/b devset/a holdout/a holdout/b", (20, 10, 20)),
        ("train/a train/b seg_test/a train_masks/a", (16, 4, 10)),
        ("train/a train/b eval/a", (16, 10, 4)),
        ("train/a train/b val/a eval/a eval/b", (20, 10, 20)),
        ("train_images/a train_images/b test_images", (12, 4, 4)),
        ("a b test", (12, 4, 4)),
        ("a b test1", (12, 4, 4)),
        ("a b Test_png valid", (12, 4, 4)),
        ("a b test/unknown", (12, 4, 4)),
        ("mnisttrain/a mnisttrain/b mnisttest/a", (16, 4, 10)),
        ("MNISTTrainimgs/a MNISTTrainimgs/b MNISTValimgs/a", (16, 10, 4)),
        ("a b Validation test_images", (12, 4, 4)),
    ],
)
def test_splits_under_other_names_are_not_taken_for_classes(
    tmp_path, write_images, folders, expected
):
    for seed, folder in enumerate(folders.split()):
        write_images(tmp_path, {folder: 10}, seed=seed)
    data = load(tmp_path)
    assert (data.classes, sizes(data)) == (("a", "b"), expected)


@pytest.mark.parametrize(
    "folders",
    [
        "train_images test_images",
        "train_station/1 test_tube/1 car/1",
        "train/1 train/2 car/1 car/2",
        "train_a/1 train_b/1 test_a/1 test_b/1",
    ],
)
def test_what_could_be_splits_or_classes_is_refused(tmp_path, write_images, folders):
    for seed, folder in enumerate(folders.split()):
        write_images(tmp_path, {folder: 5}, seed=seed)
    with pytest.raises(InputError, match=r"look like splits|could be the training split"):
        load(tmp_path)


def test_a_flat_test_folder_is_left_out_with_a_notice(tmp_path, write_images, caplog):
    write_images(tmp_path, {"a": 5, "latest": 5, "test": 5})
    assert load(tmp_path).classes == ("a", "latest")
    assert f"skipped {tmp_path}/test: it is named like a split" in caplog.text
    assert load(tmp_path, split_version=1).classes == ("a", "latest", "test")


@pytest.mark.parametrize(
    "folders",
    [
        "strain_a/1 protest/1",
        "test_tube/1 test_strip/1",
        "train_station test_tube car",
        "control test",
        "valid expired fake",
        "test1 test2 a b",
    ],
)
def test_classes_may_resemble_splits(tmp_path, write_images, folders, caplog):
    data = load(write_images(tmp_path, dict.fromkeys(folders.split(), 5)))
    assert data.classes == tuple(sorted(name.split("/")[0] for name in folders.split()))
    assert not caplog.text


def test_splits_inside_classes_are_pooled_with_a_notice(tmp_path, write_images, caplog):
    for seed, split in enumerate(["train", "test"]):
        write_images(tmp_path, {f"cat/{split}": 5, f"dog/{split}": 5}, seed=seed)
    assert sizes(load(tmp_path)) == (12, 4, 4)
    assert "cat is taken for a class, so its test and train are pooled" in caplog.text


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


def test_a_cached_folder_is_not_decoded_again_and_repeats_its_notices(
    tmp_path, write_images, caplog
):
    root = write_images(tmp_path, {"a": 9, "b": 9})
    pages = [Image.new("L", (30, 20), shade) for shade in (50, 200)]
    pages[0].save(root / "a" / "pages.tif", save_all=True, append_images=pages[1:])
    caplog.set_level("INFO", "warpsweep")
    first = load(root)
    assert "Decoding 19 images" in caplog.text
    caplog.clear()
    assert load(root).fingerprint == first.fingerprint
    assert "Decoding" not in caplog.text
    assert "resized 1 of the 19 images to 16x16" in caplog.text
    assert f"first frame or page is used of {root}/a/pages.tif" in caplog.text


def test_the_cache_notices_a_move_a_restored_date_and_its_own_damage(
    tmp_path, write_images, monkeypatch
):
    monkeypatch.setenv("WARPSWEEP_CACHE", str(tmp_path / "cache"))
    root = write_images(tmp_path / "images", {"a": 9, "b": 9})
    file = root / "a" / "x.bmp"
    Image.new("L", (16, 16), 1).save(file)
    seen, stat = [load(root).fingerprint], file.stat()
    Image.new("L", (16, 16), 2).save(file)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    seen.append(load(root).fingerprint)
    file.rename(root / "b" / "x.bmp")
    seen.append(load(root).fingerprint)
    assert len(set(seen)) == 3
    (pixels,) = (tmp_path / "cache").rglob("pixels")
    pixels.write_bytes(b"cut short")
    assert load(root).fingerprint == seen[-1]


@pytest.mark.parametrize(
    ("shapes", "chosen"),
    [
        ([(48, 80)] * 6, (48, 80)),
        ([(28, 28)] * 5 + [(900, 700)], (28, 28)),
        ([(20 + step, 40 + step) for step in range(6)], (23, 43)),
        ([(300, 400)] * 6, (28, 37)),
        ([(224, 224)] * 6, (32, 32)),
        ([(60, 600)] * 6, (28, 280)),
    ],
)
def test_a_size_is_chosen_and_prediction_gets_the_same_pixels(tmp_path, shapes, chosen, caplog):
    rng = np.random.default_rng(0)
    for number, shape in enumerate(shapes):
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        noise = rng.integers(0, 256, (*shape, 3) if number == 3 else shape, np.uint8)
        Image.fromarray(noise).save(tmp_path / "ab"[number % 2] / f"{number}.jpg")
    data = load(tmp_path)
    assert data.image_shape == (*chosen, 3)
    assert (f"to {chosen[0]}x{chosen[1]}" in caplog.text) == (set(shapes) != {chosen})
    loaded = np.concatenate([data.train.images, data.val.images, data.test.images])
    decoded = decode_images(find_images([tmp_path]), data.image_shape, "pad", data.ground)
    assert sorted(map(bytes, decoded)) == sorted(map(bytes, loaded))


def test_names_from_macos_are_the_same_classes(tmp_path, write_images):
    names = ["école", "f", "猫 1"]
    for form, root in [("NFC", tmp_path / "here"), ("NFD", tmp_path / "mac")]:
        write_images(root / "train", {unicodedata.normalize(form, name): 5 for name in names})
        write_images(root / "test", dict.fromkeys(names, 2), seed=1)
    assert load(tmp_path / "mac").classes == ("f", "école", "猫 1")
    assert load(tmp_path / "mac").fingerprint == load(tmp_path / "here").fingerprint


def test_links_are_followed_but_not_in_circles(tmp_path, write_images, caplog):
    root = write_images(tmp_path / "images", {"a": 9, "b": 9})
    clean = load(root).fingerprint
    (root / "b").rename(tmp_path / "elsewhere")
    (root / "b").symlink_to(tmp_path / "elsewhere")
    (root / "a" / "up").symlink_to(root)
    (root / "b" / "round").symlink_to(root / "b")
    assert load(root).fingerprint == clean
    assert "skipped 2 item(s) that link back" in caplog.text
    (root / "a" / "gone.png").symlink_to("nowhere")
    with pytest.raises(InputError, match=r"gone\.png is a link"):
        load(root)


def test_a_hidden_class_and_a_copy_under_two_labels_are_noticed(tmp_path, write_images, caplog):
    write_images(tmp_path, {"a": 9, "b": 9, ".22 calibre": 3})
    (tmp_path / "b" / "copy.png").write_bytes((tmp_path / "a" / "004.png").read_bytes())
    data = load(tmp_path)
    assert f"hidden: {tmp_path}/.22 calibre" in caplog.text
    assert f"{tmp_path}/a/004.png ('a') and {tmp_path}/b/copy.png ('b')" in caplog.text
    distinct = [set(map(bytes, split.images)) for split in (data.train, data.val, data.test)]
    assert sum(map(len, distinct)) == 18


def test_our_own_output_is_not_a_class_but_a_class_may_share_its_name(tmp_path, write_images):
    write_images(tmp_path, {"inputs": 5, "outputs": 5, "multirun/2025-01-31/12-00-00": 5})
    assert load(tmp_path).classes == ("inputs", "outputs")


def test_layouts_without_classes_are_explained(tmp_path, write_images):
    write_images(tmp_path / "zip" / "inner", {"a": 3, "b": 3})
    with pytest.raises(InputError, match=r"Did you mean .*zip/inner\?"):
        load(tmp_path / "zip")
    write_images(tmp_path / "twice/train/train", {"a": 3, "b": 3})
    with pytest.raises(InputError, match=r"twice/train needs .* mean .*twice/train/train\?"):
        load(tmp_path / "twice")
    with pytest.raises(InputError, match="hold no class folders"):
        load(write_images(tmp_path / "flat", {"train": 5, "test": 5}))


def test_find_images_takes_files_and_folders(tmp_path, write_images, caplog):
    write_images(tmp_path, {"a": 1, "b/deeper": 1, "__MACOSX": 1})
    (tmp_path / "notes.txt").touch()
    found = find_images([tmp_path / "b", tmp_path / "notes.txt", tmp_path / "a" / "000.png"])
    assert found == [f"{tmp_path}/b/deeper/000.png", f"{tmp_path}/a/000.png"]
    assert "notes.txt" in caplog.text
    assert find_images([tmp_path]) == found[::-1]
    with pytest.raises(InputError, match="absent does not exist"):
        find_images([tmp_path / "absent"])
    with pytest.raises(InputError, match="no images in"):
        find_images([tmp_path / "notes.txt"])


def test_faults_of_one_kind_are_named_together(tmp_path, write_images):
    write_images(tmp_path, {"a": 9, "b": 9, "c": 1, "d": 2})
    with pytest.raises(InputError, match=r"2 classes .*\n  class 'c' has 1 .*\n  class 'd' has 2"):
        load(tmp_path)
    for name in ("a/000.png", "b/003.png", "d/001.png"):
        (tmp_path / name).write_text("damaged")
    with pytest.raises(InputError, match=r"3 files .*\n.*a/000.*\n.*b/003.*\n.*d/001"):
        load(tmp_path)
    for name in "ef":
        (tmp_path / name).mkdir()
    with pytest.raises(InputError, match=r"e holds no images\n.*f holds no images"):
        load(tmp_path)


@pytest.mark.parametrize("name", ["pixels", "labels", "digests", "record.json", "seal"])
def test_a_cache_with_any_changed_byte_is_decoded_again(tmp_path, write_images, monkeypatch, name):
    monkeypatch.setenv("WARPSWEEP_CACHE", str(tmp_path / "cache"))
    clean = load(write_images(tmp_path / "images", {"a": 9, "b": 9}))
    expected = clean.fingerprint, clean.split_fingerprint
    (path,) = (tmp_path / "cache").rglob(name)
    whole = path.read_bytes()
    # In the record, byte 14 is the first class's name.
    for damaged in (whole[:14] + bytes([whole[14] ^ 2]) + whole[15:], b"[]", b"\xff"):
        path.unlink()
        path.write_bytes(damaged)
        data = load(tmp_path / "images")
        assert (data.fingerprint, data.split_fingerprint) == expected
        assert path.read_bytes() == whole
