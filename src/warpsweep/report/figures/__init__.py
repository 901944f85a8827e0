"""The report's plots. One drawing serves the page and the files saved for papers."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from warpsweep.analysis.effects import Effect, pairs
from warpsweep.analysis.ranking import Ranking
from warpsweep.report.figures.configs import draw_curves, draw_ranking
from warpsweep.report.figures.settings import draw_effect, draw_heat_map
from warpsweep.report.figures.winner import draw_confusion, draw_filters, draw_mistakes

_MOST_EFFECTS = 12
_MOST_HEAT_MAPS = 6


@dataclass(frozen=True)
class Plot:
    kind: str
    subject: str  # Tells apart the plots of one kind.
    figure: Figure


def draw_plots(ranking: Ranking, effects: Sequence[Effect]) -> list[Plot]:
    """Those that there is something to draw for. Draw and save them under `house_style`."""
    drawn = [("ranking", "", draw_ranking(ranking)), ("curves", "", draw_curves(ranking))]
    scores = [score for effect in effects for level in effect.levels for score in level.scores]
    drawn += [("effect", e.name, draw_effect(e, scores)) for e in effects[:_MOST_EFFECTS]]
    drawn += [
        ("heatmap", f"{one.name} by {other.name}", draw_heat_map(one, other, scores))
        for one, other in pairs(effects)[:_MOST_HEAT_MAPS]
    ]
    if ranking.winner and ranking.evaluation:
        drawn += [
            ("confusion", "", draw_confusion(ranking.evaluation, ranking.class_names)),
            ("mistakes", "", draw_mistakes(ranking.evaluation, ranking.class_names)),
            ("filters", "", draw_filters(ranking.evaluation["filters"])),
        ]
    return [Plot(kind, subject, figure) for kind, subject, figure in drawn if figure]
