"""The verdicts' error rate and power, in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from warpsweep.analysis.significance import beaten, interval

SD = 0.002


def simulate(sweeps, spreads, seeds, gap=0.0, seed_effect=0.0, images=10**6):
    """Which configs each sweep calls worse. The last one truly is, by `gap`; all in SDs."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(sweeps, len(spreads), seeds)) * np.array(spreads)[:, None]
    noise += seed_effect * rng.normal(size=(sweeps, 1, seeds))
    noise[:, -1] -= gap
    accuracies = np.round((0.7 + SD * noise) * images) / images
    return np.array(
        [beaten([dict(enumerate(c)) for c in sweep], 1 / images) for sweep in accuracies.tolist()]
    )


@pytest.mark.parametrize("noisy", [1, 20])
@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("configs", [12, 48])
def test_equal_configs_are_seldom_called_worse(configs, seeds, noisy):
    assert simulate(200, [noisy] + [1] * (configs - 1), seeds).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("noisy", [1, 20])
@pytest.mark.parametrize("configs", [12, 48])
def test_a_gap_of_ten_deviations_is_found(configs, noisy):
    worse = simulate(100, [noisy] + [1] * (configs - 1), seeds=5, gap=10)
    assert worse[:, -1].mean() > 0.9
    assert worse[:, :-1].any(axis=1).mean() <= 0.05


@pytest.mark.parametrize(
    "case",
    [
        {"spreads": [1, 1], "seeds": 2},
        {"spreads": [1] * 12, "seeds": 2},
        {"spreads": np.geomspace(0.4, 2.5, 12), "seeds": 3},
        {"spreads": [20] * 3 + [1] * 9, "seeds": 5},
        {"spreads": [3] * 3 + [1] * 9, "seeds": 3},
        {"spreads": [1] * 12, "seeds": 3, "seed_effect": 5},
        {"spreads": [1] * 12, "seeds": 3, "images": 201},  # Many seeds tie exactly.
    ],
)
def test_the_error_rate_holds_in_harder_cases(case):
    assert simulate(300, **case).any(axis=1).mean() <= 0.05


def test_shared_seeds_reveal_a_gap_that_other_seeds_hide():
    first, second = [0.80, 0.85, 0.90, 0.95], [0.789, 0.840, 0.891, 0.940]
    assert beaten([dict(enumerate(first)), dict(enumerate(second))], 0.001) == [False, True]
    assert beaten([dict(enumerate(first)), dict(enumerate(second, 4))], 0.001) == [False, False]


def test_two_configs_of_equal_spread_get_welchs_test_at_a_quarter_of_the_level():
    """One quarter: either might have led, and the paired test takes half."""
    base = np.array([0.5, 0.51, 0.52, 0.53, 0.54])
    # The floor lifts each variance by the ratio of a chi-square's mean to its median.
    error = np.sqrt(2 * base.var(ddof=1) * 4 / stats.chi2.median(4) / 5)
    least_gap = stats.t.isf(0.05 / 4, 8) * error
    for share, expected in (0.99, False), (1.01, True):
        configs = [dict(enumerate(base + share * least_gap)), dict(enumerate(base, 5))]
        assert beaten(configs, 0.001) == [False, expected]


def test_one_image_is_no_proof_when_seeds_agree_exactly():
    perfect, close, poor = (dict.fromkeys(range(3), right / 24) for right in (24, 23, 8))
    assert beaten([perfect, close, poor], 1 / 24) == [False, False, True]
    assert interval([1.0] * 3, 1 / 24)[0] < 23 / 24


def test_the_interval_is_students():
    accuracies = [0.91, 0.93, 0.90, 0.94]
    expected = stats.ttest_1samp(accuracies, 0).confidence_interval()
    assert interval(accuracies, 0.001) == pytest.approx(expected)
    assert interval([0.9], 0.001) is None
