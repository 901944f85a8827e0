"""The Simard sweep as it is usually written in Keras 3, on the JAX backend, trial after trial."""

import json
import os
import sys

import jax
import numpy as np
from job import Job

os.environ["KERAS_BACKEND"] = "jax"
import keras

KERAS_ALPHA = 4.91  # Moves pixels as far as alpha 34 does in the paper's terms.


class Elastic(keras.layers.Layer):
    """Keras's own operation. Its stock layer ties alpha to sigma."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seeds = keras.random.SeedGenerator(seed)

    def call(self, images, training=False):
        if not training:
            return images
        with jax.ensure_compile_time_eval():  # Or it cannot size its kernel under jit.
            return keras.ops.image.elastic_transform(
                images, KERAS_ALPHA, 4.0, fill_mode="constant", seed=self.seeds
            )


def train(job: Job, trial: dict, splits: list) -> float:
    keras.utils.set_random_seed(trial["seed"])
    initializer = keras.initializers.RandomNormal(stddev=0.05)
    usual = {"activation": trial["model.activation"], "kernel_initializer": initializer}
    model = keras.Sequential(
        [
            keras.Input((29, 29, 1)),
            Elastic(trial["seed"]),
            keras.layers.Conv2D(5, 5, strides=2, **usual),
            keras.layers.Conv2D(50, 5, strides=2, **usual),
            keras.layers.Flatten(),
            keras.layers.Dense(100, **usual),
            keras.layers.Dropout(trial["model.dropout"]),
            keras.layers.Dense(10, kernel_initializer=initializer),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(trial["optimizer.lr"]), loss, metrics=["accuracy"])
    training, val, test = splits
    fitted = model.fit(*training, job.batch_size, job.epochs, verbose=0, validation_data=val)
    model.evaluate(*test, job.batch_size, verbose=0)
    return fitted.history["val_accuracy"][-1]


def main() -> None:
    job = Job.from_json(sys.argv[1])
    data = job.dataset()
    splits = [
        (np.pad(images, [(0, 0), (0, 1), (0, 1), (0, 0)]) / np.float32(255), labels)
        for images, labels in (data.train, data.val, data.test)
    ]
    print(json.dumps([train(job, trial, splits) for trial in job.trials()]))


if __name__ == "__main__":
    main()
