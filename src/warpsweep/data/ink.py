"""Find the ink on a page, and fit and centre it as MNIST does."""

import numpy as np
from PIL import Image

from warpsweep.data.pixels import Size

_BOX_SHARE = 20 / 28


def fit_ink(image: Image.Image, size: Size) -> Image.Image:
    """Light ink on black, with its centre of mass in the middle."""
    grey = np.asarray(image.convert("L"), np.float32)
    ink = np.abs(grey - np.median(grey))
    canvas = Image.new("L", size[::-1])
    if ink.max():
        page = Image.fromarray((255 * ink / ink.max()).astype(np.uint8))
        mark = page.crop(page.point(lambda level: 255 * (level > 64)).getbbox())
        scale = _BOX_SHARE * min(size[0] / mark.height, size[1] / mark.width)
        mark = mark.resize([max(1, round(side * scale)) for side in mark.size])
        mass = np.asarray(mark, np.float32) + 1e-6
        y, x = (np.average(axis, weights=mass) for axis in np.indices(mass.shape))
        canvas.paste(mark, (round(size[1] / 2 - x), round(size[0] / 2 - y)))
    return canvas
