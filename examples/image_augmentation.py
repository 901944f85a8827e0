"""Thicken light strokes on a dark ground, as a broader pen would.

warpsweep train -m augment.image._target_=image_augmentation.thicken augment.image.chance=0,0.5
"""

import jax
import jax.numpy as jnp
from flax import linen as nn


def thicken(key, image, chance=0.5):
    thicker = nn.max_pool(image, (2, 2), padding="SAME")
    return jnp.where(jax.random.bernoulli(key, chance), thicker, image)
