import jax
import numpy as np

from warpsweep.data import Preprocessor, Split
from warpsweep.training.batches import DataLoader, as_nhwc, settings_of

PLAIN = Preprocessor(background=np.zeros(1, np.float32))


def epoch_of(config, split, epoch):
    loader = DataLoader.of(config, config.traced_keys(), split.images.shape, split.size)
    stream = settings_of(config, loader.traced)
    assert loader.steps_per_chunk == loader.steps_per_epoch
    first_step = (epoch - 1) * loader.steps_per_epoch
    make_batches = jax.jit(DataLoader.make_batches, static_argnums=0)
    batches = make_batches(loader, stream, loader.shuffle(stream, epoch), split, PLAIN, first_step)
    real = np.asarray(batches.is_real)
    return np.asarray(as_nhwc(batches.images))[real], np.asarray(batches.targets.argmax(1))[real]


def test_an_epoch_has_every_example_once_in_a_new_order(configure):
    images = np.random.default_rng(0).integers(0, 256, (23, 6, 7, 1), dtype=np.uint8)
    split = Split(images, np.arange(23, dtype=np.int32))
    orders = set()
    for seed, epoch in [(0, 1), (0, 2), (1, 1)]:
        config = configure("augment=none", "train.batch_size=5", f"seed={seed}")
        seen, labels = epoch_of(config, split, epoch)
        assert sorted(labels) == list(range(23))
        np.testing.assert_allclose(seen, images[labels] / 255, rtol=1e-6)
        orders.add(tuple(labels))
    assert len(orders) == 3


def test_an_epoch_of_a_small_split_repeats_every_example_equally(configure):
    split = Split(np.zeros((7, 6, 7, 1), np.uint8), np.arange(7, dtype=np.int32))
    config = configure("augment=none", "train.batch_size=10", "train.min_epoch_images=20")
    assert np.bincount(epoch_of(config, split, 1)[1]).tolist() == [3] * 7


def test_every_image_of_every_epoch_gets_a_fresh_distortion(configure):
    image = np.random.default_rng(0).integers(0, 256, (12, 12, 1), dtype=np.uint8)
    split = Split(np.stack([image] * 10), np.zeros(10, np.int32))
    config = configure("augment=affine_elastic", "train.batch_size=4")
    first, second, again = (epoch_of(config, split, epoch)[0] for epoch in (1, 2, 1))
    assert len({out.tobytes() for out in [*first, *second]}) == 20
    np.testing.assert_array_equal(first, again)
