"""The places in a config that hold a component, and the bare names that each knows."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from warpsweep.config.component import Component
from warpsweep.config.section import TRACED
from warpsweep.config.types import Activation, BelowOne, Count, NonNegative, Positive

# The schedule without which each of these keys has no effect.
SCHEDULE_OF = {
    "optimizer.step_epochs": "step",
    "optimizer.step_factor": "step",
    "optimizer.time_decay": "inverse_time",
}


def _named(module: str, *names: str) -> dict[str, str]:
    return {name: f"warpsweep.training.{module}:{name}" for name in names}


class ModelConfig(Component):
    KEY, PASSED = "model", ("activation", "dropout")

    name: str = "custom"
    activation: Activation | None = None
    dropout: BelowOne | None = None


class Schedule(Component):
    KEY = "optimizer.schedule"
    NAMED = _named("schedules", "constant", "step", "inverse_time", "cosine", "linear")


class OptimizerConfig(Component):
    KEY, NAMED = "optimizer", _named("optimizers", "sgd", "adamw", "muon")
    PASSED = "adam_lr", "momentum", "nesterov", "weight_decay", "b2", "eps"
    # Spelt out, so that a config which leaves them out is the same as one that does not.
    ADAMW: ClassVar[dict[str, float]] = {"b2": 0.999, "eps": 1e-8}

    kind: str = "custom"  # A bare name; beside a `_target_`, only a label.
    target: str | None = Field(default=None, alias="_target_")  # type: ignore[assignment]
    lr: Annotated[Positive, TRACED]
    warmup: Annotated[BelowOne, TRACED] = 0.0
    clip_norm: Annotated[Positive | None, TRACED] = None
    adam_lr: Positive | None = None
    momentum: BelowOne | None = None
    nesterov: bool | None = None
    weight_decay: NonNegative | None = None
    b2: BelowOne | None = None
    eps: NonNegative | None = None
    schedule: Schedule = Schedule(_target_="cosine")
    step_epochs: Count = 10
    step_factor: Annotated[Positive, Field(le=1)] = 0.3
    time_decay: Annotated[NonNegative, TRACED] = 1e-6

    @property
    def reference(self) -> str:
        return self.target or self.kind

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if "name" in values and "kind" not in values:  # As a model's file has it.
            values = {"kind" if key == "name" else key: value for key, value in values.items()}
        is_adamw = values.get("kind") == "adamw" and not values.get("_target_")
        return values | {k: v for k, v in cls.ADAMW.items() if is_adamw and k not in values}


class Loss(Component):
    KEY, NAMED = "train.loss", _named("losses", "cross_entropy", "squared_error", "focal")


class Metric(Component):
    KEY, NAMED = "metrics", _named("metrics", "accuracy", "balanced_accuracy", "macro_f1")

    goal: Literal["max", "min"] = "max"
    metric_name: str = Field(default="NAME", alias="_name_", exclude=True)

    @property
    def key(self) -> str:
        return f"metrics.{self.metric_name}"

    @classmethod
    def built_in(cls) -> dict[str, Self]:
        return {name: cls(_target_=name, _name_=name) for name in cls.NAMED}


class ImageAugmentation(Component):
    KEY = "augment.image"


class BatchAugmentation(Component):
    KEY = "augment.batch"
