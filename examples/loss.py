"""Leng et al.'s Poly-1 loss: cross-entropy, plus a multiple of the probability that is missed.

warpsweep train -m train.loss._target_=loss.poly train.loss.epsilon=0,1,2
"""

import jax
import optax


def poly(logits, targets, epsilon=1.0):
    missed = 1 - (targets * jax.nn.softmax(logits)).sum(axis=-1)
    return optax.softmax_cross_entropy(logits, targets) + epsilon * missed
