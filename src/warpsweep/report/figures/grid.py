"""A grid of shaded, labelled cells: a heat map or a confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from warpsweep.report.figures.canvas import INK, inches_for, panel
from warpsweep.text import shortened

Side = tuple[str, Sequence[str]]  # A title, and a label for each column or row.
_POINTS_AN_INCH = 72


def draw_grid(
    shades: NDArray[Any],
    texts: Sequence[Sequence[str]],
    across: Side,
    down: Side,
    cell: tuple[float, float],
) -> Figure:
    """`shades` run from 0 to 1, or are NaN. `cell` is a width and a height in inches."""
    columns, rows = ([shortened(label, 22) for label in labels] for _, labels in (across, down))
    font = min(9.0, 0.85 * _POINTS_AN_INCH * cell[1])
    column_room, row_room = (inches_for(labels) * font / 9 for labels in (columns, rows))
    angle = 0 if column_room < cell[0] else 30 if cell[0] > 0.6 else 90
    bottom = 0.55 + column_room * np.sin(np.radians(angle))
    figure, axes = panel(cell[0] * len(columns), cell[1] * len(rows), row_room + 0.42, bottom)
    colors = colormaps["Blues"].with_extremes(bad="#f5f5f4")(shades, bytes=True)
    axes.imshow(colors, aspect="auto", interpolation="none")
    # Plain text costs a third of what ticks do.
    under: dict[str, Any] = {"ha": "right" if angle == 30 else "center", "rotation": angle}
    for x, label in enumerate(columns):
        axes.text(x, len(rows) - 0.5 + 0.06 / cell[1], label, size=font, va="top", **under)
    for y, label in enumerate(rows):
        axes.text(-0.5 - 0.06 / cell[0], y, label, size=font, ha="right", va="center")
    for y, row in enumerate(texts):
        for x, text in enumerate(row):
            if text:
                color = "white" if shades[y, x] > 0.63 else INK
                axes.text(x, y, text, color=color, size=min(font, 8.5), ha="center", va="center")
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_xlabel(shortened(across[0], 26), weight="bold")
    axes.set_ylabel(shortened(down[0], 22), weight="bold")
    return figure
