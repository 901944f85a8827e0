"""Which network trains."""

from typing import Annotated, Any, Literal

from pydantic import (
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

from warpsweep.config.section import TRACED, Section
from warpsweep.config.types import BelowOne, Count

Activation = Literal["tanh", "relu", "sigmoid", "softplus", "gelu", "silu", "elu", "leaky_relu"]


class ModelConfig(Section):
    """All fields but `name` and `_target_` go to the module, those not listed here too."""

    model_config = ConfigDict(extra="allow")

    name: str
    target: str = Field(alias="_target_")
    activation: Activation
    dropout: Annotated[BelowOne, TRACED]
    channels: tuple[Count, ...] | None = None
    hidden: Count | None = None
    hidden_activation: Activation | None = None

    @field_validator("channels", "hidden", "hidden_activation")
    @classmethod
    def _absent_or_given(cls, value: Any, info: ValidationInfo) -> Any:
        if value is None:
            raise ValueError(f"model.{info.field_name} needs a value")
        return value

    def module_fields(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self
            if name in self.model_fields_set - {"name", "target"}
        }
