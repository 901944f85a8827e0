import numpy as np
import pytest

from warpsweep.config import DataConfig
from warpsweep.data import Split, load_dataset, subset
from warpsweep.data.dataset import Source
from warpsweep.data.pixels import digest_of
from warpsweep.data.splits import complete_splits
from warpsweep.errors import InputError


def contents(split):
    return {image.tobytes() for image in split.images}


def divide(images, labels, **settings):
    source = Source(("a", "b"), Split(images, np.array(labels, np.int32)), {"train": len(labels)})
    digests = np.array([digest_of(image.tobytes(), 3, 1) for image in images], np.uint64)
    config = DataConfig(source="folder", **settings)
    return complete_splits(source._replace(digests=digests), config)


def noise(count):
    return np.random.default_rng(0).integers(0, 256, (count, 3, 3, 1), dtype=np.uint8)


def test_mnist5k_is_stratified_although_it_comes_sorted():
    data = load_dataset(DataConfig(source="mnist5k"))
    counts = [np.bincount(split.labels).tolist() for split in (data.train, data.val, data.test)]
    assert counts == [[300] * 10, [100] * 10, [100] * 10]
    assert len(contents(data.train) | contents(data.val) | contents(data.test)) == 5000
    # Reruns of stored trials are refused if this changes.
    assert data.fingerprint.startswith("4a4e888b7271639d")


def test_the_split_depends_on_its_seed_and_not_on_the_order():
    images, labels = noise(100), np.arange(100) // 80
    data = divide(images, labels)
    assert np.bincount(data.val.labels).tolist() == [16, 4]
    assert contents(divide(images[::-1], labels[::-1]).val) == contents(data.val)
    other = divide(images, labels, split_seed=1)
    assert contents(other.val) != contents(data.val)
    assert other.fingerprint != data.fingerprint


def test_copies_of_an_image_stay_in_one_split():
    data = divide(np.tile(noise(40), (3, 1, 1, 1)), np.arange(120) % 2)
    assert sum(len(contents(split)) for split in (data.train, data.val, data.test)) == 40
    assert data.train.size + data.val.size + data.test.size == 120


def test_what_cannot_be_divided_is_refused():
    with pytest.raises(InputError, match="class 'b' has 2"):
        divide(noise(12), [0] * 10 + [1] * 2)
    with pytest.raises(InputError, match=r"data\.val_fraction"):
        divide(noise(12), [0, 1] * 6, val_fraction=0.8)


def test_subsets_keep_the_classes_in_proportion_and_nest():
    labels = np.repeat([0, 1, 2], [600, 300, 100])  # Sorted by class, as a folder is.
    whole = Split(np.arange(1000), labels)
    tiny, small, large = (subset(whole, count, seed=0) for count in (3, 50, 400))
    assert [np.bincount(part.labels).tolist() for part in (tiny, small, large)] == [
        [1, 1, 1],
        [30, 15, 5],
        [240, 120, 40],
    ]
    assert set(tiny.images) < set(small.images) < set(large.images)
    np.testing.assert_array_equal(large.labels, labels[large.images])
    assert set(subset(whole, 50, seed=1).images) != set(small.images)
