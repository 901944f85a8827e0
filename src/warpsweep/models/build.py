"""From a model's config to its module."""

import dataclasses
import pkgutil

from flax import linen as nn

from warpsweep.config import ModelConfig
from warpsweep.errors import InputError, suggest


def build_model(config: ModelConfig, num_classes: int) -> nn.Module:
    try:
        module = pkgutil.resolve_name(config.target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"model._target_={config.target} cannot be imported: {error}") from None
    if not (isinstance(module, type) and issubclass(module, nn.Module)):
        raise InputError(f"model._target_={config.target} is not a Linen module")
    given = config.module_fields()
    declared = {field.name for field in dataclasses.fields(module)}
    declared -= {"name", "parent", "num_classes"}
    for name in sorted(given.keys() - declared):
        raise InputError(
            f"model.{name} is not a setting of model={config.name}. {suggest(name, declared)}"
        )
    return module(num_classes=num_classes, **given)
