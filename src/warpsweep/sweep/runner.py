"""Check a set of trials against their data and the machine, then train them all."""

import logging
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from loky import cpu_count

from warpsweep.config import Resources
from warpsweep.errors import InputError
from warpsweep.store import Result
from warpsweep.sweep import tasks
from warpsweep.sweep.dispatch import dispatch
from warpsweep.sweep.inputs import DataSummary, check_data, latest_dataset, save_preprocessors
from warpsweep.sweep.packs import plan_packs
from warpsweep.sweep.trial import Trial
from warpsweep.sweep.workers import Worker, worker_environment
from warpsweep.tracking import check_tracking

log = logging.getLogger(__name__)

# On the CPU, 16 trials already make the shared batches a negligible cost.
_CPU_PACK_SIZE = 16
_ACCELERATOR_PACK_SIZE = 64
_USABLE_MEMORY = 0.7


def run_trials(
    trials: Sequence[Trial], root: Path, resources: Resources, begin: Callable[[], None]
) -> None:
    """Train trials in `root`. Nothing is written before `begin`, which follows every check."""
    in_sweep = trials[0].folder.path != root
    threads = resources.threads or (1 if in_sweep else cpu_count())
    with ExitStack() as cleanup:

        def start_workers(gpus: Sequence[int | None]) -> list[Worker]:
            workers = [Worker(worker_environment(threads, gpu)) for gpu in gpus]
            for worker in workers:
                cleanup.callback(worker.stop)
                worker.submit(tasks.warm_up)
            return workers

        count = min(resources.workers or max(1, cpu_count() // threads), len(trials))
        workers = start_workers([None] * count)
        cleanup.callback(latest_dataset.cache_clear)
        for wandb in {trial.config.wandb for trial in trials}:
            check_tracking(wandb)
        data = check_data(trials)
        programs = {t.config.pack_key(): (t.config, data[t.config.data]) for t in trials}
        footprints = workers[0].submit(tasks.measure, programs).result()
        machine = workers[0].submit(tasks.describe_machine).result()

        memory = int(machine.memory * _USABLE_MEMORY)
        if machine.platform == "cpu":
            # Fewer workers, rather than none, when memory is short.
            largest = max(state + working for state, working in footprints.values())
            workers = workers[: max(1, memory // largest)]
            memory //= len(workers)
        else:
            for worker in workers:
                worker.stop()
            count = min(resources.workers or machine.devices, machine.devices, len(trials))
            workers = start_workers(range(count) if machine.platform == "gpu" else [None])

        on_accelerator = machine.platform != "cpu"
        vectorize = on_accelerator if resources.vectorize is None else resources.vectorize
        most = resources.pack_size or (_ACCELERATOR_PACK_SIZE if on_accelerator else _CPU_PACK_SIZE)
        fitting = _trials_that_fit(footprints, memory, vectorize=vectorize)
        most_by_key = {key: min(most, fit) for key, fit in fitting.items()}
        plan = plan_packs(trials, len(workers), most_by_key, vectorize=vectorize)

        begin()
        for trial in trials:
            trial.folder.write_config(trial.config)
        save_preprocessors(trials)
        latest_dataset.cache_clear()
        log.info(
            f"Training {len(trials)} trial(s) in {len(plan)} pack(s), on {len(workers)} "
            f"{machine.device_kind} worker(s), into {root}"
        )
        scratch = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        )
        packs = [
            tasks.Pack(
                members,
                vectorize,
                _unfinished(data[members[0].config.data], machine, threads),
                heartbeat=scratch / str(number),
            )
            for number, members in enumerate(plan)
        ]
        dispatch(packs, workers, root)


def _trials_that_fit(
    footprints: Mapping[str, tuple[int, int]], memory: int, *, vectorize: bool
) -> dict[str, int]:
    fitting = {}
    for key, (state, working) in footprints.items():
        if state + working > memory:
            raise InputError(
                f"one trial needs about {(state + working) / 2**30:.1f} GiB, and "
                f"{memory / 2**30:.1f} GiB is free. Lower train.batch_size, data.size or the "
                "model's widths"
            )
        fitting[key] = memory // (state + working) if vectorize else (memory - working) // state
    return fitting


def _unfinished(data: DataSummary, machine: tasks.Machine, threads: int) -> Result:
    return Result(
        status="failed",
        epochs=0,
        class_names=data.classes,
        data_fingerprint=data.fingerprint,
        versions=machine.versions,
        device=machine.device_kind,
        threads=threads,
    )
