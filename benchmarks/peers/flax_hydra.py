"""The Simard sweep in stock Flax with dm_pix, a trial a job under Hydra's basic launcher."""

import json
import sys
import tempfile

import dm_pix
import hydra
import jax
import numpy as np
import optax
from flax import linen as nn
from flax.training.train_state import TrainState
from job import Job


class Net(nn.Module):
    activation: str
    dropout: float

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        act, init = getattr(nn, self.activation), nn.initializers.normal(0.05)
        for features in (5, 50):
            x = act(nn.Conv(features, (5, 5), 2, "VALID", kernel_init=init)(x))
        x = act(nn.Dense(100, kernel_init=init)(x.reshape(len(x), -1)))
        return nn.Dense(10, kernel_init=init)(nn.Dropout(self.dropout, deterministic=not train)(x))


@jax.jit
def step(state: TrainState, images: jax.Array, labels: jax.Array, key: jax.Array) -> TrainState:
    keys = jax.random.split(jax.random.fold_in(key, state.step), len(images) + 1)
    images = jax.vmap(lambda k, x: dm_pix.elastic_deformation(k, x, 34.0, 4.0))(keys[1:], images)

    def loss(params):
        logits = state.apply_fn(params, images, train=True, rngs={"dropout": keys[0]})
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    return state.apply_gradients(grads=jax.grad(loss)(state.params))


@jax.jit
def answers(state: TrainState, images: jax.Array) -> jax.Array:
    return state.apply_fn(state.params, images, train=False).argmax(1)


def accuracy(state: TrainState, images: np.ndarray, labels: np.ndarray) -> float:
    given = np.concatenate([answers(state, batch) for batch in np.split(images, 50)])
    return float(np.mean(given == labels))


def main() -> None:
    job, accuracies = Job.from_json(sys.argv[1]), []
    data = job.dataset()
    (images, labels), val, test = (
        (np.pad(images, [(0, 0), (0, 1), (0, 1), (0, 0)]) / np.float32(255), labels)
        for images, labels in (data.train, data.val, data.test)
    )

    @hydra.main(version_base="1.3")
    def train(config) -> None:
        net, key = Net(config.model.activation, config.model.dropout), jax.random.key(config.seed)
        params, rng = net.init(key, images[:1], train=False), np.random.default_rng(config.seed)
        state = TrainState.create(
            apply_fn=net.apply, params=params, tx=optax.sgd(config.optimizer.lr)
        )
        for _ in range(job.epochs):
            order = rng.permutation(len(labels))[: len(labels) // job.batch_size * job.batch_size]
            for chosen in order.reshape(-1, job.batch_size):
                state = step(state, images[chosen], labels[chosen], key)
            val_accuracy = accuracy(state, *val)
        accuracy(state, *test)
        accuracies.append(val_accuracy)

    with tempfile.TemporaryDirectory() as scratch:
        sys.argv[1:] = ["-m", f"hydra.sweep.dir={scratch}", "hydra/hydra_logging=none"]
        sys.argv += ["hydra/job_logging=none"]
        sys.argv += [f"+{key}={','.join(map(str, values))}" for key, values in job.grid.items()]
        train()
    print(json.dumps(accuracies))


if __name__ == "__main__":
    main()
