"""Each gives a value an example, to be averaged; or counts, and a function of their sums."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

Logits = Float[Array, "batch classes"]
Labels = Int[Array, " batch"]
Counted = tuple[Bool[Array, "batch 3 classes"], Callable[[Any], float]]


def accuracy(logits: Logits, labels: Labels) -> Bool[Array, " batch"]:
    return logits.argmax(-1) == labels


def balanced_accuracy(logits: Logits, labels: Labels) -> Counted:
    """The mean recall of the classes that the split has."""

    def reduce(sums: Any) -> float:
        right, actual, _ = sums[:, sums[1] > 0]
        return float(np.mean(right / actual))

    return _class_counts(logits, labels), reduce


def macro_f1(logits: Logits, labels: Labels) -> Counted:
    """The mean F1 of the classes that the split has or that were predicted, as in scikit-learn.

    >>> counts, reduce = macro_f1(jnp.eye(2)[jnp.array([0, 0, 1])], jnp.array([0, 1, 1]))
    >>> round(reduce(np.sum(np.asarray(counts), axis=0)), 4)
    0.6667
    """

    def reduce(sums: Any) -> float:
        right, actual, predicted = sums[:, sums[1] + sums[2] > 0]
        return float(np.mean(2 * right / (actual + predicted)))

    return _class_counts(logits, labels), reduce


def _class_counts(logits: Logits, labels: Labels) -> Bool[Array, "batch 3 classes"]:
    """By class: right, actual and predicted."""
    actual, predicted = (
        jax.nn.one_hot(one, logits.shape[-1], dtype=bool) for one in (labels, logits.argmax(-1))
    )
    return jnp.stack([actual & predicted, actual, predicted], axis=1)
