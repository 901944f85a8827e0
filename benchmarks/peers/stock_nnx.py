"""The `nnx` net of architectures.py, as a user would write it."""

import jax
from architectures import DROPOUT
from flax import nnx


class Net(nnx.Module):
    def __init__(self, num_classes: int, input_shape: tuple[int, ...], rngs: nnx.Rngs) -> None:
        height, width, channels = input_shape
        self.conv1 = nnx.Conv(channels, 32, (3, 3), rngs=rngs)
        self.norm1 = nnx.BatchNorm(32, momentum=0.9, rngs=rngs)
        self.conv2 = nnx.Conv(32, 64, (3, 3), rngs=rngs)
        self.norm2 = nnx.BatchNorm(64, momentum=0.9, rngs=rngs)
        self.hidden = nnx.Linear(64 * (height // 4) * (width // 4), 256, rngs=rngs)
        self.output = nnx.Linear(256, num_classes, rngs=rngs)
        self.dropout = nnx.Dropout(DROPOUT, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = nnx.avg_pool(nnx.relu(self.norm1(self.dropout(self.conv1(x)))), (2, 2), (2, 2))
        x = nnx.avg_pool(nnx.relu(self.norm2(self.conv2(x))), (2, 2), (2, 2))
        return self.output(nnx.relu(self.dropout(self.hidden(x.reshape(len(x), -1)))))
