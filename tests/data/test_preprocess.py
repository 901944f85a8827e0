import jax
import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power

from warpsweep.data import Preprocessor, check_preprocess, fit_preprocessor, preprocess
from warpsweep.errors import InputError

RNG = np.random.default_rng(0)
IMAGES = (RNG.integers(0, 25, (300, 4, 5, 3)).cumsum(2) * [1, 2, 0]).astype(np.uint8)


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(preprocess, "_VALUES_A_CHUNK", 4000)


def test_scale(configure):
    fitted = fit_preprocessor(configure("preprocess=scale").preprocess, IMAGES)
    np.testing.assert_allclose(fitted.apply(IMAGES), IMAGES / 255, rtol=1e-6)


def test_standardize_survives_a_constant_channel(configure):
    out = fit_preprocessor(configure("preprocess=standardize").preprocess, IMAGES).apply(IMAGES)
    np.testing.assert_allclose(out.mean((0, 1, 2)), 0, atol=1e-5)
    np.testing.assert_allclose(out.std((0, 1, 2)), [1, 1, 0], atol=1e-4)


def test_zca_follows_its_definition_and_treats_new_images_as_the_training_ones(configure):
    fitted = fit_preprocessor(configure("preprocess=zca").preprocess, IMAGES[:200])
    flat = IMAGES.reshape(300, -1).astype(float)
    flat = (flat - flat.mean(1, keepdims=True)) / np.sqrt(flat.var(1, keepdims=True) + 10)
    covariance = np.cov(flat[:200].T, bias=True) + 0.1 * np.eye(60)
    expected = (flat[200:] - flat[:200].mean(0)) @ fractional_matrix_power(covariance, -0.5)
    out = jax.jit(Preprocessor.apply)(fitted, IMAGES[200:])
    np.testing.assert_allclose(out.reshape(100, -1), expected, atol=1e-4)


def test_zca_of_large_images_is_refused(configure):
    with pytest.raises(InputError, match="preprocess=zca whitens at most"):
        check_preprocess(configure("preprocess=zca").preprocess, (128, 128, 3))


def test_the_background_is_the_colour_of_the_border(configure):
    paper = np.full((5, 8, 8, 1), 250, np.uint8)
    paper[:, 1:-1, 1:-1] = paper[:, 0, 0] = 0
    assert fit_preprocessor(configure().preprocess, paper).background.tolist() == [250]
