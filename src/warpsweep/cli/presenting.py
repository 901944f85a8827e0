"""Print a ranking, and write its files."""

import json
import logging
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from warpsweep.analysis.ranking import Ranking
from warpsweep.errors import InputError
from warpsweep.report.answer import caveat, choice, explanation, headline
from warpsweep.report.commands import Step, next_steps
from warpsweep.report.tables import as_json, text_table, write_csv
from warpsweep.text import short_path, visible

log = logging.getLogger(__name__)

_WIDEST_PROSE = 100


def present(
    ranking: Ranking,
    roots: Sequence[Path],
    *,
    data: str | None = None,
    objective: str | None = None,
    out: Path | None = None,
    figures: Sequence[str] = (),
    json_only: bool = False,
) -> None:
    """The results are printed first, so that no fault in drawing or writing can hide them."""
    if not json_only:
        _show(_ranking_text(ranking, roots[0]))
    flags = {"--data": data, "--objective": objective}
    steps = next_steps(ranking, roots, [w for k, v in flags.items() if v for w in (k, v)])
    if json_only:
        _show(json.dumps(as_json(ranking, steps), indent=2, allow_nan=False) + "\n")
    page = (out or roots[0]) / (f"report-{data}.html" if data else "report.html")
    try:
        written = _write_files(ranking, roots, steps, page, figures)
        if json_only:
            log.info(written)
        else:
            _show(f"{written}\n")
    finally:
        for step in [] if json_only else steps:
            _show("\n  ".join([f"\n{step.purpose}:", *step.commands]) + "\n")


def _show(text: str) -> None:
    print(text, end="", flush=True)


def _ranking_text(ranking: Ranking, root: Path) -> str:
    width = min(shutil.get_terminal_size((_WIDEST_PROSE, 0)).columns, _WIDEST_PROSE)
    prose = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    opening = [prose.fill(headline(ranking))]
    if settings := " ".join(choice(ranking)):
        opening.append(f"  \x1b[1m{settings}\x1b[0m" if sys.stdout.isatty() else f"  {settings}")
    opening.append(prose.fill(" ".join(explanation(ranking))))
    blocks = ["\n".join(opening), text_table(ranking, root)]
    if any(config.interval for config in ranking.configs):
        blocks.append(prose.fill(caveat(ranking)))
    return "".join(f"{block}\n\n" for block in blocks)


def _write_files(
    ranking: Ranking,
    roots: Sequence[Path],
    steps: Sequence[Step],
    page: Path,
    figures: Sequence[str],
) -> str:
    """Returns lines that say where they are."""
    from warpsweep.report.page import figures_folder, write_page  # Matplotlib is slow to import.

    paths = {"Report:": page, "Table:": page.with_suffix(".csv")}
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        write_csv(ranking, paths["Table:"])
        write_page(ranking, roots, steps, page, figures)
    except OSError as error:
        raise InputError(f"{error}. warpsweep report --out DIR writes elsewhere") from None
    paths |= {"Plots:": figures_folder(page)} if figures else {}
    return "\n".join(f"{name:7} {visible(short_path(path))}" for name, path in paths.items())
