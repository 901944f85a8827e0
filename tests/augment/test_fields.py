import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from warpsweep.augment import distort, elastic, elastic_field, warp
from warpsweep.augment.fields import affine_field, gaussian_blur_matrix

KEY = jax.random.key(0)
IMAGE = np.random.default_rng(0).integers(0, 256, (9, 14, 3), dtype=np.uint8)


def many(function, count=2000):
    return np.asarray(jax.jit(jax.vmap(function))(jax.random.split(KEY, count)))


def rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values), axis))


def test_the_papers_field_moves_pixels_by_1_28():
    fields = many(lambda key: elastic_field(key, (29, 29)))
    assert rms(fields, (0, 2, 3)) == pytest.approx([1.28, 1.28], abs=0.015)
    assert rms(fields[:, :, 14, 14]) == pytest.approx(1.38, abs=0.04)
    assert abs(fields.mean()) < 0.02


def test_axes_are_independent_and_equally_strong_on_a_wide_image():
    dy, dx = many(lambda key: elastic_field(key, (12, 60))).swapaxes(0, 1)
    assert rms(dy) == pytest.approx(rms(dx), rel=0.03)
    assert abs(np.corrcoef(dy.ravel(), dx.ravel())[0, 1]) < 0.03


@pytest.mark.parametrize("sigma", [0.1, 0.5, 0.99, 1.0, 4.0, 50.0])
def test_blur_matches_scipy_even_when_wider_than_the_image(sigma):
    expected = gaussian_filter1d(np.eye(11), sigma, mode="constant", truncate=12)
    np.testing.assert_allclose(gaussian_blur_matrix(11, sigma), expected, atol=1e-6)


def test_elastic_is_the_warp_of_its_field_traced_or_not():
    expected = warp(IMAGE, elastic_field(KEY, (9, 14), alpha=10, sigma=2))
    np.testing.assert_array_equal(elastic(KEY, IMAGE, alpha=10, sigma=2), expected)
    traced = jax.jit(jax.vmap(elastic, in_axes=(None, None, 0, 0)))
    still, moved = traced(KEY, IMAGE, jnp.array([0.0, 10.0]), jnp.array([4.0, 2.0]))
    np.testing.assert_array_equal(still, IMAGE)
    np.testing.assert_allclose(moved, expected, atol=1e-2)


def test_channels_move_together_and_do_not_mix():
    image = IMAGE[..., :1] * np.array([1, 0, 1], np.uint8)
    out = np.asarray(elastic(KEY, image))
    assert not out[..., 1].any()
    np.testing.assert_array_equal(out[..., 0], out[..., 2])


@pytest.mark.parametrize("sigma", [0, np.float32(0), np.array(-4.0)])
def test_sigma_must_be_positive(sigma):
    with pytest.raises(ValueError, match="sigma"):
        elastic_field(KEY, (5, 5), sigma=sigma)


def linear_parts(**ranges):
    """Each random map's matrix and shift, fitted to its field."""
    fields = many(lambda key: affine_field(key, jnp.zeros((2, 9, 21)), **ranges), 500)
    points = np.indices((9, 21)).reshape(2, -1).T - [4, 10]
    design = np.c_[points, np.ones(len(points))]
    fits = np.linalg.pinv(design) @ fields.reshape(500, 2, -1).swapaxes(1, 2)
    np.testing.assert_allclose(design @ fits, fields.reshape(500, 2, -1).swapaxes(1, 2), atol=1e-4)
    return fits[:, :2].swapaxes(1, 2) + np.eye(2), fits[:, 2]


def spans(values, limit):
    return (values.min(), values.max()) == pytest.approx((-limit, limit), rel=0.03)


def test_each_affine_part_covers_its_range_about_the_centre():
    matrices, shifts = linear_parts(rotate=30)
    assert spans(np.degrees(np.arctan2(matrices[:, 0, 1], matrices[:, 0, 0])), 30)
    np.testing.assert_allclose(matrices @ matrices.swapaxes(1, 2), [np.eye(2)] * 500, atol=1e-5)
    np.testing.assert_allclose(shifts, 0, atol=1e-5)
    _, shifts = linear_parts(translate=0.1)
    assert spans(shifts[:, 0], 0.9)
    assert spans(shifts[:, 1], 2.1)
    assert spans(linear_parts(skew=0.2)[0][:, 1, 0], 0.2)
    assert spans(linear_parts(scale=0.3)[0][:, 1, 1] - 1, 0.3)


def test_composed_fields_equal_two_warps_in_a_row():
    # Bilinear sampling is exact on a ramp, so sampling twice loses nothing here.
    ramp = np.moveaxis(np.indices((40, 40), np.float32), 0, -1)
    inner = elastic_field(KEY, (40, 40))
    outer = affine_field(KEY, jnp.zeros_like(inner), 0.03, 10, 0.1, 0.1)
    once = warp(ramp, affine_field(KEY, inner, 0.03, 10, 0.1, 0.1))
    twice = warp(warp(ramp, outer), inner)
    np.testing.assert_allclose(once[12:-12, 12:-12], twice[12:-12, 12:-12], atol=1e-3)


def test_crop_flip_gives_exactly_every_crop_and_its_mirror():
    seen = {
        out.tobytes()
        for out in np.asarray(distort(KEY, np.stack([IMAGE] * 400), crop_padding=1, flip=True))
    }
    padded = np.pad(IMAGE, [(1, 1), (1, 1), (0, 0)]).astype(np.float32)
    crops = [padded[y : y + 9, x : x + 14] for y in range(3) for x in range(3)]
    assert seen == {out.tobytes() for crop in crops for out in (crop, crop[:, ::-1])}


def test_white_paper_stays_white():
    ranges = {"alpha": 34, "sigma": 4, "rotate": 20, "translate": 0.2}
    paper = np.full((3, 12, 12, 1), 255, np.uint8)
    np.testing.assert_array_equal(distort(KEY, paper, **ranges, background=255), paper)


@pytest.mark.parametrize("planes", [(), (2,)])
def test_masks_follow_the_same_field_at_the_nearest_pixel(planes):
    rng = np.random.default_rng(0)
    masks = rng.choice(np.int16([-3, 5, 900]), (4, 20, 24, *planes))
    # An image of coordinates says where each pixel came from, and its last channel if from inside.
    ruler = np.dstack([*np.indices((20, 24)), np.ones((20, 24))])
    parts = {"alpha": 20.0, "sigma": 3.0, "rotate": 30.0, "scale": 0.2, "flip": True}
    moved, found = distort(KEY, np.stack([ruler] * 4), masks, **parts, mask_background=-1)
    np.testing.assert_array_equal(moved, distort(KEY, np.stack([ruler] * 4), **parts))
    assert found.dtype == masks.dtype
    for (y, x, inside), mask, own in zip(np.moveaxis(moved, -1, 1), masks, found, strict=True):
        clear = (inside > 0.9999) & (np.abs(y % 1 - 0.5) > 1e-3) & (np.abs(x % 1 - 0.5) > 1e-3)
        nearest = mask[np.rint(y[clear]).astype(int), np.rint(x[clear]).astype(int)]
        np.testing.assert_array_equal(own[clear], nearest)
        assert clear.mean() > 0.5
        assert set(np.unique(own[inside == 0])) <= {-1}
    assert (moved[..., 2] == 0).any()


def test_a_lone_image_or_a_mask_of_another_size_is_refused():
    with pytest.raises(ValueError, match="images must be"):
        distort(KEY, IMAGE, alpha=1.0)
    with pytest.raises(ValueError, match="masks must start"):
        distort(KEY, IMAGE[None], np.zeros((1, 3, 3)))
