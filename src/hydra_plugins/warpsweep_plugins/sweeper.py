"""hydra/sweeper=grid"""

from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf


class GridSweeper(Sweeper):
    """Every combination of the swept values. The command line overrides a preset's `params`."""

    def __init__(self, **settings: Any) -> None:
        """`expand_grid` reads and checks the settings in the config."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> Any:
        from warpsweep.sweep.grid import expand_grid
        from warpsweep.sweep.jobs import compose_jobs, is_packed

        assert self.hydra_context is not None
        assert self.config is not None
        assert self.launcher is not None
        grid = expand_grid(self.hydra_context.config_loader, self.config, arguments)
        if not is_packed(self.config.hydra.launcher):
            # Other launchers would meet a bad config only when its turn came.
            compose_jobs(self.hydra_context, self.config, grid, first_number=0)
        record = Path(self.config.hydra.sweep.dir, "multirun.yaml")
        OmegaConf.save(self.config, record)
        try:
            returns = self.launcher.launch(grid, initial_job_idx=0)
        finally:
            if list(record.parent.iterdir()) == [record]:  # Refused: leave the folder usable.
                record.unlink()
        for job in returns:
            _ = job.return_value  # Raises what the job raised.
        return [returns]
