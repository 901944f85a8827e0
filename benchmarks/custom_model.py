"""Time a module of stock Flax layers on full MNIST: warpsweep beside a plain jitted loop.

    python benchmarks/custom_model.py [--mnist FOLDER] [--seeds 4]

Each contestant is timed as a whole process, for one epoch and for --epochs. The difference gives
its rate without start-up. Both validate after every epoch, and neither distorts or logs to W&B.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from measuring import describe_machine, run_python, summarise

from warpsweep.config import DataConfig
from warpsweep.data import load_dataset
from warpsweep.store import find_trials

BATCH_SIZE = 50
TRAINING_IMAGES = 50_000


class StockNet(nn.Module):
    num_classes: int
    dropout: float = 0.25

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        for width in (16, 32):
            x = nn.Conv(width, (3, 3), use_bias=False)(x)
            x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x))
            x = nn.max_pool(x, (2, 2), (2, 2))
        x = nn.Dropout(self.dropout, deterministic=not train)(x.reshape(len(x), -1))
        return nn.Dense(self.num_classes)(x)


def plain_loop(args: argparse.Namespace) -> float:
    """The data lives on the device, and the state is donated, as a careful user would have it."""
    data = load_dataset(DataConfig(source="mnist", path=args.mnist, val_fraction=1 / 6))
    net = StockNet(10)
    images, val = (jnp.asarray(split.images) / 255 for split in (data.train, data.val))
    labels, steps = jnp.asarray(data.train.labels), TRAINING_IMAGES // BATCH_SIZE
    optimizer = optax.adamw(optax.cosine_decay_schedule(0.003, steps * args.epochs))

    def step(state, images, labels, order, key, number):
        variables, moments = state

        def loss(params):
            own, rngs = variables | {"params": params}, {"dropout": jax.random.fold_in(key, number)}
            logits, new = net.apply(
                own, images[order[number]], train=True, rngs=rngs, mutable=["batch_stats"]
            )
            losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels[order[number]])
            return losses.mean(), new

        grads, new = jax.grad(loss, has_aux=True)(variables["params"])
        updates, moments = optimizer.update(grads, moments, variables["params"])
        return new | {"params": optax.apply_updates(variables["params"], updates)}, moments

    step = jax.jit(step, donate_argnums=0)
    init = jax.jit(lambda key: net.init(key, images[:1], train=False))
    answer = jax.jit(lambda variables, x: net.apply(variables, x, train=False).argmax(1))
    accuracies = []
    for seed in range(args.seeds):
        variables = init(jax.random.key(seed))
        state = variables, optimizer.init(variables["params"])
        for key in jax.random.split(jax.random.key(seed), args.epochs):
            order = jax.random.permutation(key, TRAINING_IMAGES).reshape(steps, BATCH_SIZE)
            for number in range(steps):
                state = step(state, images, labels, order, key, number)
            answers = jnp.concatenate([answer(state[0], x) for x in jnp.split(val, 100)])
            accuracy = float((answers == data.val.labels).mean())
        accuracies.append(accuracy)
    return fmean(accuracies)


def run_plain_loop(args: argparse.Namespace, epochs: int, scratch: Path) -> float:
    command = [__file__, "--plain-loop", f"--epochs={epochs}", f"--seeds={args.seeds}"]
    command += [f"--mnist={args.mnist}"] if args.mnist else []
    return float(run_python(command).output)


def run_warpsweep(args: argparse.Namespace, epochs: int, scratch: Path) -> float:
    """With nothing compiled yet."""
    overrides = ["model=custom", "model._target_=custom_model.StockNet", "data=mnist"]
    overrides += ["preprocess=scale", "augment=none", "wandb.mode=disabled"]
    overrides += [f"train.epochs={epochs}", f"train.batch_size={BATCH_SIZE}"]
    overrides += [f"data.path={args.mnist}"] if args.mnist else []
    sweep = ["-m", f"seed=range({args.seeds})", f"hydra.sweep.dir={scratch / 'out'}"]
    overrides += sweep if args.seeds > 1 else [f"hydra.run.dir={scratch / 'out'}"]
    overrides += [f"model._folder_={Path(__file__).parent}"]
    environment = {"JAX_COMPILATION_CACHE_DIR": str(scratch / "compiled")}
    run_python(["-m", "warpsweep", "train", *overrides], environment)
    return fmean(trial.read_result().val_accuracy for trial in find_trials(scratch / "out"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mnist", type=Path, help="the four archives; downloaded if left out")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=1, help="more than one makes a sweep")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plain-loop", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.plain_loop:
        print(plain_loop(args))
        return
    if args.epochs < 2:
        parser.error("--epochs must be at least 2")
    load_dataset(DataConfig(source="mnist", path=args.mnist))  # Any download is not timed.

    contestants = {"warpsweep": run_warpsweep, "Plain jitted loop": run_plain_loop}
    seconds = {(name, epochs): [] for epochs in (1, args.epochs) for name in contestants}
    accuracies = {}
    for number in range(1, args.rounds + 1):
        for (name, epochs), own in seconds.items():
            with tempfile.TemporaryDirectory() as scratch:
                start = time.perf_counter()
                accuracies[name] = contestants[name](args, epochs, Path(scratch))
                own.append(time.perf_counter() - start)
            print(f"round {number}, {name}, {epochs} epoch(s): {own[-1]:.1f} s", file=sys.stderr)

    print(
        f"{describe_machine()}; "
        f"{args.seeds} trial(s) of {args.epochs} epochs, median (range) of {args.rounds} rounds\n"
    )
    print("| | Seconds in all | Images a second, past start-up | Validation accuracy |")
    print("|---|---|---|---|")
    images = args.seeds * (args.epochs - 1) * TRAINING_IMAGES
    for name in contestants:
        short, long = seconds[name, 1], seconds[name, args.epochs]
        rates = [images / (whole - first) for first, whole in zip(short, long, strict=True)]
        figures = summarise(long, "{:.1f}"), summarise(rates, "{:,.0f}"), f"{accuracies[name]:.2%}"
        print(f"| {name} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
