"""From a model's config to its module, and the contract that every module must keep."""

import dataclasses
import inspect
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from warpsweep.config import ModelConfig
from warpsweep.errors import InputError, suggest
from warpsweep.models.importing import import_target
from warpsweep.models.layers import activation

# For a module that declares one of these with no default, when the config has no value either.
_FALLBACKS = {"activation": "relu", "dropout": 0.0}


class _NamedActivation(str):
    """Some modules look their activation up by name and some call it, so this serves as both."""

    def __call__(self, x: jax.Array) -> jax.Array:
        return activation(self)(x)


def build_model(config: ModelConfig, num_classes: int) -> nn.Module:
    module = import_target(config.target, config.folder_of_module)
    _check_signature(module, config)
    fields = {field.name: field for field in dataclasses.fields(module) if field.init}
    if "num_classes" not in fields:
        raise InputError(f"model._target_={config.target} needs a field `num_classes: int`")
    declared = fields.keys() - {"name", "parent", "num_classes"}
    given = config.module_fields()
    for name in sorted(given.keys() - declared):
        raise InputError(_unknown_field(name, declared, config))
    for name in sorted(declared - given.keys()):
        if fields[name].default is fields[name].default_factory is dataclasses.MISSING:
            if name not in _FALLBACKS:
                raise InputError(f"model.{name} needs a value: {config.target} has no default")
            given[name] = _FALLBACKS[name]
    if "activation" in given:
        given["activation"] = _NamedActivation(given["activation"])
    return module(num_classes=num_classes, **given)


def checked_logits(output: Any, config: ModelConfig, shape: tuple[int, int]) -> jax.Array:
    """A wrong shape could broadcast against the labels, and train on nonsense in silence."""
    if getattr(output, "shape", None) != shape:
        found = f"shape {output.shape}" if hasattr(output, "shape") else type(output).__name__
        raise InputError(
            f"model._target_={config.target} must return logits of shape (batch, num_classes), "
            f"here {shape}, not {found}"
        )
    return jnp.asarray(output, jnp.float32)


def _check_signature(module: type[nn.Module], config: ModelConfig) -> None:
    try:
        inspect.signature(module.__call__).bind("self", "x", train=True)
    except TypeError as error:
        raise InputError(
            f"model._target_={config.target} needs the method __call__(self, x, *, train): {error}"
        ) from None


def _unknown_field(name: str, declared: set[str], config: ModelConfig) -> str:
    options = suggest(name, declared) if declared else "It has none to set."
    if name == "num_classes":
        return "model.num_classes comes from the data, and cannot be set"
    if config.is_built_in:
        return f"model.{name} is not a setting of model={config.name}. {options}"
    advice = "" if config.name == "custom" else " model=custom gives a module only what you set."
    return f"model.{name} would do nothing: {config.target} has no such field. {options}{advice}"
