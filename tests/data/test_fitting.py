import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from warpsweep.config import DataConfig
from warpsweep.data import load_dataset
from warpsweep.data.fitting import Fit


@pytest.mark.parametrize("shape", [(40, 10), (12, 36), (20, 20)])
def test_padding_and_cropping_match_pillows(shape):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    method, ground = Image.Resampling.BILINEAR, (250, 240, 200)
    assert Fit((24, 24), "pad", ground).apply(image) == ImageOps.pad(
        image, (24, 24), method, ground
    )
    assert Fit((24, 24), "crop").apply(image) == ImageOps.fit(image, (24, 24), method)


def test_a_hairline_is_padded_too():
    fitted = np.asarray(Fit((9, 9), "pad", (255, 255, 255)).apply(Image.new("L", (500, 1))))
    assert (fitted == 0).all(axis=1).tolist() == [False] * 4 + [True] + [False] * 4


def test_tight_crops_keep_their_shape_by_default_on_the_sets_own_paper(tmp_path):
    for number in range(20):
        name, width = ("circle", 30 + number) if number % 2 else ("oval", (30 + number) // 2)
        image = Image.new("L", (width, 30 + number), 230)
        ImageDraw.Draw(image).ellipse((0, 0, width - 1, 29 + number), 0)
        (tmp_path / name).mkdir(exist_ok=True)
        image.save(tmp_path / name / f"{number}.png")
    Image.new("L", (4, 40)).save(tmp_path / "oval" / "all ink.png")

    def ink_widths(**settings):
        data = load_dataset(DataConfig(source="folder", path=tmp_path, size=32, **settings))
        assert (data.train.images[:, 0, 0] == 230).mean() > 0.9
        widths = (data.train.images[:, 16] < 115).sum((1, 2))
        return [widths[data.train.labels == label] for label in (0, 1)]

    circles, ovals = ink_widths()
    assert circles.min() >= 31
    assert ovals.max() <= 17
    assert ink_widths(fit="stretch")[1].min() >= 30
