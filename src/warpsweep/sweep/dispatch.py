"""Hand packs to workers, and follow their trial folders to show progress and feed W&B."""

import logging
import traceback
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from pathlib import Path

from warpsweep.sweep.progress import ProgressDisplay
from warpsweep.sweep.tasks import Pack, run_pack
from warpsweep.sweep.trial import Trial
from warpsweep.sweep.workers import Worker
from warpsweep.tracking import Mirror

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


def dispatch(packs: Sequence[Pack], workers: Sequence[Worker], root: Path) -> None:
    trials = [trial for pack in packs for trial in pack.trials]
    waiting, idle = deque(packs), list(workers)
    running: dict[Future[None], tuple[Pack, Worker]] = {}
    with (
        Mirror(root, {trial.folder: trial.overrides for trial in trials}) as mirror,
        ProgressDisplay(len(trials), sum(t.config.train.epochs for t in trials)) as progress,
        ExitStack() as stop_first,
    ):
        # On Ctrl-C, the folders must stand still before the mirror takes its last look at them.
        for worker in workers:
            stop_first.callback(worker.stop)
        while waiting or running:
            while waiting and idle:
                pack, worker = waiting.popleft(), idle.pop()
                running[worker.submit(run_pack, pack)] = pack, worker
                for trial in pack.trials:
                    mirror.follow(trial.folder, trial.config)
            for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                pack, worker = running.pop(future)
                if error := future.exception():
                    _record_failure(pack, error)
                    worker.restart()
                idle.append(worker)
                for trial in pack.trials:
                    progress.end_trial(trial)
            for pack, _ in running.values():
                with suppress(FileNotFoundError, ValueError):  # Not yet written, or half written.
                    epochs = float(pack.heartbeat.read_text())
                    progress.set_epochs(pack.trials, epochs)


def _record_failure(pack: Pack, error: BaseException) -> None:
    summary = f"{type(error).__name__}: {error}".splitlines()[0]
    hit = [trial for trial in pack.trials if trial.folder.read_result() is None]
    log.error(f"{len(hit)} trial(s) failed. {summary}\nSee error.log in {_folders(hit)}")
    for trial in hit:
        trial.folder.write_error_log("".join(traceback.format_exception(error)))
        known = {"error": summary, "epochs": len(trial.folder.read_metrics())}
        trial.folder.write_result(pack.unfinished.model_copy(update=known))


def _folders(trials: Sequence[Trial]) -> str:
    return ", ".join(str(trial.folder.path) for trial in trials)
