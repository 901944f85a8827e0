"""A grid: every combination of the swept values, as one list of overrides a trial."""

import itertools
import math
from collections.abc import Sequence

from warpsweep.compose.axes import MAX_TRIALS, Axes, Grid
from warpsweep.config.slots import SCHEDULE_OF
from warpsweep.errors import InputError
from warpsweep.store import Trial


def expand_grid(axes: Axes) -> Grid:
    for axis in axes.values():
        if axis.is_continuous:
            raise InputError(
                f"{axis.line} is a continuous range. Give a grid its values, or search it with "
                "hydra/sweeper=tpe"
            )
    size = math.prod(axis.count() for axis in axes.values())
    if size > MAX_TRIALS:
        raise InputError(f"the grid has {size:,} trials, and the limit is {MAX_TRIALS:,}")
    if "sweep" in axes and size == 1 and not axes.params:
        raise InputError(f"{axes['sweep'].line} sweeps nothing: it has no hydra.sweeper.params")
    grid, seen = [], set()
    for given in itertools.product(*(axis.choices() for axis in axes.values())):
        trial = axes.settle(given)
        # Twins that the user wrote stay, and are refused.
        if len(trial) >= len(given) or tuple(trial) not in seen:
            grid.append(trial)
        seen.add(tuple(trial))
    return grid


def refuse_idle_schedule_keys(trials: Sequence[Trial]) -> None:
    """`++` insists on one, as a report does to give a config exactly."""
    given = {line.partition("=")[0] for trial in trials for line in trial.overrides}
    used = {trial.config.optimizer.schedule.target for trial in trials}
    for key, schedule in SCHEDULE_OF.items():
        if key in given and schedule not in used:
            raise InputError(f"{key} has no effect without optimizer.schedule={schedule}")
