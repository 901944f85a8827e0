"""An NNX model with BatchNorm and Dropout.

warpsweep train -m model=custom model._target_=nnx_model.Net model.dropout=0,0.25
"""

import math

from flax import nnx


class Net(nnx.Module):
    def __init__(self, num_classes, input_shape, dropout=0.1, *, rngs):
        height, width, channels = input_shape
        self.conv = nnx.Conv(channels, 16, (5, 5), strides=3, rngs=rngs)
        self.norm = nnx.BatchNorm(16, momentum=0.9, rngs=rngs)
        self.dropout = nnx.Dropout(dropout, rngs=rngs)
        features = 16 * math.ceil(height / 3) * math.ceil(width / 3)
        self.output = nnx.Linear(features, num_classes, rngs=rngs)

    def __call__(self, x):
        x = nnx.relu(self.norm(self.conv(x)))
        return self.output(self.dropout(x.reshape(len(x), -1)))
