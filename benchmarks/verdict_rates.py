"""Print docs/report.md's tables: how often the report calls a config worse, in simulated sweeps.

python benchmarks/verdict_rates.py
"""

from collections.abc import Sequence

import numpy as np

from warpsweep.analysis.significance import beaten

SIZES = ((12, 3), (12, 5), (48, 3), (48, 5))  # Configs and seeds.
IMAGES, DEVIATION = 10_000, 0.002


def simulate(sweeps: int, spreads: Sequence[float], seeds: int, gap: float = 0) -> np.ndarray:
    """Which configs each sweep calls worse. The last one truly is, by `gap` deviations."""
    noise = np.random.default_rng(1).normal(size=(sweeps, len(spreads), seeds))
    noise *= np.array(spreads)[:, None]
    noise[:, -1] -= gap
    accuracies = np.round((0.8 + DEVIATION * noise) * IMAGES) / IMAGES
    return np.array(
        [beaten([dict(enumerate(c)) for c in sweep], 1 / IMAGES) for sweep in accuracies.tolist()]
    )


def main() -> None:
    for name, noise, quarter in (
        ("Equal", 1, False),
        ("One config 20 times noisier", 20, False),
        ("A quarter 3 times noisier", 3, True),
        ("A quarter 20 times noisier", 20, True),
    ):
        rates = []
        for configs, seeds in SIZES:
            noisy = configs // 4 if quarter else 1
            spreads = [noise] * noisy + [1] * (configs - noisy)
            rates.append(simulate(2000, spreads, seeds).any(axis=1).mean())
        print("|", name, *(f"| {rate:.1%}" for rate in rates), "|")
    print()
    for gap in 3, 5, 10:
        rates = [simulate(500, [1] * configs, seeds, gap)[:, -1].mean() for configs, seeds in SIZES]
        print("|", gap, *(f"| {rate:.0%}" for rate in rates), "|")


if __name__ == "__main__":
    main()
