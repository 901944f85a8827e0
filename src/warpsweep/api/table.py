"""Trial folders as a pandas table."""

from collections.abc import Sequence
from pathlib import Path

from pandas import DataFrame

from warpsweep.analysis.settings import flat_settings, key_label, swept_keys
from warpsweep.analysis.trials import read_trials, status_of
from warpsweep.errors import InputError
from warpsweep.store.scores import read_score


def results_table(folders: Sequence[Path]) -> DataFrame:
    if not folders:
        raise InputError("name the folder of at least one trial or sweep")
    trials = read_trials(folders)
    settings = [flat_settings(trial.config.as_dict()) for trial in trials]
    names = dict.fromkeys(name for trial in trials for name in ["loss", *trial.config.all_metrics])
    scores = [f"{split}_{name}" for name in names for split in ("val", "test")]
    rows = [
        {key_label(key): value for key, value in own.items()}
        | {"folder": str(trial.folder.path.absolute()), "status": status_of(trial)}
        | {"epochs": trial.result and trial.result.epochs}
        | {key: read_score(trial, key) for key in scores}
        for trial, own in zip(trials, settings, strict=True)
    ]
    kinds = {"status": "str", "epochs": "Int64", **dict.fromkeys(scores, float)}
    table = DataFrame(rows).astype(kinds)
    # pandas shows the two ends of a wide table, so what varies comes first and the outcome last.
    first = map(key_label, swept_keys(settings))
    last = ["folder", "status", "epochs", "val_accuracy", "test_accuracy"]
    middle = [*table.columns.drop([*last, *scores]), *(key for key in scores if key not in last)]
    return table[[*dict.fromkeys([*first, *middle]), *last]]
