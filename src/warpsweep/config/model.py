"""Which network trains."""

import hashlib
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, field_validator, model_validator

from warpsweep.config.section import TRACED, Section
from warpsweep.config.types import BelowOne, Count, Location, from_uri

Activation = Literal["tanh", "relu", "sigmoid", "softplus", "gelu", "silu", "elu", "leaky_relu"]

_BUILT_IN = "warpsweep.models."


class ModelConfig(Section):
    """`activation`, `dropout` and all fields not listed here go to the module."""

    model_config = ConfigDict(extra="allow")

    name: str = "custom"
    target: str = Field(alias="_target_")
    # Where a user's module was found, so that other processes find it from any directory.
    folder_of_module: Location | None = Field(None, alias="_folder_")
    activation: Activation | None = None
    dropout: Annotated[BelowOne | None, TRACED] = None

    @property
    def is_built_in(self) -> bool:
        return self.target.startswith(_BUILT_IN)

    def traced(self) -> dict[str, Any]:
        """Flax's own `Dropout` branches on its rate, so a user's module gets a plain number."""
        return super().traced() if self.is_built_in else {}

    def module_fields(self) -> dict[str, Any]:
        shared = {"activation": self.activation, "dropout": self.dropout}
        given = {name: value for name, value in shared.items() if value is not None}
        return given | (self.model_extra or {})

    def source_versions(self) -> dict[str, str]:
        """By name, a digest of each of the user's files that `_target_` leads through."""
        if (folder := self.folder_of_module) is None:
            return {}
        parts = self.target.replace(":", ".").split(".")
        stems = ["/".join(parts[:end]) for end in range(1, len(parts))]
        return {
            name: hashlib.sha256((folder / name).read_bytes()).hexdigest()[:12]
            for stem in stems
            for name in (f"{stem}.py", f"{stem}/__init__.py")
            if (folder / name).is_file()
        }

    @model_validator(mode="before")
    @classmethod
    def _locate_module(cls, values: Any) -> Any:
        target = values.get("_target_") if isinstance(values, dict) else None
        if not isinstance(target, str) or target.startswith(_BUILT_IN):
            return values
        for place in [values.get("_folder_") or ".", ".", *sys.path]:
            folder = Path(from_uri(str(place))).expanduser()
            if PathFinder.find_spec(top_module(target), [str(folder.absolute())]):
                is_installed = folder.name in ("site-packages", "dist-packages")
                return values if is_installed else values | {"_folder_": folder}
        return values

    @field_validator("target")
    @classmethod
    def _importable_by_workers(cls, target: str) -> str:
        parts = target.replace(":", ".").split(".")
        if parts[0] == "__main__":
            raise ValueError(
                f"model._target_={target} exists only in this notebook or script, and trials train "
                "in other processes. Save the class in a file (in a notebook, start its cell with "
                f"%%writefile my_net.py), and give model._target_=my_net.{parts[-1]}"
            )
        if len(parts) < 2 or "py" in parts[1:] or "/" in target:
            raise ValueError(
                f"model._target_={target} must name a module and a class: my_net.Net for the "
                "class Net in my_net.py, or nets.small.Net in nets/small.py"
            )
        return target

    @model_validator(mode="after")
    def _check_built_in(self) -> Self:
        if self.is_built_in:
            for name, value in self:
                if value is None and name != "folder_of_module" and self.name != "custom":
                    raise ValueError(f"model.{name} needs a value")
            _BuiltInFields.model_validate(self.model_extra)
        return self


class _BuiltInFields(BaseModel):
    """A user's module may mean something else by these names."""

    channels: tuple[Count, ...] = ()
    hidden: Count = 1
    hidden_activation: Activation = "tanh"
    patch: Annotated[Count, Field(le=16)] = 1
    stride: Count = 1
    whiten: StrictBool = True


def top_module(target: str) -> str:
    return target.replace(":", ".").partition(".")[0]
