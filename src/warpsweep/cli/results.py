"""What a command prints when it ends."""

import logging
from contextlib import suppress
from pathlib import Path

from warpsweep.analysis.ranking import rank
from warpsweep.analysis.trials import describe_data, read_trials, split_by_data, status_of
from warpsweep.cli.presenting import present
from warpsweep.compose.defaults import bundled_defaults
from warpsweep.config.code import Code
from warpsweep.errors import InputError
from warpsweep.store import Result, Trial, TrialFolder
from warpsweep.sweep.folder import resume_command
from warpsweep.text import percent, short_path, visible

log = logging.getLogger(__name__)


def conclude(root: Path) -> int:
    """Print the outcome of the trials in `root`, and return the exit status."""
    trials = read_trials([root])
    if trials[0].folder.path == root and trials[0].result:
        _print_trial(root, trials[0].result)
    else:
        parts = split_by_data(trials)
        for name, data in describe_data(parts).items():
            if len(parts) > 1:
                print(f"\nData {name} ({data}) is ranked apart from the other data.")
            try:
                present(
                    rank(parts[name], bundled_defaults()),
                    [root],
                    data=name if len(parts) > 1 else None,
                )
            except Exception as error:  # The training went well, whatever became of its report.
                log.warning(f"the report could not be written: {error}")
    if failed := sum(status_of(trial) == "failed" for trial in trials):
        log.info(f"To try the {failed} failed trial(s) again: {resume_command(root)}")
    return int(failed > 0)


def print_comparison(original: TrialFolder, rerun: TrialFolder) -> None:
    """Say whether a rerun of an unchanged config reproduced the weights."""
    before, after = original.read_result(), rerun.read_result()
    if not (before and after and before.params_sha256 and after.params_sha256):
        return
    if before.status == "pruned":
        print(
            f"{original.path} was pruned at epoch {before.epochs}, so its weights are earlier ones."
        )
    elif before.params_sha256 == after.params_sha256:
        print(f"The weights equal those of {original.path}, bit for bit.")
    elif _settings_of(original) == _settings_of(rerun):
        then, now = _circumstances(original, before), _circumstances(rerun, after)
        changes = [
            f"{key} {then[key]} to {now.get(key)}" for key in then if then[key] != now.get(key)
        ]
        if before.format < after.format:
            changes.append(
                "the order of some arithmetic in warpsweep, and your own dropout's masks"
            )
        cause = ", ".join(changes) or "nothing recorded; another processor or a GPU can do this"
        print(f"The weights differ from those of {original.path}. Changed: {cause}.")


def _settings_of(folder: TrialFolder) -> str:
    return folder.read_config().map_components(lambda one: one.with_code(Code(), None)).trial_key()


def _circumstances(folder: TrialFolder, result: Result) -> dict[str, object]:
    """All else that is recorded and that the weights depend on."""
    files: dict[str, object] = {}
    with suppress(InputError):  # Format 1 saved no code, and has its digests among the versions.
        for one in Trial.read(folder).runnable().config.components().values():
            files |= one.code_files.file_digests()
    return {**files, **result.versions, "device": result.device, "threads": result.threads}


def _print_trial(folder: Path, result: Result) -> None:
    outcome = f"{result.status} after {result.epochs} epoch(s)"
    if result.status == "finished":
        outcome += f", validation accuracy {percent(result.val_accuracy)}"
        outcome += f", test accuracy {percent(result.test_accuracy)}"
    elif result.status == "diverged":
        outcome += ". Try a lower optimizer.lr"
    print(f"{visible(short_path(folder))}: {outcome}")
