"""What labels, targets and predictions are. Nothing else in a step assumes one class an image."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import NDArray

Rows = Float[Array, "batch classes"]


@dataclass(frozen=True)
class Classification:
    """Targets are rows of probabilities, so that augmentations can blend them."""

    num_classes: int

    def logits_shape(self, batch: int) -> tuple[int, ...]:
        return batch, self.num_classes

    def targets(self, labels: Int[Array, " batch"]) -> Rows:
        return jax.nn.one_hot(labels, self.num_classes)

    def smoothed(self, targets: Rows, smoothing: ArrayLike) -> Any:
        return optax.smooth_labels(targets, smoothing)

    def is_correct(self, logits: Rows, targets: Rows) -> Bool[Array, " batch"]:
        return logits.argmax(-1) == targets.argmax(-1)

    def predict(self, logits: Rows) -> tuple[Int[Array, " batch"], Float[Array, " batch"]]:
        """Each label, and the confidence in it."""
        return logits.argmax(-1), jax.nn.softmax(logits).max(-1)

    def balanced_weights(self, labels: NDArray[Any]) -> NDArray[np.float32]:
        """By class, so that all weigh the same and an example weighs 1 on average."""
        counts = np.maximum(np.bincount(labels, minlength=self.num_classes), 1)
        return np.asarray(len(labels) / (self.num_classes * counts), np.float32)
