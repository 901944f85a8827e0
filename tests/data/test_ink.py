"""Ink is found on any paper: the result is compared with the strokes that were drawn."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from warpsweep.data.ink import find_ink, fit_ink
from warpsweep.data.pixels import flatten
from warpsweep.store.form import _MNIST

DRAWINGS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/drawings.py"))


@pytest.mark.parametrize("style", DRAWINGS["STYLES"])
def test_the_box_found_is_that_of_the_strokes(style, monkeypatch):
    names, covers = DRAWINGS["drawing"].__globals__, []
    for name in ("pen", "typeset"):
        monkeypatch.setitem(
            names, name, lambda *a, f=names[name]: covers.append(f(*a)) or covers[-1]
        )
    rng = np.random.default_rng(0)
    for digit in "03578":
        ink = find_ink(flatten(DRAWINGS["drawing"](digit, style, rng)))
        cover = covers[-1].crop(covers[-1].getbbox()) if style == "tight crop" else covers[-1]
        left, top, right, bottom = cover.getbbox()
        assert ink.box == pytest.approx([top, left, bottom, right], abs=0.2 * (bottom - top))
        assert ink.characters == 1


@pytest.mark.parametrize("invert", [False, True])
def test_a_hairline_in_a_corner_is_fitted_as_mnist_is(invert):
    page = Image.new("L", (2000, 1500), 255)
    ImageDraw.Draw(page).ellipse((100, 200, 300, 600), outline=0, width=2)
    fitted = np.asarray(fit_ink(ImageOps.invert(page) if invert else page, (28, 28)))
    ((rows, columns),) = ndimage.find_objects(ndimage.label(fitted > 100, np.ones((3, 3)))[0])
    assert rows.stop - rows.start == 20
    assert columns.stop - columns.start == pytest.approx(10, abs=1)
    assert ndimage.center_of_mass(fitted) == pytest.approx((14, 14), abs=0.51)
    assert (fitted.max(), fitted[14, 14], fitted[0, 0]) == (255, 0, 0)


def test_a_broad_pen_under_a_shadow_is_dark_ink_on_a_plain_ground():
    rng = np.random.default_rng(0)
    inks = [find_ink(DRAWINGS["drawing"](d, "close-up", rng)) for d in "0123456789" * 4]
    assert [(k.is_dark, _MNIST.objection(k, (28, 28, 1))) for k in inks] == [(True, None)] * 40


def test_the_dot_of_an_i_is_kept_and_a_far_speck_is_not():
    page = Image.new("L", (200, 200), 255)
    for box in [(95, 80, 102, 150), (95, 58, 102, 66), (20, 20, 22, 22)]:
        ImageDraw.Draw(page).rectangle(box, 0)
    assert find_ink(page).box.tolist() == [58, 95, 151, 103]


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (3000, 2), (5, 7), (64, 64), (300, 70)])
def test_any_picture_can_be_fitted(size):
    rng = np.random.default_rng(0)
    for level in (0, 128, 255):
        assert not fit_ink(Image.new("L", size, level), (12, 16)).getbbox()
    for share in (0.001, 0.1, 0.5, 0.99):
        noise = (rng.random(size[::-1]) < share) * rng.integers(100, 256, size[::-1])
        fitted = fit_ink(Image.fromarray(noise.astype(np.uint8)), (12, 16))
        assert (fitted.mode, fitted.size) == ("L", (16, 12))
