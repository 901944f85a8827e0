"""Each takes this step's learning rate, and gives an Optax transformation."""

from typing import Any

import jax
import optax
from jax.typing import ArrayLike

# As in airbench. On a CPU at small batches, the usual five would be a tenth of the whole step.
_NEWTON_SCHULZ_STEPS = 3


def sgd(
    learning_rate: ArrayLike,
    momentum: float = 0.0,
    nesterov: bool = False,
    weight_decay: float = 0.0,
) -> optax.GradientTransformation:
    return optax.chain(
        optax.add_decayed_weights(weight_decay, mask=_kernels),
        optax.sgd(learning_rate, momentum, nesterov),
    )


def adamw(
    learning_rate: ArrayLike,
    momentum: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    nesterov: bool = False,
    weight_decay: float = 0.0,
) -> optax.GradientTransformation:
    return optax.adamw(
        learning_rate,
        momentum,
        b2,
        eps,
        weight_decay=weight_decay,
        mask=_kernels,
        nesterov=nesterov,
    )


def muon(
    learning_rate: ArrayLike,
    *,
    schedule_factor: ArrayLike,
    hidden_axes: Any,
    adam_lr: float,
    momentum: float = 0.95,
    nesterov: bool = True,
    weight_decay: float = 0.0,
) -> optax.GradientTransformation:
    """Muon on the hidden layers' kernels, and Adam on the biases and the output layer."""

    axes = dict(jax.tree.leaves_with_path(hidden_axes))

    def as_matrix(path: Any, array: jax.Array) -> Any:
        outputs = axes.get(path)
        inputs = [axis for axis in range(array.ndim) if axis != outputs]
        return None if outputs is None else optax.contrib.MuonDimensionNumbers(inputs, outputs)

    return optax.contrib.muon(
        learning_rate,
        ns_steps=_NEWTON_SCHULZ_STEPS,
        beta=momentum,
        weight_decay=weight_decay,
        nesterov=nesterov,
        adam_learning_rate=schedule_factor * adam_lr,
        muon_weight_dimension_numbers=lambda params: jax.tree.map_with_path(as_matrix, params),
    )


def _kernels(params: optax.Params) -> optax.Params:
    """Weight decay spares the biases."""
    return jax.tree.map(lambda array: array.ndim > 1, params)
