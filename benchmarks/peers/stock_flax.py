"""The nets of architectures.py in stock Linen layers, for `model=custom`."""

import jax
import jax.numpy as jnp
from architectures import ARCHITECTURES, DROPOUT, GROUPS, Branch, Conv, Dense, Pool
from flax import linen as nn

JOINS = {
    "add": jnp.add,
    "multiply": jnp.multiply,
    "concatenate": lambda *sides: jnp.concatenate(sides, axis=-1),
}


class Net(nn.Module):
    num_classes: int
    architecture: str

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        return run([*ARCHITECTURES[self.architecture], Dense(self.num_classes)], x, train)


def run(layers: list, x: jax.Array, train: bool) -> jax.Array:
    for layer in layers:
        match layer:
            case Conv(width, size, stride, groups, bias):
                width, groups = (width, groups) if width else (x.shape[-1], x.shape[-1])
                options = {"feature_group_count": groups, "use_bias": bias}
                x = nn.Conv(width, (size, size), stride, layer.margin, **options)(x)
            case Dense(width):
                x = nn.Dense(width)(x)
            case Pool(kind, size, stride, padding):
                pool = nn.max_pool if kind == "max" else nn.avg_pool
                x = pool(x, (size, size), (stride, stride), [(padding, padding)] * 2)
            case Branch(join, body, side):
                x = JOINS[join](run(side, x, train), run(body, x, train))
            case "batch_norm":
                x = nn.BatchNorm(use_running_average=not train, momentum=0.9)(x)
            case "group_norm":
                x = nn.GroupNorm(GROUPS)(x)
            case "layer_norm":
                x = nn.LayerNorm()(x)
            case "dropout":
                x = nn.Dropout(DROPOUT, deterministic=not train)(x)
            case "global_mean":
                x = x.mean(axis=(1, 2), keepdims=True)
            case "flatten":
                x = x.reshape(len(x), -1)
            case activation:
                x = getattr(nn, activation)(x)
    return x
