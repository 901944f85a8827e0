"""Class probabilities from a trained model, in the batches that scored it."""

from functools import partial
from typing import Any

import jax
import numpy as np
from loky import cpu_count
from numpy.typing import NDArray

from warpsweep.config import Config
from warpsweep.data import Preprocessor, Split
from warpsweep.training.evaluation import map_batches
from warpsweep.training.scorer import eval_logits
from warpsweep.training.task import Classification
from warpsweep.training.threads import ON_ONE_CORE

_programs: dict[object, Any] = {}  # So that an ensemble's seeds compile once.


def class_probabilities(
    config: Config,
    num_classes: int,
    variables: dict[str, Any],
    preprocessor: Preprocessor,
    images: NDArray[np.uint8],
) -> NDArray[np.float32]:
    """(N, classes), for (N, H, W, C) images as they are before preprocessing."""
    config.model.load()  # Outside the trace, in which its constants would become tracers.
    output = partial(_softmax_output, config, Classification(num_classes))
    key = config.model.static_key(), config.augment.test_flip, config.train.fast_pass, num_classes
    program = _programs.setdefault(key, jax.jit(output, compiler_options=ON_ONE_CORE))
    variables, preprocessor = jax.device_put((variables, preprocessor))
    unlabelled = Split(images, np.zeros(len(images), np.int32))
    parts = map_batches(
        lambda batch, _: program(variables, batch), unlabelled, preprocessor, cpu_count()
    )
    with config.model.blamed():
        return np.concatenate(list(parts))[: len(images)]


def _softmax_output(
    config: Config, task: Classification, variables: dict[str, Any], stored: jax.Array
) -> jax.Array:
    return jax.nn.softmax(eval_logits(config, task, variables, stored))
