"""What a Ray task or a Slurm job does: pass its work to a worker process of its own.

That worker gets the settings of a local one, so a trial ends on the same bits wherever it runs.
"""

import os
import socket
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from warpsweep.config import Resources
from warpsweep.errors import InputError
from warpsweep.execute import tasks
from warpsweep.execute.inputs import latest_dataset
from warpsweep.execute.lease import Lease
from warpsweep.execute.packs import Capacity, Cause, Failure, Machine, Pack, plan_capacity
from warpsweep.processes import Worker, warm_up, worker_environment

_SAVE_SECONDS = 60

# Ray runs task after task in one process, and they all use the same worker.
_workers: dict["Node", Worker] = {}
_running: dict[Worker, Future[Any]] = {}


class Findings(NamedTuple):
    machine: Machine
    footprints: tasks.Footprints


@dataclass(frozen=True)
class Node:
    """Made by the command, and used on the other machine."""

    threads: int
    working_dir: Path = field(default_factory=Path.cwd)
    warpsweep: str = field(default_factory=lambda: version("warpsweep"))

    def inspect(self, programs: tasks.Programs, lease: Lease) -> Findings | str:
        """What this machine offers, or why it cannot take part."""
        try:
            self._check_sweep_folder(lease)
            findings: Findings = self._in_worker(_inspect, programs)
            return findings
        except InputError as error:
            return f"on {socket.gethostname()}: {error}"

    def run_pack(self, pack: Pack) -> Failure | None:
        failure: Failure | None
        try:
            failure = self._in_worker(tasks.run_pack, pack)
        except Exception as error:
            failure = Failure.of(error, Cause.WORKER_LOST)
        if failure is not None:
            self.stop_worker()
        return failure

    def save(self) -> None:
        """Have the worker save its pack and stop."""
        for worker, future in list(_running.items()):
            with suppress(ProcessLookupError):
                worker.ask_to_stop()
            wait([future], _SAVE_SECONDS)

    def stop_worker(self) -> None:
        if worker := _workers.pop(self, None):
            worker.stop()

    def _check_sweep_folder(self, lease: Lease) -> None:
        if (theirs := version("warpsweep")) != self.warpsweep:
            raise InputError(f"warpsweep is {theirs}, not {self.warpsweep}. Install the same one")
        if not (lease.file.exists() and os.access(lease.folder, os.W_OK)):
            raise InputError(
                f"{lease.sweep} cannot be reached and written. The sweep's folder must be on "
                "storage that every node has at the same path"
            )

    def _in_worker(self, task: Callable[..., Any], argument: object) -> Any:
        if self not in _workers:
            with suppress(OSError):  # Only a model that lies in it needs it.
                os.chdir(self.working_dir)
            _workers[self] = Worker(worker_environment(self.threads))
        worker = _workers[self]
        worker.insist(warm_up)
        _running[worker] = worker.submit(task, argument)
        try:
            return _running[worker].result()
        finally:
            del _running[worker]


def _inspect(programs: tasks.Programs) -> Findings:
    for data, summary in {config.data: summary for config, summary in programs.values()}.items():
        try:
            same = latest_dataset(data).fingerprint == summary.fingerprint
        except (InputError, OSError) as error:
            raise InputError(f"{error}. Every node needs the data at the same path") from None
        if not same:
            raise InputError(f"the data in {data.path} is not what the command's machine has there")
    return Findings(tasks.describe_machine(), tasks.measure(programs))


def plan_remote_capacity(
    found: Findings | str, memory_a_job: float, workers: int, asked: Resources
) -> tuple[Machine, Capacity]:
    if isinstance(found, str):
        raise InputError(found)
    machine = found.machine
    if machine.platform == "cpu":  # The node's free memory is not all this job's.
        machine = machine._replace(memory=min(machine.memory, int(memory_a_job)))
    return machine, plan_capacity(found.footprints, machine, 1, asked)._replace(workers=workers)
