"""Packs as Ray tasks. Ray places them, and runs again those of a node that it loses."""

import logging
import os
import secrets
import site
import socket
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from loky import cpu_count

from warpsweep.cache import cache_folder
from warpsweep.config import RayResources
from warpsweep.errors import InputError
from warpsweep.execute.lease import Lease
from warpsweep.execute.packs import Capacity, Failure, Machine, Pack
from warpsweep.execute.remote import Node, plan_remote_capacity
from warpsweep.execute.tasks import Programs
from warpsweep.processes import environment

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5
_RETRIES = 5
# Ray keeps the first token that it reads for as long as the process lives.
_LOCAL_TOKEN = secrets.token_hex(32)


class RayExecutor:
    def __init__(self, resources: RayResources, threads: int, most_trials: int) -> None:
        self._resources, self._node = resources, Node(threads)
        self._cleanup = ExitStack()
        self._ray = self._connect(resources.address or os.environ.get("RAY_ADDRESS"))
        has_gpus = self._ray.cluster_resources().get("GPU", 0) > 0
        gpus = int(has_gpus) if resources.gpus is None else resources.gpus
        self._needs = {"CPU": threads, **({"GPU": gpus} if gpus else {})}
        self._options = {"num_cpus": threads, "num_gpus": gpus, "max_retries": _RETRIES}
        self._run_pack = self._ray.remote(**self._options)(Node.run_pack)

    def inspect(self, programs: Programs, lease: Lease) -> tuple[Machine, Capacity]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = [node for node in self._ray.nodes() if node["Alive"] and self._slots(node)]
        if not nodes:
            wanted = " and ".join(f"{count} {name}" for name, count in self._needs.items())
            raise InputError(f"no node of the Ray cluster has {wanted}, which a pack needs")
        inspect = self._ray.remote(**self._options)(Node.inspect)
        # Soft, so that a node that is lost just now is no error.
        places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
        found = self._ray.get(
            [
                inspect.options(scheduling_strategy=place).remote(self._node, programs, lease)
                for place in places
            ]
        )
        memory = min(node["Resources"]["memory"] / self._slots(node) for node in nodes)
        workers = self._resources.workers or sum(map(self._slots, nodes))
        plans = [plan_remote_capacity(one, memory, workers, self._resources) for one in found]
        if len({str(machine.versions) for machine, _ in plans}) > 1:
            log.warning("the nodes' library versions differ, so a trial's bits depend on its node")
        self._pool = (
            ThreadPoolExecutor(self._resources.workers) if self._resources.workers else None
        )
        return min(plans, key=lambda plan: plan[0].memory)

    def submit(self, pack: Pack) -> Future[Failure | None]:
        def run() -> Any:
            return self._run_pack.remote(self._node, pack).future()

        return self._pool.submit(lambda: run().result()) if self._pool else run()

    def close(self) -> None:
        self._cleanup.close()

    def _slots(self, node: dict[str, Any]) -> int:
        return int(min(node["Resources"].get(key, 0) // n for key, n in self._needs.items()))

    def _connect(self, address: str | None) -> Any:
        local = address in (None, "local")
        with environment(self._private_environment() if local else {}):
            import ray  # Late, as it reads its environment on import.

            if ray.is_initialized():  # By the program that called warpsweep.
                return ray
            quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
            self._cleanup.callback(ray.shutdown)
            try:
                if local:
                    quiet |= {"include_dashboard": False, "object_store_memory": 2**27}
                    ray.init("local", num_cpus=cpu_count(), **quiet)
                else:
                    _knock(str(address))
                    ray.init(address, **quiet)
            except BaseException as error:
                self.close()
                if isinstance(error, OSError | ValueError | ray.exceptions.RayError):
                    raise InputError(
                        f"Ray at {address or 'local'} cannot be used: {error}"
                    ) from None
                raise
        return ray

    def _private_environment(self) -> dict[str, str]:
        """For a Ray that listens on loopback only, and reports to no one.

        Even with usage statistics off, Ray calls the clouds' metadata addresses unless its home
        folder describes a cluster.
        """
        home = self._cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        return {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "WARPSWEEP_CACHE": str(cache_folder()),
            "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _LOCAL_TOKEN),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
        }


def _knock(address: str) -> None:
    """Ray would retry an address where nothing listens for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if port.isdecimal():
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()


start = RayExecutor
