"""hydra/sweeper=grid, tpe and random"""

from functools import partial
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    """Every combination of the swept values. The command line overrides a preset's `params`."""

    def __init__(self, **settings: Any) -> None:
        """The command has read and checked the settings in the config."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._loader, self._master = hydra_context.config_loader, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> Any:
        from warpsweep.sweep.grid import expand_grid
        from warpsweep.sweep.launching import current

        launching, grid = current.get(), expand_grid(self._loader, self._master, arguments)
        return [
            launching.launch(launching.compose(self._loader, self._master, grid), self.launcher)
        ]


class SearchSweeper(GridSweeper):
    """Configs that Optuna proposes, a batch at a time."""

    def sweep(self, arguments: list[str]) -> Any:
        from warpsweep.sweep.grid import Axes
        from warpsweep.sweep.launching import current
        from warpsweep.sweep.search import Search

        launching, axes = current.get(), Axes(self._loader, self._master, arguments)
        search = Search(launching, axes, partial(launching.compose, self._loader, self._master))
        search.run(partial(launching.launch, launcher=self.launcher))
