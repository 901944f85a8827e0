"""No score may count an image that trained the net or chose it, or another of the same source."""

import shutil

import numpy as np
import pytest
from PIL import Image

from warpsweep.config import DataConfig
from warpsweep.data import load_dataset
from warpsweep.errors import InputError


def load(root, source="folder", **settings):
    return load_dataset(DataConfig(source=source, path=root, **settings))


def splits(data):
    return data.train, data.val, data.test


def write_marked(root, paths):
    """Each image is one shade in its top half, its source's, and another below, its own."""
    for number, (path, source) in enumerate(paths):
        image = np.repeat(np.uint8([source, number % 256, number // 256]), [8, 4, 4])
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.tile(image[:, None], 16)).save(root / path)
    return root


def sources_by_split(data):
    return [set(split.images[:, 0, 0, 0].tolist()) for split in splits(data)]


def assert_kept_apart(data):
    found = sources_by_split(data)
    assert sum(map(len, found)) == len(set().union(*found))
    for split in splits(data):
        assert set(split.labels) == set(range(len(data.classes)))


@pytest.mark.parametrize("seed", range(6))
def test_a_subfolder_stays_in_one_split_also_across_classes(tmp_path, seed):
    rng, paths = np.random.default_rng(seed), []
    for name in "abc":
        # The classes share all, some or none of their writers.
        pool = np.arange(8) + [0, 4, 20][seed % 3] * "abc".index(name)
        for writer in rng.choice(pool, rng.integers(5, 9), replace=False):
            paths += [(f"{name}/w{writer}/{n}.png", writer) for n in range(rng.integers(2, 7))]
    data = load(write_marked(tmp_path, paths), split_seed=seed)
    assert_kept_apart(data)
    assert sum(split.size for split in splits(data)) == len(paths)
    assert data.train.size > max(data.val.size, data.test.size)
    assert "kept in one split" in data.notes[0]
    mixed = sources_by_split(load(tmp_path, group="none"))
    assert mixed[0] & mixed[1]


def test_many_groups_meet_the_fractions_and_follow_the_seed(tmp_path):
    paths = [(f"{'ab'[s % 2]}/s{s}/{n}.png", s) for s in range(100) for n in range(1 + s % 3)]
    data = load(write_marked(tmp_path, paths), val_fraction=0.3, test_fraction=0.1)
    for split, share in zip(splits(data), (0.6, 0.3, 0.1), strict=True):
        assert np.bincount(split.labels) == pytest.approx(share * len(paths) / 2, abs=2)
    assert sources_by_split(load(tmp_path, split_seed=1))[1] != sources_by_split(load(tmp_path))[1]


def test_subfolders_named_like_splits_are_never_groups(tmp_path):
    names = "train", "val", "test", "dev", "holdout"
    paths = [(f"{c}/{name}/{n}.png", 0) for c in "ab" for name in names for n in range(3)]
    assert not load(write_marked(tmp_path / "flat", paths)).notes
    paths = [(f"{c}/{name}/w{w}/0.png", w) for c in "ab" for name in names[:2] for w in range(5)]
    assert_kept_apart(load(write_marked(tmp_path / "nested", paths)))


def test_too_few_subfolders_are_pointed_out_with_a_pattern_that_works(tmp_path, caplog):
    paths = [(f"{c}/w{w}/{n}.png", w) for c in "ab" for w in range(4) for n in range(5)]
    assert "in several splits" in load(write_marked(tmp_path, paths)).notes[0]
    assert_kept_apart(load(tmp_path, group=caplog.text.partition("data.group=")[2].split("'")[0]))


@pytest.mark.parametrize("pattern", [r"^([^_]+)_", r"p\d+", r"/(\w+)_\d+\.png"])
def test_a_pattern_names_sources_in_file_names(tmp_path, pattern):
    paths = [(f"{c}/p{p}_{n}.png", p) for c in "ab" for p in range(6) for n in range(4)]
    assert_kept_apart(load(write_marked(tmp_path, paths), group=pattern))
    write_marked(tmp_path, [("a/odd.png", 9), ("b/other.png", 9)])
    with pytest.raises(InputError, match=r"does not match 2 file\(s\): a/odd.png, b/other.png"):
        load(tmp_path, group=pattern)


def test_groups_that_cannot_be_divided_or_that_span_your_own_splits_are_named(tmp_path):
    paths = [(f"{s}/{c}/p{p}_0.png", p) for s in ("train", "test") for c in "ab" for p in range(3)]
    write_marked(tmp_path, paths)
    assert "Your own splits share 3 of the 3 groups" in load(tmp_path, group=r"p\d").notes[0]
    with pytest.raises(InputError, match=r"'a' has 1 group.*\n.*'b' has 1 group"):
        load(tmp_path, group="p")


def test_a_copy_in_another_group_is_not_scored(tmp_path):
    paths = [(f"{c}/w{w}/{n}.png", w) for c in "ab" for w in range(5) for n in range(3)]
    for folder in write_marked(tmp_path, paths).glob("a/*"):
        Image.new("L", (16, 16), 255).save(folder / "blank.png")
    data = load(tmp_path)
    assert data.copies_left_out == {"val": 1, "test": 1}
    assert [255 in found for found in sources_by_split(data)] == [True, False, False]


@pytest.mark.parametrize("size", [None, 9])
def test_copies_in_your_own_splits_are_left_out(tmp_path, write_images, size):
    for seed, split in enumerate(["train", "val", "test"]):
        write_images(tmp_path / split, {"a": 6, "b": 6}, seed=seed)
    clean = load(tmp_path, size=size)
    # Under another label, in another format, and stored in colour.
    Image.open(tmp_path / "train/a/000.png").convert("RGB").save(tmp_path / "val/b/copy.bmp")
    shutil.copy(tmp_path / "train/b/001.png", tmp_path / "test/b/copy.png")
    shutil.copy(tmp_path / "val/a/002.png", tmp_path / "test/a/copy.png")
    data = load(tmp_path, size=size)
    assert data.copies_left_out == {"val": 1, "test": 2}
    assert (data.fingerprint, data.split_fingerprint) == (
        clean.fingerprint,
        clean.split_fingerprint,
    )
    assert load(tmp_path, size=size, split_version=1).test.size == 14


def test_a_split_of_nothing_but_copies(tmp_path):
    images, labels = np.random.default_rng(0).integers(0, 256, (30, 4, 4), np.uint8), [0, 1] * 15
    arrays = {"x_train": images[:20], "y_train": labels[:20]}
    held_out = {"x_test": images[20:], "y_test": labels[20:]}
    np.savez(tmp_path / "a.npz", **arrays, **held_out, x_val=images[20:], y_val=labels[20:])
    data = load(tmp_path / "a.npz", "npz")
    assert [split.size for split in splits(data)] == [20, 10, 0]
    assert "no test score" in data.notes[0]
    np.savez(tmp_path / "b.npz", **arrays, **held_out, x_val=images[:8], y_val=labels[:8])
    data = load(tmp_path / "b.npz", "npz")
    assert [split.size for split in splits(data)] == [16, 4, 10]
    assert not set(map(bytes, data.val.images)) & set(map(bytes, data.train.images))
    assert "cut from the training split in their place" in data.notes[1]


@pytest.mark.parametrize(("suffix", "side"), [("png", 20), ("jpg", 300), ("jpg", 1100)])
def test_a_split_is_the_same_at_every_size_and_fit(tmp_path, suffix, side):
    rng = np.random.default_rng(0)
    for number in range(20):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        image = Image.fromarray(np.uint8(12 * number + 4 + rng.integers(0, 4, (8, 8))))
        image.resize((side + number, side)).save(folder / f"{number}.{suffix}")
    loaded = [
        load(tmp_path, size=size, fit=fit, split_seed=seed)
        for size, fit, seed in [(8, "pad", 3), (40, "crop", 3), (70, "stretch", 3), (8, "pad", 4)]
    ]
    middles = [data.image_shape[0] // 2 for data in loaded]
    chosen = [
        (d.val.images[:, m, m, 0] // 12).tolist() for d, m in zip(loaded, middles, strict=True)
    ]
    assert chosen[0] == chosen[1] == chosen[2] != chosen[3]
    assert len({data.split_fingerprint for data in loaded}) == 2
    assert len({data.fingerprint for data in loaded}) == 4


def test_images_that_need_no_resizing_keep_the_first_versions_split(tmp_path, write_images):
    write_images(tmp_path, {"a": 20, "b": 20})
    assert load(tmp_path).fingerprint == load(tmp_path, split_version=1, fit="stretch").fingerprint


def test_writers_are_found_inside_a_wrapper_and_however_they_are_named(tmp_path):
    writers = "Dev_Patel", "Val_Kilmer", "anna", "bo", "cy"
    paths = [
        (f"{name}/images/{spell(writer)}/{n}.png", number)
        for name, spell in {"a": str, "b": str.upper}.items()
        for number, writer in enumerate(writers)
        for n in range(4)
    ]
    assert_kept_apart(load(write_marked(tmp_path / "wrapped", paths)))
    bare = [(path.replace("/images", ""), writer) for path, writer in paths]
    assert_kept_apart(load(write_marked(tmp_path / "bare", bare)))


def test_a_large_jpeg_as_a_png_and_an_image_at_the_nets_size_are_copies(tmp_path, write_images):
    write_images(tmp_path / "train", {"a": 6, "b": 6}, shape=(32, 32))
    write_images(tmp_path / "test", {"a": 2, "b": 2}, seed=1)
    Image.effect_noise((600, 600), 50).save(tmp_path / "train/a/photo.jpg")
    Image.open(tmp_path / "train/a/photo.jpg").save(tmp_path / "test/a/photo.png")
    small = Image.open(tmp_path / "train/b/000.png").resize((16, 16), Image.Resampling.BILINEAR)
    small.save(tmp_path / "test/b/small.png")
    assert load(tmp_path, size=16).copies_left_out == {"test": 2}


def test_a_class_whose_validation_images_were_copies_gets_others(tmp_path, write_images):
    write_images(tmp_path / "train", {"a": 10, "b": 10})
    write_images(tmp_path / "val", {"a": 4}, seed=1)
    shutil.copytree(tmp_path / "train/b", tmp_path / "val/b")
    assert np.bincount(load(tmp_path).val.labels).tolist() == [6, 2]
