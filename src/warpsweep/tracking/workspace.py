"""The W&B workspace of a sweep. Its panels use validation metrics, and never the test set's."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import Any

import wandb_workspaces.workspaces as ws
from wandb_workspaces.reports.v2 import interface as panels

from warpsweep.analysis.ranking import Ranking
from warpsweep.analysis.settings import key_label, looks_logarithmic
from warpsweep.config import Objective
from warpsweep.config.flat import flatten
from warpsweep.report.answer import caveat, choice, headline
from warpsweep.report.tables import text_table
from warpsweep.store import RunIdentity

_MOST_LINES = 100  # W&B's own limit for a panel.


def build_workspace(
    ranking: Ranking,
    root: Path,
    runs: Sequence[RunIdentity],
    *,
    entity: str,
    project: str,
    summary_url: str,
    whole_group: bool,
) -> ws.Workspace:
    """With `whole_group` it shows the groups of `runs`, and so also trials that start later."""
    column, values = (
        ("Group", {r.group for r in runs}) if whole_group else ("ID", {r.id for r in runs})
    )
    filters = f"Metric('{column}') in [{', '.join(map(_literal, sorted(values)))}]"
    if ranking.statuses["pruned"]:  # Their scores are from earlier epochs.
        filters += " and SummaryMetric('status') != 'pruned'"
    objective, stored = ranking.objective, _stored_settings(ranking)
    curves = {objective.key: objective.label, "val_accuracy": "accuracy", "val_loss": "loss"}
    return ws.Workspace(
        entity=entity,
        project=project,
        name="warpsweep: " + re.sub(r"[^\w.-]+", " ", root.resolve().name),  # It takes no symbols.
        auto_generate_panels=False,  # Those would chart test_accuracy.
        settings=ws.WorkspaceSettings(x_axis="epoch"),
        runset_settings=ws.RunsetSettings(
            filters=filters,
            groupby=[ws.Config(key) for key in stored or ["model.name"]],
            order=[ws.Ordering(ws.Summary(objective.key), ascending=objective.sign < 0)],
        ),
        sections=[
            _section("Ranking", _ranking_panels(ranking, root, summary_url)),
            _section("Curves", [_curve(*curve) for curve in curves.items()]),
            _section("Settings", _setting_panels(stored, objective)),
        ],
    )


def save_workspace(workspace: ws.Workspace, earlier_url: str | None) -> str:
    """Replace the view saved earlier, if it is still there, and return the address."""
    with suppress(ValueError):  # It has been deleted, or was on another server.
        view = ws.Workspace.from_url(earlier_url) if earlier_url else workspace
        if (view.entity, view.project) == (workspace.entity, workspace.project):
            view.sections, view.runset_settings = workspace.sections, workspace.runset_settings
            workspace = view
    object.__setattr__(workspace, "__class__", _WithoutTestColumn)  # Past pydantic's checks.
    return str(workspace.save().url)  # type: ignore[no-untyped-call]


class _WithoutTestColumn(ws.Workspace):
    """Runs that warpsweep 0.1 logged have a test score. The library cannot hide a column."""

    def _to_model(self) -> Any:
        view = super()._to_model()
        for run_set in view.spec.section.run_sets:
            run_set.run_feed.column_visible["summary:test_accuracy"] = False
        return view


def _literal(text: str) -> str:
    """wandb-workspaces parses filters as Python. It quotes nothing itself, and rewrites `=` and
    `<` even inside quotes, and a group is named after a folder."""
    return "'" + "".join(c if c.isalnum() else f"\\U{ord(c):08x}" for c in text) + "'"


def _section(name: str, content: list[panels.PanelTypes]) -> ws.Section:
    layout = ws.SectionLayoutSettings(columns=2, rows=1)
    return ws.Section(name=name, panels=content, is_open=True, layout_settings=layout)


def _ranking_panels(ranking: Ranking, root: Path, summary_url: str) -> list[panels.PanelTypes]:
    # In a code block, the user's text is not markup.
    block = indent(f"{' '.join(choice(ranking))}\n\n{text_table(ranking, root)}", "    ")
    link = f"[Tables, samples and mistakes]({summary_url})"
    return [
        panels.MarkdownPanel(f"**{headline(ranking)}**\n\n{block}\n\n{caveat(ranking)}\n\n{link}"),
        panels.BarPlot(
            title=f"Validation {ranking.objective.label}, mean over seeds",
            metrics=[ranking.objective.key],
            aggregate=True,
            groupby_aggfunc="mean",
            groupby_rangefunc="minmax",
            max_runs_to_show=_MOST_LINES,
        ),
    ]


def _curve(metric: str, name: str) -> panels.LinePlot:
    return panels.LinePlot(
        title=f"Validation {name}, mean and range over seeds",
        x="epoch",
        y=[metric],
        aggregate=True,
        groupby_aggfunc="mean",
        groupby_rangefunc="minmax",
        max_runs_to_show=_MOST_LINES,
    )


def _stored_settings(ranking: Ranking) -> dict[str, list[Any]]:
    """The values of the report's columns, under the keys that the runs' configs have them."""
    columns = defaultdict(list)
    for config in ranking.configs:
        stored = flatten(config.example.config.as_dict())
        for key in ranking.keys:
            own = [k for k in stored if k == key or (key == "code" and k.endswith("._code_"))]
            if stored.get(target := f"{key_label(key)}._target_", ...) == config.settings.get(key):
                own.append(target)
            for name in own:
                columns[name].append(stored[name])
    return columns


def _setting_panels(stored: dict[str, list[Any]], objective: Objective) -> list[panels.PanelTypes]:
    column = panels.ParallelCoordinatesPlotColumn
    columns = [
        column(panels.Config(key), key_label(key), log=looks_logarithmic(values))
        for key, values in stored.items()
    ]
    columns.append(column(panels.SummaryMetric(objective.key)))
    return [
        panels.ParallelCoordinatesPlot(columns, title=f"Settings and validation {objective.label}"),
        panels.ParameterImportancePlot(with_respect_to=objective.key),
    ]
