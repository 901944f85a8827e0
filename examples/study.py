"""Does my optimizer beat AdamW once both have their learning rate tuned?

python study.py

Any arguments are further overrides, such as data=mnist.
"""

import subprocess
import sys

import warpsweep

OPTIMIZERS = {
    "adamw": ["optimizer=adamw"],
    "signum": ["optimizer=custom", "optimizer._target_=optimizer.signum"],
}
LEARNING_RATES = [0.0003, 0.001, 0.003, 0.01]

for name, optimizer in OPTIMIZERS.items():
    shared = *optimizer, *sys.argv[1:]
    grid = f"optimizer.lr={','.join(map(str, LEARNING_RATES))}"
    tuning = warpsweep.train(*shared, grid, "seed=0,1", f"hydra.sweep.dir=study/tune-{name}")
    # A seed that diverged has no score, and counts as none right.
    scores = tuning.val_accuracy.fillna(0).groupby(tuning["optimizer.lr"]).mean()
    best = scores.idxmax()
    print(f"{name} does best at a learning rate of {best}")
    if best in (LEARNING_RATES[0], LEARNING_RATES[-1]):
        print("That is the edge of the grid, so a wider one may do better")
    # On fresh seeds, since the best rate's own were picked for being lucky.
    fresh = f"optimizer.lr={best}", "seed=2,3,4,5,6"
    warpsweep.train(*shared, *fresh, f"hydra.sweep.dir=study/compare/{name}")

subprocess.run([sys.executable, "-m", "warpsweep", "report", "study/compare"], check=True)
