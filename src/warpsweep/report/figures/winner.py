"""Plots of the winning net: its confusions, its mistakes and its filters."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from warpsweep.analysis.ranking import Mistake
from warpsweep.report.figures.canvas import Box, draw_grid, draw_image, sheet
from warpsweep.text import shortened

MOST_CLASSES = 100
_MOST_COUNTED = 20  # Classes whose cells have room for their counts.
_MISTAKES, _MISTAKES_A_ROW, _FILTERS_A_ROW = 24, 8, 16


def draw_confusion(counts: Counter[tuple[int, int]], classes: Sequence[str]) -> Figure:
    actuals: Counter[int] = Counter()
    errors: Counter[int] = Counter()
    for (actual, predicted), count in counts.items():
        actuals[actual] += count
        errors.update(dict.fromkeys((actual, predicted), count * (actual != predicted)))
    shown = sorted(sorted(range(len(classes)), key=lambda c: -errors[c])[:MOST_CLASSES])
    matrix = np.array([[counts[actual, predicted] for predicted in shown] for actual in shown])
    sizes = np.array([[actuals[actual]] for actual in shown])
    side = float(np.clip(3.6 / len(shown), min(0.36, 8 / len(shown)), 0.8))
    names = [classes[index] for index in shown]
    return draw_grid(
        # The root makes rare confusions visible beside the diagonal.
        0.9 * np.sqrt(matrix / np.maximum(sizes, 1)),
        [[str(n or "") for n in row] for row in matrix] if len(shown) <= _MOST_COUNTED else [],
        ("Predicted", names),
        ("Actual", names),
        cell=(side, side),
    )


def draw_mistakes(mistakes: Sequence[Mistake]) -> Figure | None:
    if not (mistakes := mistakes[:_MISTAKES]):
        return None
    images = np.stack([mistake.image for mistake in mistakes])
    figure, axes, spots = _mosaic(images, _MISTAKES_A_ROW, side=0.85, gap=(0.33, 0.58))
    for mistake, (x, y) in zip(mistakes, spots, strict=True):
        actual, predicted = (shortened(name, 12) for name in (mistake.actual, mistake.predicted))
        caption = f"is {actual}\nsaid {predicted}\n{mistake.confidence:.0%} sure"
        axes.text(x, y, caption, size=8, ha="center", va="top")
    return figure


def draw_filters(filters: NDArray[Any]) -> Figure | None:
    """Each on its own scale, with zero as mid grey."""
    if not filters.size:
        return None
    reach = np.abs(filters).max(axis=(1, 2, 3), keepdims=True)
    pixels = 127.5 + 127.5 * filters / np.where(reach > 0, reach, 1)
    side = 0.5 if len(filters) > _MISTAKES_A_ROW else 0.85
    return _mosaic(pixels.astype(np.uint8), _FILTERS_A_ROW, side, gap=(0.09, 0.09))[0]


def _mosaic(
    images: NDArray[np.uint8], most_columns: int, side: float, gap: tuple[float, float]
) -> tuple[Figure, Axes, list[tuple[float, float]]]:
    """Images in rows, and the spot under each."""
    columns, rows = min(len(images), most_columns), math.ceil(len(images) / most_columns)
    figure, axes = sheet(columns * (side + gap[0]), rows * (side + gap[1]))
    across, down = side * np.array(images.shape[2:0:-1]) / max(images.shape[1:3])
    spots = []
    for index, image in enumerate(images):
        row, column = divmod(index, columns)
        x, top = (column + 0.5) * (side + gap[0]), row * (side + gap[1])
        draw_image(axes, Box(x - across / 2, top, across, down), image, interpolation="none")
        spots.append((x, top + down + 0.04))
    return figure, axes, spots
