import numpy as np
import pytest

from warpsweep.data import Preprocessor, Split
from warpsweep.training.evaluation import score_split
from warpsweep.training.step import Scores


class Echo:
    """An engine of one trial, whose scores are its inputs."""

    def score(self, images, labels):
        brightness = np.asarray(images).mean((0, 1, 2))
        return Scores(brightness[None], labels[None], brightness[None])


@pytest.mark.parametrize("count", [1, 8, 9, 80, 81, 170])
def test_every_example_is_scored_once_and_in_order(count):
    labels = np.arange(count, dtype=np.int32)
    images = np.broadcast_to(labels.astype(np.uint8)[:, None, None, None], (count, 128, 128, 1))
    (scores,) = score_split(Echo(), Split(images, labels), Preprocessor(np.zeros(1, np.float32)))
    np.testing.assert_array_equal(scores.prediction, labels)
    np.testing.assert_allclose(scores.loss, labels / 255, rtol=1e-3)
