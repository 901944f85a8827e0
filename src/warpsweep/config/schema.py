"""Every setting of a trial, with its type and range. The values themselves are in conf/."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    Strict,
    ValidationInfo,
    field_validator,
    model_validator,
)

from warpsweep.config.section import TRACED, Section

Count = Annotated[int, Strict(), Field(ge=1, le=10**7)]
Seed = Annotated[int, Strict(), Field(ge=0, lt=2**32)]
Positive = Annotated[float, Strict(), Field(gt=0)]
NonNegative = Annotated[float, Strict(), Field(ge=0)]
BelowOne = Annotated[float, Strict(), Field(ge=0, lt=1)]
Share = Annotated[float, Strict(), Field(gt=0, lt=1)]
# Absolute, so that a trial can be rerun from any working directory.
Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Activation = Literal["tanh", "relu", "sigmoid", "softplus", "gelu", "silu", "elu", "leaky_relu"]
WANDB_PROJECT_NAME = r"^[^/\\#?%:]{1,128}$"


class DataConfig(Section):
    source: Literal["mnist5k", "mnist", "fashion_mnist", "cifar10", "folder"]
    path: Location | None = None
    size: Count | tuple[Count, Count] | None = None
    val_fraction: Share = 0.2
    test_fraction: Share = 0.2
    split_seed: Seed = 0


class PreprocessConfig(Section):
    name: str
    contrast: bool
    standardize: bool
    zca_epsilon: Positive | None = None


class AugmentConfig(Section):
    """A distortion is off unless its fields are given."""

    name: str
    alpha: Annotated[NonNegative | None, TRACED] = None
    sigma: Annotated[Positive | None, TRACED] = None
    translate: Annotated[BelowOne | None, TRACED] = None
    rotate: Annotated[NonNegative | None, TRACED, Field(le=180)] = None
    skew: Annotated[BelowOne | None, TRACED] = None
    scale: Annotated[BelowOne | None, TRACED] = None
    crop_padding: Annotated[int, Strict(), Field(ge=0)] = 0
    flip: bool = False

    @model_validator(mode="after")
    def _elastic_needs_both(self) -> Self:
        if (self.alpha is None) != (self.sigma is None):
            raise ValueError("augment.alpha and augment.sigma must be given together")
        return self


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


class OptimizerConfig(Section):
    kind: Literal["sgd", "adamw"]
    lr: Annotated[Positive, TRACED]
    momentum: Annotated[BelowOne, TRACED]
    nesterov: bool
    weight_decay: Annotated[NonNegative, TRACED]
    schedule: Literal["constant", "step", "inverse_time", "cosine"]
    step_epochs: Count
    step_factor: Annotated[Positive, TRACED, Field(le=1)]
    time_decay: Annotated[NonNegative, TRACED]


class TrainConfig(Section):
    epochs: Count
    batch_size: Count
    loss: Literal["cross_entropy", "squared_error"]


class WandbConfig(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    mode: Literal["auto", "online", "offline", "disabled"]
    project: Annotated[str, Field(pattern=WANDB_PROJECT_NAME)] | None
    entity: str | None
    tags: tuple[Annotated[str, Field(min_length=1, max_length=64)], ...]


class Config(Section):
    data: DataConfig
    preprocess: PreprocessConfig
    augment: AugmentConfig
    model: ModelConfig
    optimizer: OptimizerConfig
    train: TrainConfig
    wandb: WandbConfig
    seed: Annotated[Seed, TRACED]

    def as_dict(self) -> dict[str, Any]:
        """Plain values under the keys that users override."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def program_key(self) -> str:
        """Equal for trials that can share one compiled program."""
        sections = {name: value.static() for name, value in self if isinstance(value, Section)}
        return self.with_values(sections).model_dump_json(exclude={"seed", "wandb"})

    def stream_key(self) -> str:
        """Equal for trials that see the same batches."""
        return self.model_dump_json(
            exclude={"model": True, "optimizer": True, "wandb": True, "train": {"loss"}}
        )


class Resources(Section):
    """hydra.launcher: where trials run, which is no part of their config. None is automatic."""

    workers: Count | None = None
    threads: Count | None = None
    pack_size: Count | None = None
    vectorize: bool | None = None
