"""hydra/launcher=packed, ray and slurm, as other sweepers see it. Ours run the loop themselves."""

from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class PackedLauncher(Launcher):
    """Checks all the jobs it is given, then trains them in packs on every core or GPU."""

    def __init__(self, **resources: Any) -> None:
        """The command reads the resources from the config, as it must for a single run."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._train_grid = task_function

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        return [job.returned() for job in self._train_grid(job_overrides)]
