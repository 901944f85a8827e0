"""Where packs run: on this machine, on Ray or on Slurm."""

from collections.abc import Mapping
from concurrent.futures import Future
from importlib import import_module
from typing import Protocol

from warpsweep.config import RayResources, Resources, SlurmResources
from warpsweep.errors import InputError
from warpsweep.sweep.failures import Failure
from warpsweep.sweep.lease import Lease
from warpsweep.sweep.packs import Capacity, Machine, Pack
from warpsweep.sweep.tasks import Programs

_EXTRAS: Mapping[type[Resources], str] = {RayResources: "ray", SlurmResources: "slurm"}


class Executor(Protocol):
    def survey(self, programs: Programs, lease: Lease) -> tuple[Machine, Capacity]:
        """Check that workers can run these programs, and learn how many trials they can hold."""

    def submit(self, pack: Pack) -> Future[Failure | None]:
        """The future raises if the pack's worker is lost."""

    def close(self) -> None:
        """End every worker and job, without waiting."""


def open_executor(resources: Resources, threads: int, most_trials: int) -> Executor:
    name = _EXTRAS.get(type(resources), "local")
    try:
        module = import_module(f"{__name__}.on_{name}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"hydra/launcher={name} needs the package {error.name}. Install warpsweep with its "
            f"{name} extra: pip install '.[{name}]' in its folder"
        ) from None
    executor: Executor = module.start(resources, threads, most_trials)
    return executor
