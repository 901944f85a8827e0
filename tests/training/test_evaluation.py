import jax
import numpy as np
import pytest

from warpsweep.data import Preprocessor, Split
from warpsweep.models import CifarCNN, ModernCNN, SimardCNN
from warpsweep.training.evaluation import first_filters, score_split
from warpsweep.training.scorer import Scores


class Echo:
    """An engine of one trial, whose scores are its inputs."""

    def score(self, images, labels):
        brightness = np.asarray(images).mean((0, 1, 2))
        return Scores(
            labels[None],
            labels[None],
            {"mean": brightness[None], "counts": np.ones((1, len(labels), 2))},
        )


@pytest.mark.parametrize("count", [1, 8, 9, 80, 81, 170])
def test_every_example_is_scored_once_and_in_order(count):
    labels = np.arange(count, dtype=np.int32)
    images = np.broadcast_to(labels.astype(np.uint8)[:, None, None, None], (count, 256, 256, 1))
    unchanged = Preprocessor(np.zeros(1, np.float32))
    (scores,) = score_split(Echo(), Split(images, labels), unchanged, lambda: None)
    np.testing.assert_array_equal(scores.prediction, labels)
    np.testing.assert_allclose(scores.metrics["mean"], labels / 255, rtol=1e-3)
    assert scores.metrics["counts"].sum(axis=0).tolist() == [count, count]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("layer", "store"),
    [
        ("Conv_0", lambda filters: filters.transpose(1, 2, 3, 0)),
        ("Dense_0", lambda filters: filters.reshape(len(filters), -1).T),
    ],
)
def test_filters_are_found_in_convolutions_and_dense_layers(layer, store, channels):
    count = 3 if "onv" in layer else 25 * channels  # Either makes the kernel's shape ambiguous.
    filters = np.random.default_rng(0).random((count, 5, 5, channels), np.float32)
    params = {"Block_0": {"kernel": np.ones((3, 3, 8, 8))}, layer: {"kernel": store(filters)}}
    found = first_filters(params, (5, 5, channels))
    np.testing.assert_array_equal(found, filters[:64])


@pytest.mark.parametrize(
    ("net", "shape"),
    [(SimardCNN, (5, 5, 5, 3)), (CifarCNN, (32, 5, 5, 3)), (ModernCNN, (32, 4, 4, 3))],
)
def test_a_later_3x3_kernel_is_not_taken_for_one_on_three_colours(net, shape):
    images = np.zeros((1, 16, 16, 3), np.float32)
    shapes = jax.eval_shape(lambda: net(10).init(jax.random.key(0), images, train=False))
    variables = jax.tree.map(lambda leaf: np.zeros(leaf.shape), shapes)
    assert first_filters(variables, (16, 16, 3)).shape == shape
