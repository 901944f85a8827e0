"""Check a set of trials against their data and the machine, then train them all."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from loky import cpu_count

from warpsweep.config import DataConfig, Resources
from warpsweep.store import Result
from warpsweep.sweep import tasks
from warpsweep.sweep.dispatch import dispatch
from warpsweep.sweep.inputs import DataSummary, check_data, latest_dataset, save_preprocessors
from warpsweep.sweep.packs import plan_capacity, plan_packs
from warpsweep.sweep.trial import Trial
from warpsweep.sweep.workers import Worker, worker_environment
from warpsweep.tracking import check_tracking

log = logging.getLogger(__name__)


def run_trials(
    trials: Sequence[Trial], root: Path, resources: Resources, begin: Callable[[], None]
) -> None:
    """Train trials in `root`. Nothing is written before `begin`, which follows every check."""
    in_sweep = trials[0].folder.path != root
    threads = resources.threads or (1 if in_sweep else cpu_count())
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(TemporaryDirectory()))
        cleanup.callback(latest_dataset.cache_clear)

        def start_worker(gpu: int | None = None) -> Worker:
            worker = Worker(worker_environment(threads, gpu))
            cleanup.callback(worker.stop)
            worker.submit(tasks.warm_up)
            return worker

        # Started now, so that they import JAX while the data loads.
        cpu_workers = min(resources.workers or max(1, cpu_count() // threads), len(trials))
        workers = [start_worker() for _ in range(cpu_workers)]
        for wandb in {trial.config.wandb for trial in trials}:
            check_tracking(wandb)
        data = check_data(trials)
        programs = {t.config.program_key(): (t.config, data[t.config.data]) for t in trials}
        footprints = workers[0].submit(tasks.measure, programs).result()
        machine = workers[0].submit(tasks.describe_machine).result()
        capacity = plan_capacity(footprints, machine, cpu_workers, resources)

        # The first worker has opened every GPU, so none is kept where there are any.
        for worker in workers[0 if machine.gpus else capacity.workers :]:
            worker.stop()
        workers = workers[: capacity.workers]
        if machine.gpus:
            workers = [start_worker(gpu) for gpu in range(min(capacity.workers, len(trials)))]

        begin()
        for trial in trials:
            trial.folder.create(trial.config, trial.overrides, {})
        save_preprocessors(trials, data)
        latest_dataset.cache_clear()
        unfinished = _unfinished_results(data, machine, threads)
        packs = [
            tasks.Pack(pack, capacity.vectorize, unfinished[pack[0].config.data], scratch / str(n))
            for n, pack in enumerate(plan_packs(trials, capacity))
        ]
        log.info(
            f"Training {len(trials)} trial(s) in {len(packs)} pack(s), on {len(workers)} "
            f"{machine.device_kind} worker(s), into {root}"
        )
        dispatch(packs, workers, root)


def _unfinished_results(
    data: Mapping[DataConfig, DataSummary], machine: tasks.Machine, threads: int
) -> dict[DataConfig, Result]:
    return {
        config: Result(
            status="failed",
            epochs=0,
            class_names=summary.classes,
            image_shape=summary.train_shape[1:],
            data_fingerprint=summary.fingerprint,
            versions=machine.versions,
            device=machine.device_kind,
            threads=threads,
        )
        for config, summary in data.items()
    }
