"""Print a ranking, and write its files."""

import json
import logging
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from warpsweep.analysis.answer import caveat, choice, explanation, headline
from warpsweep.analysis.commands import next_steps
from warpsweep.analysis.ranking import Ranking
from warpsweep.analysis.tables import as_json, text_table, write_csv
from warpsweep.analysis.text import short_path, visible
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

_WIDEST_PROSE = 100


def present(
    ranking: Ranking,
    roots: Sequence[Path],
    *,
    data: str | None = None,
    out: Path | None = None,
    figures: Sequence[str] = (),
    json_only: bool = False,
) -> None:
    """The results are printed first, so that no fault in drawing or writing can hide them."""
    if not json_only:
        _print_ranking(ranking, roots[0])
    steps = next_steps(ranking, roots, ["--data", data] if data else [])
    if json_only:
        print(json.dumps(as_json(ranking, steps), indent=2, allow_nan=False), flush=True)
    say = log.info if json_only else print
    page = (out or roots[0]) / (f"report-{data}.html" if data else "report.html")
    try:
        from warpsweep.analysis.page import figures_folder, write_page

        page.parent.mkdir(parents=True, exist_ok=True)
        write_csv(ranking, page.with_suffix(".csv"))
        write_page(ranking, roots, steps, page, figures)
        say(f"Report: {visible(short_path(page))}")
        say(f"Table:  {visible(short_path(page.with_suffix('.csv')))}")
        if figures:
            say(f"Plots:  {visible(short_path(figures_folder(page)))}")
    except OSError as error:
        raise InputError(f"{error}. warpsweep report --out DIR writes elsewhere") from None
    finally:
        for step in [] if json_only else steps:
            print(f"\n{step.purpose}:", *step.commands, sep="\n  ")


def _print_ranking(ranking: Ranking, root: Path) -> None:
    width = min(shutil.get_terminal_size((_WIDEST_PROSE, 0)).columns, _WIDEST_PROSE)
    prose = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    print(prose.fill(headline(ranking)))
    if settings := " ".join(choice(ranking)):
        print(f"  \x1b[1m{settings}\x1b[0m" if sys.stdout.isatty() else f"  {settings}")
    print(prose.fill(" ".join(explanation(ranking))), end="\n\n")
    print(text_table(ranking, root), end="\n\n")
    if any(config.interval for config in ranking.configs):
        print(prose.fill(caveat(ranking)), end="\n\n")
    sys.stdout.flush()
