"""Plots that compare configs: the ranking, and the learning curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from warpsweep.analysis.ranking import ConfigResults, Ranking
from warpsweep.analysis.settings import key_label
from warpsweep.config import objective_of
from warpsweep.report.figures.canvas import (
    VERDICT_COLORS,
    as_logarithmic,
    as_scores,
    inches_for,
    panel,
    place,
)
from warpsweep.text import shortened

_MOST_ROWS = 16
_MOST_COLUMNS = 6
_BOLD_WIDTH = 1.15
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_CURVE_COLORS = ("#009e73", "#0072b2", "#e69f00", "#cc79a7", "#56b4e9", "#d55e00")


def draw_ranking(ranking: Ranking) -> Figure | None:
    """Each config's settings, beside its seeds, mean and interval."""
    configs = [config for config in ranking.configs if config.eligible][:_MOST_ROWS]
    if len(configs) < 2:
        return None
    columns = [["#", *(str(row + 1) for row in range(len(configs)))]]
    for key in ranking.keys[:_MOST_COLUMNS]:
        labels = [ranking.label(key, config.settings.get(key)) for config in configs]
        columns.append([shortened(text, 18) for text in (_short_key(key, ranking), *labels)])
    widths = [max(_BOLD_WIDTH * inches_for(c[:1]), inches_for(c)) + 0.2 for c in columns]
    width = max(3.5, 8.3 - sum(widths))
    figure, axes = panel(width, 0.25 * len(configs), left=sum(widths) + 0.95, bottom=0.55)

    colors = [VERDICT_COLORS[config.verdict] for config in configs]
    across, up = figure.get_size_inches()
    columns.append(["verdict", *(config.verdict for config in configs)])
    for left, column in zip(np.cumsum([0.05, *widths]), columns, strict=True):
        for row, text in enumerate(column):
            color = colors[row - 1] if row and column is columns[-1] else None
            at = left / across, (0.55 + 0.25 * (len(configs) - row + 0.35)) / up
            figure.text(*at, text, color=color, weight="normal" if row else "bold")

    rows = [row for row, config in enumerate(configs) for _ in config.scores]
    seeds = [score for config in configs for score in config.scores.values()]
    bars = [(row, *c.interval) for row, c in enumerate(configs) if c.interval]
    for row, low, high in bars:
        axes.plot(
            [low, high], [row, row], color=colors[row], lw=6, alpha=0.25, solid_capstyle="butt"
        )
    axes.scatter(seeds, rows, c=[colors[row] for row in rows], marker="|", lw=1)
    axes.scatter([c.mean or 0 for c in configs], range(len(configs)), c=colors, s=30, zorder=3)
    axes.set(ylim=(len(configs) - 0.5, -0.5), yticks=[])
    objective = ranking.objective
    name = shortened(objective.label, 24) + " (lower is better)" * (objective.sign < 0)
    axes.set_xlabel(f"Validation {name}: seeds, mean and 95% interval")
    axes.spines["left"].set_visible(False)
    as_scores(axes.xaxis, objective.is_fraction, 6)
    return figure


def _short_key(key: str, ranking: Ranking) -> str:
    """`lr` for `optimizer.lr`, unless another key ends the same."""
    endings = [key_label(other).rpartition(".")[2] for other in ranking.keys]
    ending = endings[ranking.keys.index(key)]
    return ending if endings.count(ending) == 1 else key


def draw_curves(ranking: Ranking) -> Figure | None:
    """The mean over seeds, in a band from the lowest seed to the highest."""
    curves = _curves(ranking)
    keys = [key for key, *_ in curves]
    histories = ((n, _history(ranking.configs[n], keys)) for n in _curve_choice(ranking))
    shown = [(n, history) for n, history in histories if history.size]
    if not shown:
        return None
    legend_height = 0.2 * len(shown) + 0.15 if ranking.keys else 0
    figure = Figure((9.5, 5.45 + legend_height))
    for index, (_, title, is_fraction) in enumerate(curves):
        left, bottom = 0.65 + 4.75 * (index % 2), 3.1 - 2.6 * (index // 2) + legend_height
        axes = place(figure, left, bottom, 3.95, 2.0)
        _draw_metric(axes, is_fraction, [history[:, :, index] for _, history in shown])
        axes.set_title(title)
        if index > 1:
            axes.xaxis.set_label_coords(0.5, -0.15)
            axes.set_xlabel("Epoch")
    if ranking.keys:
        names = [shortened(f"#{n + 1}  {ranking.name(ranking.configs[n])}", 110) for n, _ in shown]
        lines = [Line2D([], [], color=color, lw=2) for color in _CURVE_COLORS[: len(shown)]]
        figure.legend(lines, names, loc="lower left", bbox_to_anchor=(0.055, 0))
    return figure


def _curves(ranking: Ranking) -> list[tuple[str, str, bool]]:
    """Each panel's key and title, and whether it holds fractions. One is the objective's."""
    shown, leader = ranking.objective, ranking.configs[0].example
    if shown.name == "loss" or not any(shown.key in row for row in leader.folder.read_metrics()):
        shown = objective_of(leader.config, "accuracy")
    return [
        ("train_accuracy", "Training accuracy", True),
        (shown.key, f"Validation {shortened(shown.label, 30)}", shown.is_fraction),
        ("train_loss", "Training loss", False),
        ("val_loss", "Validation loss", False),
    ]


def _curve_choice(ranking: Ranking) -> list[int]:
    """The leaders, and for contrast the first config that is worse."""
    places = list(range(min(len(ranking.configs), len(_CURVE_COLORS))))
    worse = (n for n, c in enumerate(ranking.configs) if c.verdict == "worse" and c.eligible)
    return [*places[:-1], max(places[-1], next(worse, 0))]


def _history(config: ConfigResults, keys: list[str]) -> NDArray[np.float64]:
    """By seed, epoch and metric, over the epochs that all its seeds have."""
    logs = []
    for trial in config.finished or config.trials:
        rows = [[row.get(key) for key in keys] for row in trial.folder.read_metrics()]
        logs += [rows] if any(value is not None for row in rows for value in row) else []
    epochs = min(map(len, logs), default=0)
    return np.array([rows[:epochs] for rows in logs], float)


def _draw_metric(axes: Axes, is_fraction: bool, histories: list[NDArray[np.float64]]) -> None:
    # The winner is drawn last, to lie on top.
    for seeds, color in reversed(list(zip(histories, _CURVE_COLORS, strict=False))):
        epochs = np.arange(1, seeds.shape[1] + 1)
        axes.fill_between(epochs, seeds.min(0), seeds.max(0), color=color, alpha=0.15, lw=0)
        axes.plot(epochs, seeds.mean(0), color=color, lw=1.4, marker="." if len(epochs) < 6 else "")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    values = np.concatenate([seeds.ravel() for seeds in histories])
    is_signed, values = (values < 0).any(), values[values > 0]
    as_scores(axes.yaxis, is_fraction)
    if is_fraction:
        # The first epochs would squeeze the late ones, where configs differ, into a line.
        late = np.concatenate([seeds[:, seeds.shape[1] // 8 :].ravel() for seeds in histories])
        if (late := late[np.isfinite(late)]).size and (margin := np.ptp(late) / 12):
            axes.set_ylim(late.min() - margin, late.max() + margin)
    elif values.size and not is_signed and values.max() > 10 * values.min():
        axes.set_yscale("log")
        as_logarithmic(axes.yaxis, values.min(), values.max())
