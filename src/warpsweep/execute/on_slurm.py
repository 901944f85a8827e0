"""Packs as Slurm jobs, through submitit. A job that is pre-empted or out of time requeues."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import submitit
from loky import cpu_count
from submitit.core.utils import FailedJobError, UncompletedJobError

from warpsweep.config import SlurmResources
from warpsweep.errors import InputError
from warpsweep.execute.lease import Lease
from warpsweep.execute.packs import Capacity, Cause, Failure, Machine, Pack
from warpsweep.execute.remote import Node, plan_remote_capacity
from warpsweep.execute.tasks import Programs
from warpsweep.store import SweepFolder

log = logging.getLogger(__name__)

_JOBS_AT_ONCE = 16
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 600


class _Job:
    """Trial folders hold all of a job's state, so a requeued job is just the same call."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def __call__(self, method: Callable[..., Any], *arguments: object) -> Any:
        try:
            returned = method(self._node, *arguments)
        finally:
            self._node.stop_worker()
        if isinstance(returned, Failure) and returned.cause is Cause.SIGNAL:
            # Pre-emption begins with SIGTERM. To return now would pass for the job's end, so wait
            # for the signal that requeues it, or for Slurm to kill it.
            time.sleep(_GRACE_SECONDS)
        return returned

    def checkpoint(self, *arguments: object) -> Any:
        self._node.save()
        return submitit.helpers.DelayedSubmission(self, *arguments)


class SlurmExecutor:
    def __init__(self, resources: SlurmResources, threads: int, most_trials: int) -> None:
        if resources.cluster == "slurm" and not shutil.which("sbatch"):
            raise InputError(
                "hydra/launcher=slurm needs sbatch, which is not on this machine's PATH. To try "
                "it here without Slurm, add hydra.launcher.cluster=local"
            )
        self._resources, self._node = resources, Node(threads)
        usual = _JOBS_AT_ONCE if resources.cluster == "slurm" else max(1, cpu_count() // threads)
        self._workers = resources.workers or usual
        self._pool = ThreadPoolExecutor(self._workers)
        self._closed = threading.Event()
        self._submitit_in_use = threading.Lock()

    def inspect(self, programs: Programs, lease: Lease) -> tuple[Machine, Capacity]:
        self._submitit = self._configure(lease)
        log.info("Checking the sweep's folder and the data from a job")
        try:
            found = self._pool.submit(self._call, Node.inspect, programs, lease).result()
        except (FailedJobError, UncompletedJobError) as error:
            cause = error.__cause__ or error
            said = str(getattr(cause, "stderr", None) or cause).strip()
            raise InputError(
                f"a first job did not run. The nodes need {lease.sweep} and this Python "
                f"environment at the same paths, and Slurm must accept the job's options.\n{said}"
            ) from None
        memory = self._resources.mem_gb * 2**30
        return plan_remote_capacity(found, memory, self._workers, self._resources)

    def submit(self, pack: Pack) -> Future[Failure | None]:
        return self._pool.submit(self._call, Node.run_pack, pack)

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)

    def _configure(self, lease: Lease) -> Any:
        asked = self._resources
        executor = submitit.AutoExecutor(
            SweepFolder(lease.sweep).records / "slurm",
            asked.cluster,
            slurm_max_num_timeout=asked.max_timeouts,
            local_max_num_timeout=asked.max_timeouts,
        )
        executor.update_parameters(
            name="warpsweep",
            timeout_min=asked.timeout_min,
            mem_gb=asked.mem_gb,
            cpus_per_task=self._node.threads,
            gpus_per_node=asked.gpus or None,
            slurm_partition=asked.partition,
            slurm_account=asked.account,
            slurm_setup=list(asked.setup),
            slurm_additional_parameters=asked.sbatch,
        )
        return executor

    def _call(self, *arguments: object) -> Any:
        with self._submitit_in_use:
            job = self._submitit.submit(_Job(self._node), *arguments)
        while not self._closed.wait(_POLL_SECONDS):
            with self._submitit_in_use:
                done = job.done()
            if done:
                return job.result()
        job.cancel(check=False)
        raise CancelledError


start = SlurmExecutor
