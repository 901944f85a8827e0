"""Time, memory and open files of a sweep of short trials, from 100 to 1,000.

python benchmarks/many_trials.py
"""

import argparse
import tempfile

from measuring import describe_machine, print_table, run_python

SEEDS = 10


def measure(trials: int) -> list[str]:
    """Trials of one epoch on `mnist5k`, with offline W&B runs and the closing report."""
    rates = ",".join(f"{0.001 + n * 1e-5:.5f}" for n in range(trials // SEEDS))
    sweep = [f"optimizer.lr={rates}", f"seed=range({SEEDS})", "train.epochs=1"]
    with tempfile.TemporaryDirectory() as scratch:
        sweep += ["wandb.mode=offline", f"hydra.sweep.dir={scratch}"]
        run = run_python(["-m", "warpsweep", "train", "-m", *sweep])
    figures = run.seconds, 1000 * run.seconds / trials, run.memory / 1e6, run.open_files
    return [f"{figure:,.0f}" for figure in (trials, *figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trials", type=int, nargs="*", default=[100, 300, 1000])
    args = parser.parse_args()
    measure(SEEDS)  # So that every size finds its programs compiled.
    print(describe_machine(), end="\n\n")
    heads = "Trials", "Seconds", "Milliseconds a trial", "Peak memory, MB", "Peak open files"
    print_table(heads, map(measure, args.trials))


if __name__ == "__main__":
    main()
