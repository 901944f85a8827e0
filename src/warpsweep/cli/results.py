"""What a command prints when it ends."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from rich import box
from rich.console import Console
from rich.table import Table

from warpsweep.analysis.ranking import ConfigResults, rank_configs
from warpsweep.store import Result, TrialFolder, find_trials

_MOST_ROWS = 60


def conclude(root: Path) -> int:
    """Print the outcome of the trials in `root`, and return the exit status."""
    configs = rank_configs(find_trials(root))
    results = {folder: result for config in configs for folder, result in config.results.items()}
    if TrialFolder(root) in results:
        _print_trial(root, results[TrialFolder(root)])
    else:
        _print_sweep(root, configs)
    return int(any(result.status == "failed" for result in results.values()))


def print_comparison(original: TrialFolder, rerun: TrialFolder) -> None:
    """Say whether a rerun of an unchanged config reproduced the weights."""
    before, after = original.read_result(), rerun.read_result()
    if not (before and after and before.params_sha256 and after.params_sha256):
        return
    if before.params_sha256 == after.params_sha256:
        print(f"The weights equal those of {original.path}, bit for bit.")
    elif len({f.read_config().model_dump_json(exclude={"wandb"}) for f in (original, rerun)}) == 1:
        then, now = (
            {**r.versions, "device": r.device, "threads": r.threads} for r in (before, after)
        )
        changes = [
            f"{key} {then.get(key)} to {now[key]}" for key in now if then.get(key) != now[key]
        ]
        cause = ", ".join(changes) or "nothing recorded; another processor or a GPU can do this"
        print(f"The weights differ from those of {original.path}. Changed: {cause}.")


def _print_trial(folder: Path, result: Result) -> None:
    outcome = f"{result.status} after {result.epochs} epoch(s)"
    if result.val_accuracy is not None:
        outcome += f", validation accuracy {result.val_accuracy:.2%}"
        outcome += f", test accuracy {result.test_accuracy:.2%}"
    elif result.status == "diverged":
        outcome += ". Try a lower optimizer.lr"
    print(f"{_shown(folder)}: {outcome}")


def _print_sweep(root: Path, configs: Sequence[ConfigResults]) -> None:
    settings = [dict(override.partition("=")[::2] for override in c.overrides) for c in configs]
    keys = list(dict.fromkeys(key for own in settings for key in own))
    table = Table(
        *keys, "val accuracy", "over seeds", "trials", box=box.SIMPLE_HEAD, pad_edge=False
    )
    for config, own in zip(configs[:_MOST_ROWS], settings, strict=False):
        accuracies = config.accuracies
        statuses = Counter(r.status for r in config.results.values() if r.status != "finished")
        notes = [f"{min(accuracies):.2%} to {max(accuracies):.2%}"] if accuracies[1:] else []
        notes += [f"{count} {status}" for status, count in statuses.items()]
        table.add_row(
            *(own.get(key, "") for key in keys),
            f"{fmean(accuracies):.2%}" if accuracies else "-",
            ", ".join(notes) or "one seed",
            " ".join(os.path.relpath(folder.path, root) for folder in config.results),
        )
    # Values are the user's text, not markup. Squeezed to a narrow terminal, they would be cut off.
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)
    if len(configs) > _MOST_ROWS:
        print(f"{len(configs) - _MOST_ROWS} more configs are in {_shown(root)}")
    if configs and configs[0].accuracies:
        first = next(f for f, result in configs[0].results.items() if result.status == "finished")
        print(f"Rerun the top row: warpsweep rerun {shlex.quote(_shown(first.path))}")


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
