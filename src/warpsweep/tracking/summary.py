"""One extra W&B run a sweep, for what belongs to no single trial: tables, images and the winner."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from warpsweep.analysis.ranking import Ranking
from warpsweep.cache import utf8_alias
from warpsweep.config import DataConfig
from warpsweep.errors import InputError
from warpsweep.report.tables import records
from warpsweep.store import TrialFolder

if TYPE_CHECKING:
    from wandb import Run

Sample = tuple[NDArray[Any], str]  # An image and its caption.

_CHECKED_BY_CONTENT = ("mnist5k", "mnist", "fashion_mnist")


def is_public(data: DataConfig) -> bool:
    """Files in CIFAR-10's format are checked only when downloaded: others could hold anything."""
    source = data.reference  # Beside a `_target_`, `source` is only a label.
    return source in _CHECKED_BY_CONTENT or (source == "cifar10" and data.path is None)


def log_summary(run: "Run", ranking: Ranking, samples: Sequence[Sample] | None) -> None:
    """With `samples` None, no image of any kind is logged."""
    import wandb

    rows = records(ranking)
    tables = {"ranking": (list(rows[0]), [list(row.values()) for row in rows])}
    images = {"distorted_samples": samples or []}
    if ranking.winner and ranking.evaluation:
        classes, counts = ranking.class_names, sorted(ranking.confusions.items())
        cells = [[classes[actual], classes[said], count] for (actual, said), count in counts]
        tables["confusion_matrix"] = ["actual", "predicted", "images"], cells
        images["mistakes"] = [
            (m.image, f"is {m.actual}, said {m.predicted}, {m.confidence:.0%} sure")
            for m in ranking.mistakes
        ]
    content: dict[str, Any] = {
        name: wandb.Table([*columns], data, allow_mixed_types=True)
        for name, (columns, data) in tables.items()
    }
    for name, own in images.items():
        if own and samples is not None:
            content[name] = [wandb.Image(image, caption=caption) for image, caption in own]
    run.log(content)
    for key in ("test_accuracy", ranking.objective.test_key):
        if (score := ranking.winners_mean(key)) is not None:
            run.summary[f"winner_{key}"] = score


def winning_checkpoint(ranking: Ranking) -> TrialFolder:
    if not ranking.winner:
        raise InputError("--checkpoint needs a winner, and no config has finished cleanly")
    folder = ranking.winner.example.folder
    if not folder.checkpoint_steps():
        raise InputError(f"{folder.path} has no checkpoint")
    return folder


def code_files(folder: TrialFolder) -> list[str]:
    """The user's files that were saved with a trial, relative to its folder."""
    return [p.relative_to(folder.path).as_posix() for p in sorted(folder.path.glob("code/**/*.py"))]


def log_checkpoint(run: "Run", folder: TrialFolder) -> None:
    """A trial folder that `predict` takes, less evaluation.npz, which holds images."""
    import wandb

    artifact = wandb.Artifact(f"winner-{run.id}", type="model")
    folder = TrialFolder(utf8_alias(folder.path))
    artifact.add_dir(str(folder.checkpoint), name=folder.checkpoint.name)
    for name in ("config.yaml", "result.json", *code_files(folder)):
        artifact.add_file(str(folder.path / name), name)
    run.log_artifact(artifact)


def drop_earlier_copies(run_folder: Path, run_id: str) -> None:
    """Offline, W&B starts another folder for the same id, and would upload them all."""
    for folder in run_folder.parent.glob(f"offline-run-*-{run_id}"):
        if folder != run_folder:
            shutil.rmtree(folder)


def has_unsynced_runs(folder: Path) -> bool:
    logs = folder.glob("offline-run-*/*.wandb")
    return any(not log.with_suffix(".wandb.synced").exists() for log in logs)
