import jax
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from warpsweep.augment import warp


@pytest.mark.parametrize("shape", [(29, 29, 1), (7, 20, 3), (1, 5, 2), (3, 1, 5)])
@pytest.mark.parametrize("background", [0.0, 255.0])
def test_warp_matches_scipy(shape, background):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, shape, dtype=np.uint8)
    field = rng.normal(0, 2, (2, *shape[:2])).astype(np.float32)
    source = np.indices(shape[:2]) + field
    expected = [
        map_coordinates(channel, source, float, order=1, mode="grid-constant", cval=background)
        for channel in np.moveaxis(image, -1, 0)
    ]
    warped = warp(image, field, background)
    assert warped.dtype == np.float32
    np.testing.assert_allclose(warped, np.stack(expected, -1), atol=2e-3)


def test_the_papers_worked_example():
    image = np.array([[3, 7], [5, 9]], np.uint8)[..., None]
    field = np.zeros((2, 2, 2), np.float32)
    field[:, 0, 0] = 0.5, 0.75
    assert warp(image, field)[0, 0, 0] == 7


def test_far_outside_is_background():
    image = np.full((4, 4, 1), 200, np.uint8)
    assert not jax.jit(warp)(image, np.full((2, 4, 4), -1e6, np.float32)).any()


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="height, width, channels"):
        warp(np.zeros((4, 4)), np.zeros((2, 4, 4)))
    with pytest.raises(ValueError, match=r"field must have shape \(2, 4, 4\)"):
        warp(np.zeros((4, 4, 1)), np.zeros((4, 4, 2)))
