"""Which configs are beaten beyond the luck of their seeds. docs/report.md gives the method."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ERROR_RATE = 0.05
# What the other configs' variances may add to a config's degrees of freedom. More would find
# smaller gaps, but would pass the error rate when a noisy config's few seeds happen to agree.
_MOST_BORROWED = 4
# Only this many leaders challenge the rest, which keeps the work linear and errs towards a tie.
_CHALLENGERS = 64
_ROUNDING = 1e-14  # A variance below this is that of equal numbers.


def interval(scores: Sequence[float], resolution: float) -> tuple[float, float] | None:
    """Student's 95% interval for the mean. `resolution` is what one image adds to a score."""
    if len(scores) < 2:
        return None
    from scipy.special import stdtrit  # scipy.stats has the same, but takes a second to import.

    # Seeds that get the same count of images right do not prove that seeds make no difference.
    spread = stdev(scores) or resolution / 2
    margin = float(stdtrit(len(scores) - 1, 1 - ERROR_RATE / 2)) * spread
    margin /= len(scores) ** 0.5
    return fmean(scores) - margin, fmean(scores) + margin


def beaten(configs: Sequence[Mapping[int, float]], resolution: float) -> list[bool]:
    """Whether another config beats each. A config maps two or more seeds to their scores,
    which are higher for the better config and about 1 in size.

    The chance of naming any config that is truly the best, or level with it, is `ERROR_RATE`.
    """
    if len(configs) < 2:
        return [False] * len(configs)
    means = np.array([fmean(config.values()) for config in configs])
    leaders = np.argsort(-means, kind="stable")[:_CHALLENGERS]
    least_variance = (resolution / 2) ** 2
    both = np.fmin(
        _unpaired(configs, means, leaders, least_variance),
        _paired(configs, leaders, least_variance),
    )
    p_values = np.where(means[leaders, None] > means, both, 1).min(axis=0)
    # Bonferroni over the two tests and over every rival, since any of them might have led.
    p_values *= 2 * (len(configs) - 1)
    # Holm's steps over the configs.
    order = np.argsort(p_values, kind="stable")
    passed = p_values[order] * np.arange(len(configs), 0, -1) <= ERROR_RATE
    return [bool(v) for v in np.logical_and.accumulate(passed)[np.argsort(order)]]


def _unpaired(
    configs: Sequence[Mapping[int, float]], means: Floats, leaders: NDArray[np.intp], least: float
) -> Floats:
    """Welch's one-sided p-values, a row a leader and a column a config."""
    from scipy.special import stdtr

    counts = np.array([len(config) for config in configs], float)
    own = np.array([np.var(list(config.values()), ddof=1) for config in configs])
    variance, freedom = _floored(own, counts - 1, least, lenders=len(configs) - 2)
    error = variance / counts
    total = error[leaders, None] + error
    freedom = total**2 / ((error**2 / freedom)[leaders, None] + error**2 / freedom)
    return np.asarray(stdtr(freedom, (means - means[leaders, None]) / np.sqrt(total)))


def _paired(
    configs: Sequence[Mapping[int, float]], leaders: NDArray[np.intp], least: float
) -> Floats:
    """One-sided p-values of the differences on shared seeds; 1 where fewer than two are shared."""
    from scipy.special import stdtr

    seeds = sorted({seed for leader in leaders for seed in configs[leader]})
    table = np.array([[config.get(seed, np.nan) for seed in seeds] for config in configs])
    has, values = np.isfinite(table).astype(float), np.nan_to_num(table)
    shared = has[leaders] @ has.T
    usable = (shared >= 2) & (leaders[:, None] != np.arange(len(configs)))
    sums = values[leaders] @ has.T - has[leaders] @ values.T
    squares = values[leaders] ** 2 @ has.T + has[leaders] @ values.T**2
    squares -= 2 * values[leaders] @ values.T
    counts, gaps = shared[usable], sums[usable] / shared[usable]
    own = (squares[usable] - counts * gaps**2) / (counts - 1)
    variance, freedom = _floored(own, counts - 1, 2 * least, lenders=len(configs) - 2)
    p_values = np.ones(shared.shape)
    p_values[usable] = stdtr(freedom, -gaps / np.sqrt(variance / counts))
    return p_values


def _floored(own: Floats, freedom: Floats, least: float, lenders: int) -> tuple[Floats, Floats]:
    """Variances raised to the typical one, and their degrees of freedom.

    The median ignores a few wild configs. Those whose seeds agree exactly, as when a net guesses
    one class, say nothing of the others. A variance far above the median borrows next to nothing.
    """
    from scipy.special import chdtri

    varies = own > _ROUNDING
    unbiased = own[varies] * freedom[varies] / chdtri(freedom[varies], 0.5)
    typical = float(np.median(unbiased)) if varies.any() else least
    variance = np.maximum(own, typical)
    # Two seeds agree by chance so often that they may borrow only one degree.
    borrowed = np.where(freedom > 1, _MOST_BORROWED, 1).clip(max=lenders)
    return variance, freedom + borrowed * typical / variance
