"""Trial folders as a pandas table."""

from collections.abc import Sequence
from pathlib import Path

from pandas import DataFrame

from warpsweep.analysis.settings import key_label, swept_keys
from warpsweep.analysis.trials import read_trials
from warpsweep.config.flat import flatten
from warpsweep.errors import InputError

_RESULTS = {"status": "str", "epochs": "Int64", "val_accuracy": float, "test_accuracy": float}


def results_table(folders: Sequence[Path]) -> DataFrame:
    if not folders:
        raise InputError("name the folder of at least one trial or sweep")
    trials = read_trials(folders)
    settings = [flatten(trial.config.as_dict()) for trial in trials]
    rows = [
        {key_label(key): value for key, value in own.items()}
        | {name: getattr(trial.result, name, None) for name in _RESULTS}
        | {"status": trial.status, "folder": str(trial.folder.path.absolute())}
        for trial, own in zip(trials, settings, strict=True)
    ]
    table = DataFrame(rows).astype(_RESULTS)
    # pandas shows the two ends of a wide table, so what varies comes first and the results last.
    first, last = map(key_label, swept_keys(settings)), ["folder", *_RESULTS]
    return table[[*dict.fromkeys([*first, *table.columns.drop(last)]), *last]]
