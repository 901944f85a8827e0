"""Generated stripes, which run across or down. The same fields must give the same arrays.

warpsweep train -m data=custom data._target_=data_source.stripes data.noise=2 augment=none,elastic
"""

import numpy as np


def stripes(count=400, noise=1.0):
    rng = np.random.default_rng(0)
    runs_down = rng.random(count) < 0.5
    waves = np.sin(np.arange(16) + rng.uniform(0, 2 * np.pi, (count, 1)))
    images = np.where(runs_down[:, None, None], waves[:, None, :], waves[:, :, None])
    images = 128 + 30 * (images + noise * rng.normal(size=images.shape))
    labels = np.where(runs_down, "down", "across")
    return {"images": images.clip(0, 255).astype(np.uint8), "labels": labels}
