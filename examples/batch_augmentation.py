"""Give each image the lower rows of its neighbour, and its target that share of the neighbour's.

warpsweep train -m augment.batch._target_=batch_augmentation.splice augment.batch.most=0,0.3
"""

import jax
import jax.numpy as jnp


def splice(key, images, targets, most=0.3):
    height = images.shape[1]
    rows = jnp.floor(jax.random.uniform(key, maxval=most) * height)
    is_taken = (jnp.arange(height) >= height - rows)[:, None, None]
    images = jnp.where(is_taken, jnp.roll(images, 1, axis=0), images)
    return images, targets + rows / height * (jnp.roll(targets, 1, axis=0) - targets)
