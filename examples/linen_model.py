"""A Linen model with stochastic depth, which draws from a random stream of its own.

warpsweep train -m model=custom model._target_=linen_model.Net model.drop_path=0,0.2
"""

import jax
from flax import linen as nn


class Net(nn.Module):
    num_classes: int
    width: int = 16
    drop_path: float = 0.1

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.relu(nn.Conv(self.width, (5, 5), strides=3)(x))
        branch = nn.Conv(self.width, (3, 3))(x)
        branch = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(branch))
        if train:
            keep = 1 - self.drop_path
            branch *= (
                jax.random.bernoulli(self.make_rng("drop_path"), keep, (len(x), 1, 1, 1)) / keep
            )
        return nn.Dense(self.num_classes)((x + branch).reshape(len(x), -1))
