"""Packs on this machine: one worker process a core, or one a GPU."""

from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

from loky import cpu_count

from warpsweep.config import Resources
from warpsweep.execute import tasks
from warpsweep.execute.lease import Lease
from warpsweep.execute.packs import Capacity, Cause, Failure, Machine, Pack, plan_capacity
from warpsweep.processes import Worker, start_worker, warm_up


class LocalExecutor:
    def __init__(self, resources: Resources, threads: int, most_trials: int) -> None:
        self._resources, self._threads, self._most_trials = resources, threads, most_trials
        self._most = min(resources.workers or max(1, cpu_count() // threads), most_trials)
        # Started now, so that they import JAX while the data loads.
        self.workers = [start_worker(threads) for _ in range(self._most)]
        self._machine: Machine | None = None
        self._pool = ThreadPoolExecutor(1)

    def inspect(self, programs: tasks.Programs, lease: Lease) -> tuple[Machine, Capacity]:
        footprints = self.workers[0].insist(tasks.measure, programs)
        if self._machine is None:
            self._machine = self.workers[0].insist(tasks.describe_machine)
            if self._machine.gpus:  # The first worker has opened them all, so none is kept.
                self._keep_workers(0)
        capacity = plan_capacity(footprints, self._machine, self._most, self._resources)
        self._keep_workers(min(capacity.workers, self._most_trials))
        return self._machine, capacity._replace(workers=len(self.workers))

    def submit(self, pack: Pack) -> Future[Failure | None]:
        return self._pool.submit(self._run_on_idle_worker, pack)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        for worker in self.workers:
            worker.stop()

    def _keep_workers(self, count: int) -> None:
        assert self._machine is not None
        while len(self.workers) > count:
            self.workers.pop().stop()
        for number in range(len(self.workers), count):
            self.workers.append(start_worker(self._threads, number if self._machine.gpus else None))
        self._pool.shutdown()
        self._pool = ThreadPoolExecutor(max(1, count))
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in self.workers:
            self._idle.put(worker)

    def _run_on_idle_worker(self, pack: Pack) -> Failure | None:
        worker, reusable = self._idle.get(), False
        try:
            worker.insist(warm_up)  # A death while idle or starting is no fault of this pack.
            failure = worker.submit(tasks.run_pack, pack).result()
            reusable = failure is None or failure.cause is Cause.LEASE_ENDED
            # An error on a GPU can spoil its context for good.
            reusable |= (
                failure is not None and failure.cause is Cause.EXCEPTION and not pack.vectorize
            )
            return failure
        finally:
            if not reusable:
                worker.restart()
            self._idle.put(worker)


start = LocalExecutor
