"""What all figures are drawn with: one look, axes and images placed in inches, and saving."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import east_asian_width

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from warpsweep.text import shortened

log = logging.getLogger(__name__)

INK, FAINT, ALARM = "#1f2933", "#e4e7eb", "#c2410c"
VERDICT_COLORS = {"best": "#047857", "tied": "#2563eb", "worse": "#8993a0", "unknown": "#b7791f"}
_MISSING_GLYPH = "Glyph .* missing from font"
_INCHES_A_CHARACTER = 0.078
_POINTS_AN_INCH = 72

Side = tuple[str, Sequence[str]]  # A title, and a label for each column or row.


class Box(NamedTuple):
    """In inches from a sheet's top left."""

    left: float
    top: float
    width: float
    height: float


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # The user's matplotlibrc may ask for LaTeX, say.
        matplotlib.rcParams.update(
            {
                "text.parse_math": False,  # A class may be named $5 or $10.
                "svg.fonttype": "none",  # Text stays text, in any script that the viewer has.
                "svg.hashsalt": "warpsweep",
                "font.sans-serif": ["DejaVu Sans", "Verdana"],
                "font.size": 9,
                "text.color": INK,
                "axes.titlesize": 9.5,
                "axes.titleweight": "bold",
                "axes.titlelocation": "left",
                "axes.titley": 1.0,  # Placing it automatically measures every tick.
                "axes.edgecolor": "#9aa5b1",
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.axisbelow": True,
                "grid.color": FAINT,
                "xtick.bottom": False,
                "ytick.left": False,
                "legend.frameon": False,
            }
        )
        # An SVG only measures its text in matplotlib's font.
        warnings.filterwarnings("ignore", _MISSING_GLYPH)
        yield


def place(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Axes placed in inches. A layout engine would draw everything twice more."""
    across, up = figure.get_size_inches()
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up))
    axes.xaxis.set_label_coords(0.5, (0.2 - bottom) / height)
    axes.yaxis.set_label_coords((0.18 - left) / width, 0.5)
    return axes


def panel(width: float, height: float, left: float, bottom: float) -> tuple[Figure, Axes]:
    """A figure around axes of the given size, with room for a title."""
    figure = Figure((left + width + 0.15, bottom + height + 0.32))
    return figure, place(figure, left, bottom, width, height)


def sheet(width: float, height: float) -> tuple[Figure, Axes]:
    """Bare axes to place boxes on. Axes for each image would take far longer to draw."""
    figure = Figure((width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure, axes


def draw_image(axes: Axes, box: Box, image: NDArray[np.uint8], **style: Any) -> None:
    extent = box.left, box.left + box.width, box.top + box.height, box.top
    rgb = image if image.shape[2] == 3 else image[:, :, :1].repeat(3, axis=2)
    axes.imshow(rgb, extent=extent, aspect="auto", **style)


def draw_grid(
    shades: NDArray[Any],
    texts: Sequence[Sequence[str]],
    across: Side,
    down: Side,
    cell: tuple[float, float],
) -> Figure:
    """A heat map. `shades` run from 0 to 1, or are NaN. `cell` is in inches, across and down."""
    columns, rows = ([shortened(label, 22) for label in labels] for _, labels in (across, down))
    font = min(9.0, 0.85 * _POINTS_AN_INCH * cell[1])
    column_room, row_room = (inches_for(labels) * font / 9 for labels in (columns, rows))
    angle = 0 if column_room < cell[0] else 30 if cell[0] > 0.6 else 90
    bottom = 0.55 + column_room * np.sin(np.radians(angle))
    figure, axes = panel(cell[0] * len(columns), cell[1] * len(rows), row_room + 0.42, bottom)
    colors = matplotlib.colormaps["Blues"].with_extremes(bad="#f5f5f4")(shades, bytes=True)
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


def inches_for(labels: Iterable[str]) -> float:
    """About the width of the longest label."""
    widths = (sum(1.7 if east_asian_width(c) in "WF" else 1 for c in text) for text in labels)
    return _INCHES_A_CHARACTER * max(widths, default=0)


def as_scores(axis: Axis, is_fraction: bool, ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    if is_fraction:
        axis.set_major_formatter(lambda x, _: f"{round(100 * x, 6):g}%" if x < 1.000001 else "")
    else:
        axis.set_major_formatter("{x:g}")
    axis.grid(True)


def as_logarithmic(axis: Axis, low: float, high: float) -> None:
    """Plain numbers, since the stock labels are mathtext, which is off and slow."""
    steps = (1, 2, 5) if high < 100 * low and isinstance(axis, YAxis) else (1,)
    candidates = LogLocator(subs=steps, numticks=7).tick_values(low, high)
    ticks = [tick for tick in candidates if low <= tick <= high]
    axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_minor_locator(NullLocator())


def inline_svg(figure: Figure) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]


def save(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings(record=True) as missing:
        warnings.filterwarnings("always", _MISSING_GLYPH)
        figure.savefig(path, dpi=300, bbox_inches="tight")
    if path.suffix == ".png" and any("Glyph" in str(warning.message) for warning in missing):
        log.warning(f"{path.name} has characters that the font lacks. --figures svg keeps them")
