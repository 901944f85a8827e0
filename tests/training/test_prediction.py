import jax
import numpy as np
import pytest
from scipy.special import softmax

from warpsweep.data import fit_preprocessor
from warpsweep.models import SimardMLP
from warpsweep.training import prediction


@pytest.mark.parametrize("cores", [1, 3])
def test_each_image_gets_its_own_probabilities_on_any_number_of_cores(
    configure, monkeypatch, cores
):
    monkeypatch.setattr(prediction, "cpu_count", lambda: cores)
    config = configure("model=simard_mlp", "preprocess=standardize")
    # More than one block of batches, with a short last batch.
    images = np.random.default_rng(0).integers(0, 256, (1500, 4, 4, 1), np.uint8)
    preprocessor = fit_preprocessor(config.preprocess, images)
    inputs, net = preprocessor.apply(images), SimardMLP(3)
    variables = net.init(jax.random.key(0), inputs, train=False)

    found = prediction.class_probabilities(config, 3, variables, preprocessor, images)
    expected = softmax(np.asarray(net.apply(variables, inputs, train=False)), axis=1)
    np.testing.assert_allclose(found, expected, atol=1e-6)
