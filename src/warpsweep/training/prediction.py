"""Class probabilities from a trained model, in the batches that scored it."""

from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from warpsweep.data import Preprocessor, Split
from warpsweep.training.evaluation import scoring_batches
from warpsweep.training.scorer import Scorer


def class_probabilities(
    scorer: Scorer,
    variables: dict[str, Any],
    preprocessor: Preprocessor,
    images: NDArray[np.uint8],
) -> NDArray[np.float32]:
    """(N, classes), for (N, H, W, C) images as they are before preprocessing."""
    variables, preprocessor = jax.device_put((variables, preprocessor))
    unlabelled = Split(images, np.zeros(len(images), np.int32))
    parts = [
        np.asarray(_softmax_output(scorer, variables, batch))
        for batch, _ in scoring_batches(unlabelled, preprocessor)
    ]
    return np.concatenate(parts)[: len(images)]


@partial(jax.jit, static_argnums=0)
def _softmax_output(scorer: Scorer, variables: dict[str, Any], stored: jax.Array) -> jax.Array:
    return jax.nn.softmax(scorer.logits(variables, stored))
