"""The look that all plots share, and how they are saved."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unicodedata import east_asian_width

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

log = logging.getLogger(__name__)

INK, FAINT, ALARM = "#1f2933", "#e4e7eb", "#c2410c"
VERDICT_COLORS = {"best": "#047857", "tied": "#2563eb", "worse": "#8993a0", "unknown": "#b7791f"}
_MISSING_GLYPH = "Glyph .* missing from font"
_INCHES_A_CHARACTER = 0.078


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


def inches_for(labels: Iterable[str]) -> float:
    """About the width of the longest label."""
    widths = (sum(1.7 if east_asian_width(c) in "WF" else 1 for c in text) for text in labels)
    return _INCHES_A_CHARACTER * max(widths, default=0)


def as_percent(axis: Axis, ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        lambda value, _: f"{round(100 * value, 6):g}%" if value < 1.000001 else ""
    )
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
