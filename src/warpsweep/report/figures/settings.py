"""Plots of what settings do, alone and in pairs."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpsweep.analysis.effects import Effect, Level, crossed
from warpsweep.analysis.settings import looks_logarithmic
from warpsweep.config import Objective
from warpsweep.report.figures.canvas import (
    ALARM,
    INK,
    VERDICT_COLORS,
    as_logarithmic,
    as_scores,
    draw_grid,
    inches_for,
    panel,
)
from warpsweep.text import shortened

_MOST_LEVELS = 12


def draw_effect(effect: Effect, scores: Sequence[float]) -> Figure:
    """A dot a config, on the scale of all `scores`, and the mean at each level."""
    levels = effect.levels[:_MOST_LEVELS]
    labels = [] if effect.continuous else [shortened(level.label, 16) for level in levels]
    width = 1.55 if len(levels) < 3 else 3.95 if len(labels) > 4 else 2.35
    crowded = inches_for(labels) * len(labels) > width
    figure, axes = panel(width, 1.7, left=0.65, bottom=0.35 + crowded * 0.65 * inches_for(labels))
    if effect.continuous:
        spots = [np.array([c.settings[effect.key] for c in level.configs]) for level in levels]
        if looks_logarithmic(values := np.concatenate(spots).tolist()):
            axes.set_xscale("log")
            as_logarithmic(axes.xaxis, min(values), max(values))
        else:
            axes.locator_params("x", nbins=4)
    else:
        spots = [
            n + np.linspace(-0.22, 0.22, len(v.configs) + 2)[1:-1] for n, v in enumerate(levels)
        ]
        # Configs come ranked, so an even spread would draw a slope that means nothing.
        spots = [np.random.default_rng(0).permutation(own) for own in spots]
        axes.set_xlim(-0.5, len(levels) - 0.5)
        angle, side = (40, "right") if crowded else (0, "center")
        axes.set_xticks(range(len(levels)), labels, rotation=angle, ha=side, rotation_mode="anchor")
    _draw_levels(axes, levels, spots)
    margin = (max(scores) - min(scores)) / 10 or 0.005
    axes.set_ylim(min(scores) - margin, max(scores) + margin)
    as_scores(axes.yaxis, effect.objective.is_fraction)
    axes.set_title(shortened(effect.name, int(12 * width)))
    return figure


def _draw_levels(axes: Axes, levels: Sequence[Level], spots: Sequence[np.ndarray]) -> None:
    placed = [
        pair
        for level, own in zip(levels, spots, strict=True)
        for pair in zip(own, level.configs.values(), strict=True)
    ]
    dots = np.array([(x, score) for x, score in placed if score is not None]).reshape(-1, 2)
    size, alpha = (4.5, 0.55) if len(dots) < 100 else (2.5, 0.35)
    axes.plot(*dots.T, "o", color=VERDICT_COLORS["tied"], ms=size, alpha=alpha, mew=0)
    means = np.array([level.mean for level in levels], float)
    axes.plot([np.median(own) for own in spots], means, "D-", color=INK, ms=4.5, lw=1.2)
    if diverged := [x for x, score in placed if score is None]:
        on_floor = axes.get_xaxis_transform()
        axes.plot(diverged, [0.03] * len(diverged), "x", color=ALARM, ms=5, transform=on_floor)


def draw_heat_map(one: Effect, other: Effect, scores: Sequence[float]) -> Figure | None:
    """The mean score over the other settings."""
    # Long labels read better beside rows than under columns.
    columns, rows = sorted((one, other), key=lambda e: sum(len(v.label) for v in e.levels))
    cells = [row[:_MOST_LEVELS] for row in crossed(rows, columns)[:_MOST_LEVELS]]
    means = np.array([[cell.mean for cell in row] for row in cells], float)
    if not np.isfinite(means).any():
        return None
    # One scale for all maps, so that a small difference looks small. It starts above the worst
    # configs, since a few hopeless ones would leave all the others one colour.
    sign = one.objective.sign
    floor, top = np.quantile(sign * np.array(scores), [0.2, 1], method="lower")
    shades = np.clip((sign * means - floor) / (top - floor or 1), 0, 1)
    across, down = ([level.label for level in e.levels[:_MOST_LEVELS]] for e in (columns, rows))
    return draw_grid(
        0.08 + 0.8 * shades,
        [[_cell_text(cell, one.objective) for cell in row] for row in cells],
        (columns.name, across),
        (rows.name, down),
        cell=(max(0.7, 1.8 / len(across)), max(0.3, 1.3 / len(down))),
    )


def _cell_text(cell: Level, objective: Objective) -> str:
    if cell.mean is None:
        return "diverged" if cell.diverged else ""
    return f"{objective.text(cell.mean)}{'*' if cell.diverged else ''}"
