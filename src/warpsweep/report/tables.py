"""The ranking as rows: for people, for spreadsheets and for programs."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from warpsweep.analysis.ranking import ConfigResults, Ranking
from warpsweep.analysis.settings import key_label
from warpsweep.report.answer import caveat, choice, explanation, headline, interval_text, mishaps
from warpsweep.report.commands import Step, config_overrides, with_code_at_hand
from warpsweep.report.overrides import value_text
from warpsweep.text import shell_words, short_path, visible

_MISHAPS = ("diverged", "failed", "pruned", "unfinished")
_MOST_PRINTED = 40


def readable_table(
    ranking: Ranking, root: Path, most: int | None = None
) -> tuple[list[str], list[list[str]]]:
    """The headings, and a row a config."""
    headings = ["#", *(visible(key_label(key)) for key in ranking.keys)]
    headings += [f"val {ranking.objective.label}", "95% interval", "verdict", "seeds", "trials"]
    rows = [
        [
            str(place),
            *ranking.labels(config),
            _score_text(config),
            interval_text(config),
            config.verdict,
            _seeds_text(config),
            _trials_text(config, root),
        ]
        for place, config in enumerate(ranking.configs[:most], 1)
    ]
    return headings, rows


def text_table(ranking: Ranking, root: Path) -> str:
    """The top rows, never squeezed to a terminal's width, which would cut values off."""
    headings, rows = readable_table(ranking, root, _MOST_PRINTED)
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*row)
    text = io.StringIO()
    Console(file=text, markup=False, emoji=False, color_system=None, width=10**4).print(table)
    lines = [line.rstrip() for line in text.getvalue().splitlines()]
    lines[1] = "-" * len(lines[1])  # Not every terminal's encoding has box drawing.
    if rest := ranking.configs[_MOST_PRINTED:]:
        lines.append(f"The report has the other {len(rest):,}.")
    return "\n".join(lines)


def _score_text(config: ConfigResults) -> str:
    if config.mean is None and config.pruning:
        return f"{config.objective.text(config.pruning.score)} at epoch {config.pruning.epoch}"
    return config.objective.text(config.mean)


def _mishap_fields(config: ConfigResults) -> dict[str, Any]:
    epoch, score = config.pruning or (None, None)
    counts = {status: config.statuses[status] for status in _MISHAPS}
    return counts | {"pruned_epoch": epoch, f"pruned_{config.objective.name}": score}


def _seeds_text(config: ConfigResults) -> str:
    finished = len(config.finished)
    if others := mishaps(config.statuses):
        return ", ".join([f"{finished} finished", *others] if finished else others)
    return str(finished)


def _trials_text(config: ConfigResults, root: Path) -> str:
    """Such as `3-5 ../more/0-2`."""
    runs: list[list[Path]] = []
    for trial in config.trials:
        inside = trial.folder.path != root
        path = Path(os.path.relpath(trial.folder.path, root) if inside else short_path(root))
        follows = path.name.isdecimal() and path.with_name(str(int(path.name) - 1))
        if runs and runs[-1][-1] == follows:
            runs[-1].append(path)
        else:
            runs.append([path])
    return visible(" ".join(f"{run[0]}-{run[-1].name}" if run[1:] else str(run[0]) for run in runs))


def records(ranking: Ranking) -> list[dict[str, Any]]:
    """Flat, a record a config, with numbers as numbers and on validation data alone."""
    return [
        {
            "rank": place,
            **{key_label(key): _cell(config.settings.get(key)) for key in ranking.keys},
            ranking.objective.key: config.mean,
            "interval_low": config.interval[0] if config.interval else None,
            "interval_high": config.interval[1] if config.interval else None,
            "verdict": config.verdict,
            "seeds": len(config.scores),
            **_mishap_fields(config),
        }
        for place, config in enumerate(ranking.configs, 1)
    ]


def _cell(value: Any) -> Any:
    return value_text(value) if isinstance(value, tuple | bool) else value


def write_csv(ranking: Ranking, path: Path) -> None:
    rows = records(ranking)
    for row, overrides in zip(rows, config_overrides(ranking, ranking.configs), strict=True):
        row[ranking.objective.test_key] = ranking.test_score if row["rank"] == 1 else None
        row["overrides"] = shell_words(overrides)
    # Without the byte order mark, Excel misreads all but ASCII.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        lines = [list(rows[0]), *(list(row.values()) for row in rows)]
        csv.writer(file).writerows(map(_inert, line) for line in lines)


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    if not isinstance(cell, str):
        return cell
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + visible(cell)


def as_json(ranking: Ranking, steps: Sequence[Step]) -> dict[str, Any]:
    overrides = config_overrides(ranking, ranking.configs)
    configs = [
        {
            "overrides": own,
            "code_edited": not with_code_at_hand(config.example.config),
            "settings": {key_label(key): config.settings.get(key) for key in ranking.keys},
            "seeds": list(config.scores),
            "mean": config.mean,
            "interval": config.interval,
            "verdict": config.verdict,
            **_mishap_fields(config),
            "trials": [short_path(trial.folder.path) for trial in config.trials],
        }
        for config, own in zip(ranking.configs, overrides, strict=True)
    ]
    if ranking.winner:
        keys = "test_accuracy", ranking.objective.test_key
        configs[0] |= {key: ranking.winners_mean(key) for key in keys}
    return {
        "objective": ranking.objective.name,
        "answer": " ".join([headline(ranking), *choice(ranking)]),
        "explanation": " ".join(explanation(ranking)),
        "caveat": caveat(ranking),
        "configs": configs,
        "commands": [command for step in steps for command in step.commands],
    }
