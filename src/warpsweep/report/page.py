"""report.html, which needs no other file, no script and no network."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from warpsweep.analysis.effects import Effect, common_epoch, find_effects, pairs
from warpsweep.analysis.ranking import Ranking
from warpsweep.report import answer
from warpsweep.report.commands import Step, config_overrides, with_code_at_hand
from warpsweep.report.figures.canvas import house_style, inline_svg, save
from warpsweep.report.figures.configs import draw_curves, draw_ranking
from warpsweep.report.figures.settings import draw_effect, draw_heat_map
from warpsweep.report.figures.winner import (
    MOST_CLASSES,
    draw_confusion,
    draw_filters,
    draw_mistakes,
)
from warpsweep.report.tables import readable_table
from warpsweep.store.files import atomic
from warpsweep.text import shell_words, short_path, visible

_COMMONEST_CONFUSIONS, _MOST_EFFECTS, _MOST_HEAT_MAPS = 10, 12, 6


class _Plot(NamedTuple):
    kind: str
    subject: str  # Tells apart the plots of one kind.
    figure: Figure


@house_style()
def write_page(
    ranking: Ranking,
    roots: Sequence[Path],
    steps: Sequence[Step],
    path: Path,
    figure_formats: Sequence[str] = (),
) -> None:
    """With `figure_formats`, the plots are also saved in `figures_folder(path)`."""
    effects = find_effects(ranking)
    plots = _draw_plots(ranking, effects)
    templates = Environment(
        loader=PackageLoader("warpsweep.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(svg=inline_svg)
    headings, rows = readable_table(ranking, roots[0])
    counts = ranking.confusions.most_common()
    errors = [(*pair, count) for pair, count in counts if pair[0] != pair[1]]
    page = templates.get_template("report.html.jinja").render(
        ranking=ranking,
        objective=ranking.objective,
        title=", ".join(visible(root.resolve().name) for root in roots),
        headline=answer.headline(ranking),
        choice=answer.choice(ranking),
        explanation=answer.explanation(ranking),
        caveat=answer.caveat(ranking),
        headings=headings,
        rows=rows,
        effects=effects,
        epoch=common_epoch(ranking),
        plots=plots,
        errors=errors[:_COMMONEST_CONFUSIONS],
        classes=ranking.class_names,
        most_classes=MOST_CLASSES,
        example=visible(short_path(ranking.configs[0].example.folder.path)),
        overrides=shell_words(config_overrides(ranking, ranking.configs[:1])[0]),
        code_edited=not with_code_at_hand(ranking.configs[0].example.config),
        steps=steps,
    )
    with atomic(path, durable=False) as file:
        file.write(page.encode())

    for suffix in figure_formats:
        figures_folder(path).mkdir(exist_ok=True)
        for plot in plots:
            name = re.sub(r"[^\w.]+", "-", f"{plot.kind} {plot.subject}".strip())
            save(plot.figure, figures_folder(path) / f"{name}.{suffix}")


def figures_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}-figures")


def _draw_plots(ranking: Ranking, effects: Sequence[Effect]) -> list[_Plot]:
    """Those that there is something to draw for."""
    drawn = [("ranking", "", draw_ranking(ranking)), ("curves", "", draw_curves(ranking))]
    scores = [score for effect in effects for level in effect.levels for score in level.scores]
    drawn += [("effect", e.name, draw_effect(e, scores)) for e in effects[:_MOST_EFFECTS]]
    drawn += [
        ("heatmap", f"{one.name} by {other.name}", draw_heat_map(one, other, scores))
        for one, other in pairs(effects)[:_MOST_HEAT_MAPS]
    ]
    if ranking.winner and ranking.evaluation:
        drawn += [
            ("confusion", "", draw_confusion(ranking.confusions, ranking.class_names)),
            ("mistakes", "", draw_mistakes(ranking.mistakes)),
            ("filters", "", draw_filters(ranking.evaluation["filters"])),
        ]
    return [_Plot(kind, subject, figure) for kind, subject, figure in drawn if figure]
