"""Before format 3, the built-in nets kept their kernels' outputs first.

Their dense layers also read maps in the order (channel, row, column). Neither names nor shapes tell
such a kernel from a user's own, so the model is traced to see where it runs a built-in net.
"""

import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from numpy.typing import NDArray

from warpsweep.config import ModelConfig
from warpsweep.models import CifarCNN, ModernCNN, SimardCNN, SimardMLP, build_model
from warpsweep.models.build import leaves_by_name, name_of
from warpsweep.models.dropout import is_call_of

# What may be missing, and then starts afresh: the moments of a kernel that has passed between Muon
# and Adam, its factored moments, and a float that an NNX module keeps and that was not traced.
MAY_BE_NEW = re.compile(r"optimizer/.*/kernel(/|$)|collections/state/")

# By name: None for a convolution, and for a dense layer the number of maps that it reads.
_Layers = dict[str, int | None]


def with_outputs_last(
    stored: Any, model: ModelConfig, num_classes: int, image_shape: tuple[int, ...]
) -> Any:
    """Arrays that mirror a kernel, as optimizers' and averages do, have names that end in its."""
    layers = _built_in_layers(model, num_classes, image_shape)
    frozen = stored.get("collections", {}).get("frozen", {})
    variables = leaves_by_name(frozen) | leaves_by_name(stored["params"])

    own = layers.keys() & variables.keys()

    def migrated(path: Any, array: Any) -> Any:
        endings = (name_of(path[start:]) for start in range(1, len(path)))
        name = next((ending for ending in endings if ending in variables), "")
        if name in layers and np.shape(array)[-variables[name].ndim :] == variables[name].shape:
            return _outputs_last(np.asarray(array), layers[name])
        # Sums along a kernel's axes, such as Adafactor's, cannot be rearranged.
        is_factored = np.size(array) > 1 and any(f"/{k}/" in f"{name_of(path)}/" for k in own)
        return None if is_factored and name_of(path[:1]) == "optimizer" else array

    return jax.tree.map_with_path(migrated, stored)


def _outputs_last(array: NDArray[Any], channels: int | None) -> NDArray[Any]:
    """Leading axes stay, such as those of `nn.vmap` or of an optimizer's history."""
    if channels is None:
        return np.moveaxis(array, -4, -1)
    *leading, outputs, inputs = array.shape
    maps = array.reshape(*leading, outputs, channels, -1)
    return maps.swapaxes(-3, -1).reshape(*leading, inputs, outputs)


def _built_in_layers(model: ModelConfig, num_classes: int, image_shape: tuple[int, ...]) -> _Layers:
    """By the names of their kernels."""
    found: _Layers = {}

    def note(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        for name, channels in _layers_of(context, args[0] if args else kwargs.get("x")).items():
            found["/".join([*context.module.path, name, "kernel"])] = channels
        return call(*args, **kwargs)

    with model.blamed(), nn.intercept_methods(note):
        network = build_model(model, num_classes, image_shape)
        images = jax.ShapeDtypeStruct((128, *image_shape), np.float32)
        jax.eval_shape(lambda x: network.init(jax.random.key(0), x), images)
    return found


def _layers_of(context: Any, images: Any) -> _Layers:
    net = context.module
    if is_call_of(SimardMLP, context):
        return {"hidden": images.shape[-1], "output": 1}
    if is_call_of(SimardCNN, context) or is_call_of(CifarCNN, context):
        convolutions = [f"conv{number + 1}" for number in range(len(net.channels))]
        return dict.fromkeys(convolutions) | {"hidden": net.channels[-1], "output": 1}
    if is_call_of(ModernCNN, context):
        convolutions = [f"conv{n + 1}{half}" for n in range(len(net.channels)) for half in "ab"]
        return dict.fromkeys(["whitening/projection", *convolutions]) | {"output": 1}
    return {}
