"""Publish a sweep's summary run and workspace. Doing so again replaces both."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from warpsweep.analysis.ranking import Ranking
from warpsweep.config import Config, WandbConfig
from warpsweep.errors import InputError
from warpsweep.store import RunIdentity, SweepFolder, TrialFolder
from warpsweep.store.files import read_record, write_record
from warpsweep.tracking import summary
from warpsweep.tracking.runs import RunStarter, check_tracking, requested_mode


class _Published(BaseModel):
    run_id: str = Field(default_factory=lambda: secrets.token_hex(6), pattern="^[0-9a-f]+$")
    workspace_url: str | None = None


@dataclass(frozen=True)
class Outcome:
    runs_folders: list[Path]  # Several if the folder holds several sweeps.
    summary_url: str | None = None  # Both are None offline.
    workspace_url: str | None = None


class Dashboard:
    """Making one checks that there is something to show, and somewhere to show it."""

    def __init__(self, ranking: Ranking, root: Path, wandb: WandbConfig, data: str | None) -> None:
        if (sweep := SweepFolder.around(root.resolve()).path) != root.resolve():
            raise InputError(f"{root} is one trial of a sweep. Give the sweep's folder, {sweep}")
        trials = [trial for config in ranking.configs for trial in config.trials]
        self._sweeps = sorted({SweepFolder.around(trial.folder.path).path for trial in trials})
        self._runs = [run for trial in trials if (run := trial.folder.read_run_identity())]
        if not self._runs:
            raise InputError(f"{root} has no W&B runs. warpsweep report needs none")
        check_tracking(wandb)
        if requested_mode(wandb) == "disabled":
            raise InputError("W&B is turned off by WANDB_MODE or WANDB_DISABLED")
        self._ranking, self._root, self._wandb, self._data = ranking, root, wandb, data
        self._record = root / (f".dashboard-{data}.json" if data else ".dashboard.json")

    def publish(
        self, samples: Sequence[summary.Sample] | None, checkpoint: TrialFolder | None
    ) -> Outcome:
        published = read_record(self._record, _Published) or _Published()
        write_record(self._record, published)
        # With no settings and a group of its own, it passes for a trial in no panel.
        settings = Config.model_construct(wandb=self._wandb)
        identity = RunIdentity(id=published.run_id, group=f"{self._runs[0].group}-summary")
        run = RunStarter(self._root.absolute()).start(settings, "summary", identity)
        if run.disabled:
            raise InputError("W&B is turned off. Run `wandb enabled` first")
        with _failing_to("log the summary run"), ExitStack() as ending:
            ending.callback(run.finish)  # `with run` would print a traceback.
            summary.log_summary(run, self._ranking, samples)
            if checkpoint:
                summary.log_checkpoint(run, checkpoint)
            folder = Path(run.settings.sync_dir).resolve()
            entity, project, url = run.entity, run.project, None if run.offline else run.url
        summary.drop_earlier_copies(folder, published.run_id)
        candidates = folder.parent, *(sweep.resolve() / "wandb" for sweep in self._sweeps)
        folders = [path for path in dict.fromkeys(candidates) if path.is_dir()]
        if url is None:
            return Outcome(folders)

        from warpsweep.tracking.workspace import build_workspace, save_workspace

        workspace = build_workspace(
            self._ranking,
            self._root,
            self._runs,
            entity=entity,
            project=project,
            summary_url=url,
            whole_group=self._data is None,
        )
        with _failing_to("save the workspace"):
            published.workspace_url = save_workspace(workspace, published.workspace_url)
        write_record(self._record, published)
        return Outcome(folders, url, published.workspace_url)


@contextmanager
def _failing_to(task: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client passes on the errors of several libraries.
        cause = str(error).partition("\n")[0]
        raise InputError(f"W&B did not {task}: {cause}") from error
