"""A trial's final scores. Format 1 stored only accuracy, and the rest follow from its files."""

import numpy as np

from warpsweep.errors import InputError
from warpsweep.store.files import notice_damage
from warpsweep.store.trial import Trial


def read_score(trial: Trial, key: str) -> float | None:
    """Such as `val_macro_f1`. A pruned trial's is from the epoch at which it stopped."""
    if (result := trial.result) is None:
        return None
    if key in result.model_fields_set or result.status not in ("finished", "pruned"):
        return result.score(key)
    if result.status == "finished" and key in ("val_balanced_accuracy", "val_macro_f1"):
        return _from_predictions(trial).get(key)
    rows = trial.folder.read_metrics(skip=result.epochs - 1) if key.startswith("val_") else []
    return rows[0].get(key) if rows else None


def _from_predictions(trial: Trial) -> dict[str, float]:
    try:
        if not (evaluation := trial.folder.read_evaluation()):
            return {}
    except InputError:
        notice_damage(trial.folder.path / "evaluation.npz", "some scores are unknown")
        return {}
    labels, said = evaluation["val_labels"], evaluation["val_predictions"]
    right, actual, predicted = (
        np.bincount(classes, minlength=max(labels.max(), said.max()) + 1)
        for classes in (labels[labels == said], labels, said)
    )
    seen = actual + predicted
    return {
        "val_balanced_accuracy": float(np.mean(right[actual > 0] / actual[actual > 0])),
        "val_macro_f1": float(np.mean(2 * right[seen > 0] / seen[seen > 0])),
    }
