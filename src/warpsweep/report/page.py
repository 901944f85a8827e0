"""report.html, which needs no other file, no script and no network."""

import re
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from warpsweep.analysis.effects import common_epoch, find_effects
from warpsweep.analysis.mistakes import confusions
from warpsweep.analysis.ranking import Ranking
from warpsweep.report import answer
from warpsweep.report.commands import Step, config_overrides
from warpsweep.report.figures import draw_plots
from warpsweep.report.figures.canvas import house_style, inline_svg, save
from warpsweep.report.figures.winner import MOST_CLASSES
from warpsweep.report.tables import readable_table
from warpsweep.store.files import atomic
from warpsweep.text import percent, shell_words, short_path, visible

_COMMONEST_CONFUSIONS = 10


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
    plots = draw_plots(ranking, effects)
    templates = Environment(
        loader=PackageLoader("warpsweep.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(svg=inline_svg, percent=percent)
    headings, rows = readable_table(ranking, roots[0])
    counts = confusions(ranking.evaluation).most_common() if ranking.evaluation else []
    errors = [(*pair, count) for pair, count in counts if pair[0] != pair[1]]
    page = templates.get_template("report.html.jinja").render(
        ranking=ranking,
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
