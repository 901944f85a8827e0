"""A search space: Hydra's sweep grammar as Optuna's distributions."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from hydra.core.override_parser.types import Override
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from warpsweep.errors import InputError
from warpsweep.sweep.grid import Axes, Grid, choices_of, count_of

Point = dict[str, Any]  # A value for each searched key.


class Space:
    """`seed` is not searched, which would pick a lucky one: each point trains on all its values."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        self.distributions = {
            key: _distribution(override)
            for key, override in axes.overrides.items()
            if override.is_sweep_override() and key != "seed"
        }
        if not self.distributions:
            raise InputError(
                "a search needs a key to search, such as 'optimizer.lr=tag(log,interval(1e-4,0.1))'"
            )
        seeds = axes.overrides.get("seed")
        if seeds and seeds.is_sweep_override() and not seeds.is_discrete_sweep():
            raise InputError("seed is not searched. List the seeds for every config: seed=0,1,2")
        self.seeds_a_point = count_of(seeds) if seeds else 1

    def grid_of(self, point: Point) -> Grid:
        """A trial for each seed."""
        options = [
            [f"{override.get_key_element()}={point[key]}"] if key in point else choices_of(override)
            for key, override in self._axes.overrides.items()
        ]
        return [self._axes.settle(trial) for trial in itertools.product(*options)]

    def edges(self) -> list[Point]:
        """Points that between them have every choice, and both ends of every range."""
        values = {
            key: one.choices if isinstance(one, CategoricalDistribution) else (one.low, one.high)
            for key, one in self.distributions.items()
        }
        count = max(map(len, values.values()))
        return [{key: own[n % len(own)] for key, own in values.items()} for n in range(count)]

    def rounded(self, point: Mapping[str, Any]) -> Point:
        """Short enough to read and type, and no coarser than a hundredth of the range."""

        def short(value: Any, span: BaseDistribution) -> Any:
            if not isinstance(span, FloatDistribution):
                return value
            narrowness = max(abs(span.low), abs(span.high)) / (span.high - span.low)
            digits = 12 if span.step else 3 + max(0, math.floor(math.log10(narrowness)))
            return min(max(float(f"{value:.{digits}g}"), span.low), span.high)

        return {key: short(point[key], span) for key, span in self.distributions.items()}


def _distribution(override: Override) -> Any:
    span: Any = override.value()
    log = "log" in getattr(span, "tags", ())
    try:
        if override.is_interval_sweep():
            if span.start >= span.end:
                raise ValueError("its start must be below its end")
            kind = IntDistribution if isinstance(span.start, int) else FloatDistribution
            return kind(span.start, span.end, log=log)
        if override.is_range_sweep() and not span.shuffle and span.step > 0:
            last = round(span.start + (count_of(override) - 1) * span.step, 12)
            whole = all(isinstance(n, int) for n in (span.start, span.step))
            if last > span.start and whole:
                return IntDistribution(span.start, last, log=log, step=span.step)
            if last > span.start:
                return FloatDistribution(span.start, last, log=log, step=span.step)
    except ValueError as error:
        raise InputError(f"{override.input_line} cannot be searched: {error}") from None
    return CategoricalDistribution([line.partition("=")[2] for line in choices_of(override)])
