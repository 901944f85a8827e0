"""The preview: samples under the chosen distortion, beside a grid over alpha and sigma."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from warpsweep.analysis.settings import flat_settings, value_labels
from warpsweep.config import AugmentConfig, Config
from warpsweep.data import Dataset, Split, border_colour
from warpsweep.report.figures.canvas import Box, draw_image, house_style, sheet
from warpsweep.report.samples import displacement_fields, distorted_samples
from warpsweep.text import shortened

_ROWS, _DRAWS, _IMAGES_A_CELL = 6, 4, 2
_SIMARD_ALPHA, _SIMARD_SIGMA = 34.0, 4.0
_ALPHA_FACTORS, _SIGMA_FACTORS = (0.25, 0.5, 1, 2, 4), (0.5, 0.75, 1, 1.5, 2, 3)
_LONGEST_NAME, _ARROWS_A_SIDE = 24, 9
_ACCENT = "#d1410c"
# In inches.
_TILE, _GAP, _TOP, _BETWEEN_PANELS = 0.8, 0.08, 0.75, 1.0

Images = NDArray[np.uint8]


@house_style()
def draw_preview(
    config: Config, dataset: Dataset, alphas: Sequence[float] = (), sigmas: Sequence[float] = ()
) -> bytes:
    """A PNG file. Where no `alphas` or `sigmas` are given, they surround the config's own."""
    augment = config.augment
    alphas = alphas or [(augment.alpha or _SIMARD_ALPHA) * factor for factor in _ALPHA_FACTORS]
    sigmas = sigmas or [(augment.sigma or _SIMARD_SIGMA) * factor for factor in _SIGMA_FACTORS]
    images, labels = dataset.train.select(_choose(dataset.train.labels, config.seed))
    background = border_colour(dataset.train.images)
    height, width = images.shape[1:3]
    # A wide image may take the room of two square ones.
    pixel = _TILE / max(height, width / 2)
    tile = Box(0, _TOP, width * pixel, height * pixel)
    grid = tile._replace(left=(2 + _DRAWS) * _pitch(tile.width) + _BETWEEN_PANELS)
    figure, axes = sheet(
        grid.left + len(alphas) * _pitch(_IMAGES_A_CELL * tile.width),
        _TOP + max(len(images), len(sigmas)) * _row_height(tile),
    )
    _draw_samples(axes, tile, config, Split(images, labels), dataset.classes, background)
    _draw_grid(axes, grid, config, images, alphas, sigmas, background)
    figure.savefig(png := io.BytesIO(), dpi=140, bbox_inches="tight", pad_inches=0.2)
    return png.getvalue()


def _choose(labels: NDArray[np.int32], seed: int) -> NDArray[np.intp]:
    """Random images, from as many classes as there are rows."""
    rng = np.random.default_rng(seed)
    classes = np.unique(labels)
    shown = np.resize(rng.permutation(classes), _ROWS)
    chosen = []
    for label, wanted in zip(*np.unique(shown, return_counts=True), strict=True):
        chosen.append(rng.permutation(np.flatnonzero(labels == label))[:wanted])
    return np.concatenate(chosen)


def _draw_samples(
    axes: Axes,
    tile: Box,
    config: Config,
    chosen: Split,
    classes: Sequence[str],
    background: NDArray[np.float32],
) -> None:
    images, labels = chosen
    settings = flat_settings(config.as_meant())
    details = ", ".join(
        key.partition(".")[2]
        if value is True
        else f"{key.partition('.')[2]} {value_labels([value])[value]}"
        for key, value in settings.items()
        if key.startswith("augment.") and value and not key.endswith((".name", "._code_"))
    )
    size = "x".join(map(str, images.shape[1:3]))
    _heading(axes, tile, f"augment={config.augment.name} on images of {size}", details)
    pitch = _pitch(tile.width)
    for column, title in enumerate(["original", "field", "distorted", "other draws"]):
        _text(axes, column * pitch, _TOP - 0.12, title)

    fields = displacement_fields(config, len(images), images.shape[1:3])
    targets = (labels[:, None] == np.arange(len(classes))).astype(np.float32)
    draws = [distorted_samples(config, images, background, draw, targets) for draw in range(_DRAWS)]
    for row, (label, image) in enumerate(zip(labels, images, strict=True)):
        top = _TOP + row * _row_height(tile)
        boxes = [tile._replace(left=column * pitch, top=top) for column in range(2 + _DRAWS)]
        _text(
            axes, -_GAP, top + tile.height / 2, shortened(classes[label], _LONGEST_NAME), ha="right"
        )
        _tile(axes, boxes[0], image)
        _tile(axes, boxes[1], image, alpha=0.2)
        _arrows(axes, boxes[1], fields[row])
        for box, draw in zip(boxes[2:], draws, strict=True):
            _tile(axes, box, draw[row])


