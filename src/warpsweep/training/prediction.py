"""Class probabilities from a trained model, in the batches that scored it."""

from functools import partial
from typing import Any

import jax
import numpy as np
from loky import cpu_count
from numpy.typing import NDArray

from warpsweep.data import Preprocessor, Split
from warpsweep.training.evaluation import map_batches
from warpsweep.training.scorer import Scorer
from warpsweep.training.threads import ON_ONE_CORE


def class_probabilities(
    scorer: Scorer,
    variables: dict[str, Any],
    preprocessor: Preprocessor,
    images: NDArray[np.uint8],
) -> NDArray[np.float32]:
    """(N, classes), for (N, H, W, C) images as they are before preprocessing."""
    variables, preprocessor = jax.device_put((variables, preprocessor))
    unlabelled = Split(images, np.zeros(len(images), np.int32))
    parts = map_batches(
        lambda batch, _: _softmax_output(scorer, variables, batch),
        unlabelled,
        preprocessor,
        cpu_count(),
    )
    return np.concatenate(list(parts))[: len(images)]


@partial(jax.jit, static_argnums=0, compiler_options=ON_ONE_CORE)
def _softmax_output(scorer: Scorer, variables: dict[str, Any], stored: jax.Array) -> jax.Array:
    return jax.nn.softmax(scorer.logits(variables, stored))
