"""Does successive halving find a config that ties with the full grid's best?

python benchmarks/halving.py [OVERRIDE...]
"""

import json
import sys
import tempfile
from pathlib import Path

from measuring import describe_machine, print_table, run_python

from warpsweep.store import find_trials


def sweep(folder: Path, *overrides: str) -> tuple[list[dict], int, float]:
    """The ranked configs, the epochs trained, and the seconds taken."""
    train = ["train", "sweep=full", "wandb.mode=disabled", f"hydra.sweep.dir={folder}"]
    seconds = run_python(["-m", "warpsweep", *train, *sys.argv[1:], *overrides]).seconds
    report = json.loads(run_python(["-m", "warpsweep", "report", folder, "--json"]).output)
    return report["configs"], sum(t.read_result().epochs for t in find_trials(folder)), seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sweeps = {
            "Full grid": sweep(Path(scratch, "full")),
            "Halving": sweep(Path(scratch, "halved"), "hydra.sweeper.halving=true"),
        }
    full, all_epochs, _ = sweeps["Full grid"]
    rows = []
    for name, (configs, epochs, seconds) in sweeps.items():
        rank = [config["settings"] for config in full].index(configs[0]["settings"])
        rows.append(
            [
                name,
                f"{epochs:,} ({epochs / all_epochs:.0%})",
                f"{seconds:.0f}",
                " ".join(f"{key}={value}" for key, value in configs[0]["settings"].items()),
                f"{configs[0]['mean']:.2%}",
                f"{rank + 1} of {len(full)}, {full[rank]['verdict']}",
            ]
        )
    worse = sum(config["verdict"] == "worse" for config in full)
    print(f"{describe_machine()}; the full grid calls {worse} configs worse\n")
    print_table(["", "Epochs", "Seconds", "Winner", "Validation", "In the full grid"], rows)


if __name__ == "__main__":
    main()
