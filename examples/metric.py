"""A metric that is a mean, and one that is not.

warpsweep train -m model.dropout=0,0.25 objective=worst \
    metrics.top2._target_=metric.top_k metrics.worst._target_=metric.worst_recall
"""

import jax
import jax.numpy as jnp


def top_k(logits, labels, k=2):
    return (jax.lax.top_k(logits, k)[1] == labels[:, None]).any(axis=-1)


def worst_recall(logits, labels):
    """Each example's counts, and the function that turns their sums into the score."""
    actual = jax.nn.one_hot(labels, logits.shape[-1])
    right = actual * (logits.argmax(axis=-1) == labels)[:, None]
    return jnp.stack([right, actual], axis=1), lambda sums: min(sums[0] / sums[1])
