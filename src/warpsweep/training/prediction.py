"""Class probabilities from a trained model, in the batches that scored it."""

from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from warpsweep.config import ModelConfig
from warpsweep.data import Preprocessor, Split
from warpsweep.models import build_model, checked_logits
from warpsweep.training.batches import as_nhwc
from warpsweep.training.evaluation import scoring_batches


def class_probabilities(
    model: ModelConfig,
    num_classes: int,
    variables: dict[str, Any],
    preprocessor: Preprocessor,
    images: NDArray[np.uint8],
) -> NDArray[np.float32]:
    """(N, classes), for (N, H, W, C) images as they are before preprocessing."""
    variables, preprocessor = jax.device_put((variables, preprocessor))
    unlabelled = Split(images, np.zeros(len(images), np.int32))
    parts = [
        np.asarray(_softmax_output(model.static(), num_classes, variables, batch))
        for batch, _ in scoring_batches(unlabelled, preprocessor)
    ]
    return np.concatenate(parts)[: len(images)]


@partial(jax.jit, static_argnums=(0, 1))
def _softmax_output(
    model: ModelConfig, num_classes: int, variables: dict[str, Any], stored: jax.Array
) -> jax.Array:
    images = as_nhwc(stored)
    output = build_model(model, num_classes).apply(variables, images, train=False)
    return jax.nn.softmax(checked_logits(output, model, (len(images), num_classes)))
