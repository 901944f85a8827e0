"""A Linen or NNX module as two pure functions, and the contract that every module must keep."""

import inspect
import sys
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
from flax import linen as nn

from warpsweep.config import ModelConfig
from warpsweep.errors import InputError
from warpsweep.models.dropout import traceable_dropout
from warpsweep.models.layers import activation

Variables = dict[str, Any]  # By collection: `params`, `batch_stats` and any others.

# For a module that declares one of these with no default, when the config has no value either.
_FALLBACKS = {"activation": "relu", "dropout": 0.0}


class Network(Protocol):
    def init(self, key: jax.Array, images: jax.Array) -> Variables:
        """Bare arrays, whatever boxes the module keeps them in."""

    def apply(
        self, variables: Variables, images: jax.Array, key: jax.Array | None
    ) -> tuple[Any, Variables]:
        """The output, and the collections that changed. It trains if it has a `key`."""


class _NamedActivation(str):
    """Some modules look their activation up by name and some call it, so this serves as both."""

    def __call__(self, x: jax.Array) -> jax.Array:
        return activation(self)(x)


def build_model(config: ModelConfig, num_classes: int, image_shape: tuple[int, ...]) -> Network:
    module, parameters = config.load(), config.parameters()
    given = config.arguments()
    for name, value in _FALLBACKS.items():
        if name in parameters and parameters[name].default is inspect.Parameter.empty:
            given.setdefault(name, value)
    if "activation" in given:
        given["activation"] = _NamedActivation(given["activation"])
    bind = partial(config.with_values(given).bind, num_classes=num_classes)
    if _is_subclass(module, nn.Module):
        if "num_classes" not in parameters:
            raise InputError(f"{config.mention} needs a field `num_classes: int`")
        try:
            inspect.signature(module.__call__).bind("self", "x", train=True)
        except TypeError as error:
            raise InputError(
                f"{config.mention} needs the method __call__(self, x, *, train): {error}"
            ) from None
        return _Linen(bind(parent=None, name=None)())
    # NNX does not import beside every version of JAX, so only a user's module may import it.
    if _is_subclass(module, getattr(sys.modules.get("flax.nnx"), "Module", ())):
        from warpsweep.models.nnx_network import NnxNetwork

        return NnxNetwork(bind(rngs=None, input_shape=image_shape))
    raise InputError(f"{config.mention} is not a subclass of flax.linen.Module or flax.nnx.Module")


def _is_subclass(found: object, base: Any) -> bool:
    return isinstance(found, type) and issubclass(found, base)


class _Linen(NamedTuple):
    module: nn.Module

    def init(self, key: jax.Array, images: jax.Array) -> Variables:
        with traceable_dropout():
            return dict(nn.unbox(self.module.init(key, images, train=False)))

    def apply(
        self, variables: Variables, images: jax.Array, key: jax.Array | None
    ) -> tuple[Any, Variables]:
        with traceable_dropout():
            if key is None:
                return self.module.apply(variables, images, train=False), {}
            # Flax takes a stream that it is not given, such as drop_path, from `params`.
            rngs = {"dropout": key, "params": jax.random.fold_in(key, 1)}
            output, changed = self.module.apply(
                variables, images, train=True, rngs=rngs, mutable=["batch_stats"]
            )
        return output, dict(changed)


def name_of(path: Any) -> str:
    """Of a place in a tree, such as `conv1/kernel`."""
    return jax.tree_util.keystr(path, simple=True, separator="/")


def leaves_by_name(tree: Any) -> dict[str, Any]:
    return {name_of(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
