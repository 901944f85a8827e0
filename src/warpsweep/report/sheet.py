"""A sheet on which to place images, arrows and plain text, measured in inches from the top left."""

import io
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

ACCENT = "#d1410c"
_FONT = "DejaVu Sans"
_DOTS_AN_INCH = 140
_ARROWS_A_SIDE = 9
_TRUE_TO_SCALE: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy"}


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Sheet:
    def __init__(self) -> None:
        self._figure = Figure(figsize=(1, 1))
        self._axes = self._figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()

    def image(self, box: Box, image: NDArray[np.uint8], opacity: float = 1) -> None:
        extent = box.left, box.left + box.width, box.top + box.height, box.top
        rgb = np.broadcast_to(image, (*image.shape[:2], 3))
        self._axes.imshow(rgb, extent=extent, alpha=opacity, aspect="auto")
        self.frame(box, "0.75", 0.5)

    def frame(self, box: Box, colour: str, thickness: float) -> None:
        corner = box.left, box.top
        self._axes.add_patch(
            Rectangle(corner, box.width, box.height, fill=False, color=colour, linewidth=thickness)
        )

    def arrows(self, box: Box, field: NDArray[np.float32]) -> None:
        """To scale, from where a pixel was to where the (2, H, W) `field` puts it."""
        size = field.shape[1:]
        step = max(1, round(max(size) / _ARROWS_A_SIDE))
        some = np.s_[:, (size[0] - 1) % step // 2 :: step, (size[1] - 1) % step // 2 :: step]
        pixel = box.width / size[1]
        (y, x), (dy, dx) = (np.indices(size)[some] + 0.5) * pixel, field[some] * pixel
        tails = box.left + x + dx, box.top + y + dy
        self._axes.quiver(
            *tails, -dx, -dy, **_TRUE_TO_SCALE, width=0.009, headwidth=4, color=ACCENT
        )

    def text(self, x: float, y: float, text: str, size: float = 9, **style: Any) -> None:
        families, lacking = _fonts_for(text)
        shown = "".join(ascii(letter)[1:-1] if letter in lacking else letter for letter in text)
        self._axes.text(
            x, y, shown, size=size, family=families, va="center", parse_math=False, **style
        )

    def png(self, width: float, height: float) -> bytes:
        """Text that reaches past `width` and `height` widens the picture."""
        self._figure.set_size_inches(width, height)
        self._axes.set(xlim=(0, width), ylim=(height, 0))
        buffer = io.BytesIO()
        self._figure.savefig(buffer, dpi=_DOTS_AN_INCH, bbox_inches="tight", pad_inches=0.2)
        return buffer.getvalue()


def _fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Installed fonts that between them have the letters of `text`, and the letters none has."""
    families, lacking = [_FONT], _lacking(text, font_manager.findfont(_FONT))
    for font in font_manager.fontManager.ttflist if lacking else ():
        # Matplotlib's font of last resort has every letter, as a box.
        if "Last Resort" not in font.name and (left := _lacking(lacking, font.fname)) != lacking:
            families.append(font.name)
            lacking = left
    return families, lacking | {letter for letter in text if letter < " "}


def _lacking(letters: Iterable[str], font_file: str) -> set[str]:
    try:
        font = font_manager.get_font(font_file)
    except OSError:  # Matplotlib's list of fonts outlives the fonts.
        return set(letters)
    return {letter for letter in letters if not font.get_char_index(ord(letter))}