def _draw_grid(
    axes: Axes,
    tile: Box,
    config: Config,
    images: Images,
    alphas: Sequence[float],
    sigmas: Sequence[float],
    background: NDArray[np.float32],
) -> None:
    """Every cell starts from the same noise, so only alpha and sigma differ."""
    _heading(axes, tile, "Elastic distortion alone", "alpha is its strength, sigma its smoothness")
    cell = tile._replace(width=_IMAGES_A_CELL * tile.width)
    pitch = _pitch(cell.width)
    for row, sigma in enumerate(sigmas):
        top = _TOP + row * _row_height(tile)
        _text(axes, tile.left - _GAP, top + tile.height / 2, f"sigma {sigma:g}", ha="right")
        for column, alpha in enumerate(alphas):
            left = tile.left + column * pitch
            if row == 0:
                _text(axes, left, _TOP - 0.12, f"alpha {alpha:g}")
            elastic = AugmentConfig(name="elastic", alpha=alpha, sigma=sigma)
            distorted = distorted_samples(
                config.with_values({"augment": elastic}), images, background
            )
            _tile(axes, cell._replace(left=left, top=top), np.hstack([*distorted[:_IMAGES_A_CELL]]))
            if (alpha, sigma) == (config.augment.alpha, config.augment.sigma):
                _frame(axes, cell._replace(left=left, top=top), _ACCENT, 2.5)


def _heading(axes: Axes, tile: Box, title: str, details: str) -> None:
    _text(axes, tile.left, 0.1, title, size=11, weight="bold")
    _text(axes, tile.left, 0.32, shortened(details, 90), color="0.35")


def _row_height(tile: Box) -> float:
    return max(tile.height, _TILE / 4) + _GAP


def _pitch(width: float) -> float:
    """A column is never narrower than its title."""
    return max(width, _TILE) + _GAP


def _tile(axes: Axes, box: Box, image: Images, alpha: float = 1) -> None:
    draw_image(axes, box, image, alpha=alpha)
    _frame(axes, box, "0.75", 0.5)


def _frame(axes: Axes, box: Box, color: str, thickness: float) -> None:
    axes.add_patch(Rectangle(box[:2], *box[2:], fill=False, color=color, lw=thickness))


def _arrows(axes: Axes, box: Box, field: NDArray[np.float32]) -> None:
    """To scale, from where a pixel was to where the (2, H, W) `field` puts it."""
    size = field.shape[1:]
    step = max(1, round(max(size) / _ARROWS_A_SIDE))
    some = np.s_[:, (size[0] - 1) % step // 2 :: step, (size[1] - 1) % step // 2 :: step]
    pixel = box.width / size[1]
    (y, x), (dy, dx) = (np.indices(size)[some] + 0.5) * pixel, field[some] * pixel
    to_scale: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy"}
    tails = box.left + x + dx, box.top + y + dy
    axes.quiver(*tails, -dx, -dy, **to_scale, width=0.009, headwidth=4, color=_ACCENT)


def _text(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    """Matplotlib falls back only on the fonts that it is given, and then draws a box."""
    families = ["DejaVu Sans"]
    lacking = set(text) - _letters_in(font_manager.findfont(families[0]), set(text))
    for font in font_manager.fontManager.ttflist if lacking else ():
        if "Last Resort" not in font.name and (found := _letters_in(font.fname, lacking)):
            families.append(font.name)
            lacking -= found
    shown = "".join(ascii(letter)[1:-1] if letter in lacking else letter for letter in text)
    axes.text(x, y, shown, family=families, va="center", **style)


def _letters_in(font_file: str, letters: set[str]) -> set[str]:
    try:
        return {one for one in letters if font_manager.get_font(font_file).get_char_index(ord(one))}
    except OSError:  # Matplotlib's list of fonts outlives the fonts.
        return set()
