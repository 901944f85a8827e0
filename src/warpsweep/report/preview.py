"""The preview: samples under the chosen distortion, beside a grid over alpha and sigma."""

from collections.abc import Sequence

import matplotlib.style
import numpy as np
from numpy.typing import NDArray

from warpsweep.config import AugmentConfig, Config
from warpsweep.data import Dataset, border_colour
from warpsweep.report.samples import displacement_fields, distorted_samples
from warpsweep.report.sheet import ACCENT, Box, Sheet

_ROWS, _DRAWS, _IMAGES_A_CELL = 6, 4, 2
_SIMARD_ALPHA, _SIMARD_SIGMA = 34.0, 4.0
_ALPHA_FACTORS, _SIGMA_FACTORS = (0.25, 0.5, 1, 2, 4), (0.5, 0.75, 1, 1.5, 2, 3)
_LONGEST_NAME = 24
# In inches.
_TILE, _GAP, _TOP, _BETWEEN_PANELS = 0.8, 0.08, 0.75, 1.0

Images = NDArray[np.uint8]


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
    with matplotlib.style.context("default"):
        sheet = Sheet()
        names = [dataset.classes[label] for label in labels]
        right = _draw_samples(sheet, tile, config, images, names, background)
        tile = tile._replace(left=right + _BETWEEN_PANELS)
        right = _draw_grid(sheet, tile, config, images, alphas, sigmas, background)
        return sheet.png(right, _TOP + max(len(images), len(sigmas)) * _row_height(tile))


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
    sheet: Sheet,
    tile: Box,
    config: Config,
    images: Images,
    names: list[str],
    background: NDArray[np.float32],
) -> float:
    """Returns its right edge."""
    settings = config.augment.model_dump(exclude={"name"}, exclude_defaults=True)
    details = ", ".join(
        name if value is True else f"{name} {value:g}" for name, value in settings.items()
    )
    size = "x".join(map(str, images.shape[1:3]))
    _heading(sheet, tile, f"augment={config.augment.name} on images of {size}", details)
    pitch = max(tile.width, _TILE * 0.8) + _GAP
    for column, title in enumerate(["original", "field", "distorted", "other draws"]):
        sheet.text(column * pitch, _TOP - 0.12, title)

    fields = displacement_fields(config, len(images), images.shape[1:3])
    draws = [distorted_samples(config, images, background, draw) for draw in range(_DRAWS)]
    for row, (name, image) in enumerate(zip(names, images, strict=True)):
        top = _TOP + row * _row_height(tile)
        boxes = [tile._replace(left=column * pitch, top=top) for column in range(2 + _DRAWS)]
        short = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
        sheet.text(-_GAP, top + tile.height / 2, short, ha="right")
        sheet.image(boxes[0], image)
        sheet.image(boxes[1], image, opacity=0.2)
        sheet.arrows(boxes[1], fields[row])
        for box, draw in zip(boxes[2:], draws, strict=True):
            sheet.image(box, draw[row])
    return (2 + _DRAWS) * pitch


def _draw_grid(
    sheet: Sheet,
    tile: Box,
    config: Config,
    images: Images,
    alphas: Sequence[float],
    sigmas: Sequence[float],
    background: NDArray[np.float32],
) -> float:
    """Every cell starts from the same noise, so only alpha and sigma differ."""
    _heading(sheet, tile, "Elastic distortion alone", "alpha is its strength, sigma its smoothness")
    cell = tile._replace(width=_IMAGES_A_CELL * tile.width)
    pitch = max(cell.width, _TILE) + _GAP
    for row, sigma in enumerate(sigmas):
        top = _TOP + row * _row_height(tile)
        sheet.text(tile.left - _GAP, top + tile.height / 2, f"sigma {sigma:g}", ha="right")
        for column, alpha in enumerate(alphas):
            left = tile.left + column * pitch
            if row == 0:
                sheet.text(left, _TOP - 0.12, f"alpha {alpha:g}")
            elastic = AugmentConfig(name="elastic", alpha=alpha, sigma=sigma)
            distorted = distorted_samples(
                config.with_values({"augment": elastic}), images, background
            )
            sheet.image(cell._replace(left=left, top=top), np.hstack([*distorted[:_IMAGES_A_CELL]]))
            if (alpha, sigma) == (config.augment.alpha, config.augment.sigma):
                sheet.frame(cell._replace(left=left, top=top), ACCENT, 2.5)
    return tile.left + len(alphas) * pitch


def _heading(sheet: Sheet, tile: Box, title: str, details: str) -> None:
    sheet.text(tile.left, 0.1, title, size=11, weight="bold")
    sheet.text(tile.left, 0.32, details, color="0.35")


def _row_height(tile: Box) -> float:
    return max(tile.height, _TILE / 4) + _GAP
