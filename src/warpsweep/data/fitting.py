"""Bring an image of any size and shape to a data set's size."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from warpsweep.config.data import FitName
from warpsweep.data.ink import fit_ink
from warpsweep.data.pixels import Size

Colour = tuple[int, int, int]

# libjpeg can shrink as it decodes, several times faster. This much is left for the proper filter.
_JPEG_MARGIN = 4
_FILTER = Image.Resampling.BILINEAR


class Fit(NamedTuple):
    size: Size
    how: FitName = "stretch"
    ground: Colour | None = None  # What `pad` pads with.

    @property
    def side_read(self) -> int:
        """How far a JPEG may be shrunk as it is decoded. Ink may fill only a part of its page."""
        return _JPEG_MARGIN * max(self.size) * (4 if self.how == "ink" else 1)

    def apply(self, image: Image.Image) -> Image.Image:
        height, width = self.size
        if self.how == "ink":
            return fit_ink(image, self.size)
        if self.how == "stretch" or image.width * height == image.height * width:
            return image.resize((width, height), _FILTER)
        if self.how == "crop":
            return ImageOps.fit(image, (width, height), _FILTER)
        # ImageOps.pad fails on an image so thin that a side rounds to nothing.
        scale = min(width / image.width, height / image.height)
        across, down = (max(1, round(side * scale)) for side in image.size)
        canvas = Image.new("RGB", (width, height), self.ground or 0)
        canvas.paste(
            image.resize((across, down), _FILTER), ((width - across) // 2, (height - down) // 2)
        )
        is_grey = image.mode == "L" and len(set(self.ground or ())) < 2
        return canvas.convert("L") if is_grey else canvas


def common_ground(images: Iterable[Image.Image]) -> Colour:
    """The usual colour at the images' edges.

    An image's own edge will not do for its padding: in a tight crop of an H, that is mostly ink.
    """
    edges = []
    for image in images:
        pixels = np.asarray(image.convert("RGB"))
        edges.append(np.median(np.vstack([*pixels[[0, -1]], pixels[:, 0], pixels[:, -1]]), axis=0))
    red, green, blue = np.median(edges or [np.zeros(3)], axis=0).round().astype(int).tolist()
    return red, green, blue
