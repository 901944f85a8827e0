"""Every setting of a trial, with its type and range. The values themselves are in conf/."""

import json
import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    Strict,
    model_validator,
)

from warpsweep.config.data import DataConfig, PreprocessConfig
from warpsweep.config.model import ModelConfig
from warpsweep.config.section import TRACED, Section
from warpsweep.config.tracking import WandbConfig
from warpsweep.config.types import BelowOne, Count, NonNegative, Positive, Seed

# A step holds a gradient for each, and its program grows with their number.
_MOST_MICROBATCHES = 64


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
    test_flip: bool = False

    @model_validator(mode="after")
    def _elastic_needs_both(self) -> Self:
        if (self.alpha is None) != (self.sigma is None):
            raise ValueError("augment.alpha and augment.sigma must be given together")
        return self

    @model_validator(mode="after")
    def _test_flip_needs_flip(self) -> Self:
        if self.test_flip and not self.flip:
            raise ValueError(
                "augment.test_flip=true would score mirror images that the net never trains on. "
                "Set it to false, or augment.flip to true"
            )
        return self


class OptimizerConfig(Section):
    kind: Literal["sgd", "adamw", "muon"]
    lr: Annotated[Positive, TRACED]
    adam_lr: Annotated[Positive | None, TRACED] = None
    momentum: Annotated[BelowOne, TRACED]
    nesterov: bool
    weight_decay: Annotated[NonNegative, TRACED]
    schedule: Literal["constant", "step", "inverse_time", "cosine", "linear"]
    step_epochs: Count
    step_factor: Annotated[Positive, TRACED, Field(le=1)]
    time_decay: Annotated[NonNegative, TRACED]

    @model_validator(mode="after")
    def _only_muon_has_two_rates(self) -> Self:
        if (self.kind == "muon") != (self.adam_lr is not None):
            raise ValueError("optimizer.adam_lr goes with optimizer=muon, which needs it")
        return self


class TrainConfig(Section):
    epochs: Count
    batch_size: Count
    microbatch: Count | Literal["all"] = "all"
    loss: Literal["cross_entropy", "squared_error"]
    examples: Count | Literal["all"] = "all"
    min_epoch_images: Annotated[Count, Field(le=10**6)] = 1
    label_smoothing: Annotated[BelowOne, TRACED] = 0.0
    averaging: Annotated[BelowOne, TRACED] = 0.0

    @model_validator(mode="after")
    def _few_microbatches(self) -> Self:
        if self.microbatches > _MOST_MICROBATCHES:
            raise ValueError(
                f"train.microbatch={self.microbatch} cuts train.batch_size={self.batch_size} into "
                f"{self.microbatches} parts, past the limit of {_MOST_MICROBATCHES}. Raise it"
            )
        return self

    def static(self) -> Self:
        """Only a trial that averages its weights keeps a second copy, in a program of its own."""
        return super().static().with_values({"averaging": float(self.averaging > 0)})

    @property
    def microbatches(self) -> int:
        """How many a batch is cut into."""
        return 1 if self.microbatch == "all" else math.ceil(self.batch_size / self.microbatch)

    def examples_of(self, available: int) -> int:
        return available if self.examples == "all" else self.examples

    def epoch_images(self, available: int) -> int:
        """A whole number of passes over the examples."""
        examples = self.examples_of(available)
        return examples * math.ceil(self.min_epoch_images / examples)

    def images_a_step(self, available: int) -> int:
        """A batch is never larger than its epoch."""
        return min(self.batch_size, self.epoch_images(available))

    def steps_per_epoch(self, available: int) -> int:
        return math.ceil(self.epoch_images(available) / self.batch_size)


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

    def trial_key(self) -> str:
        """Equal for configs that train alike, wherever W&B records them."""
        return json.dumps(self.as_meant() | {"wandb": None}, sort_keys=True)

    def program_key(self) -> str:
        """Equal for trials that can share one compiled program."""
        sections = {name: value.static() for name, value in self if isinstance(value, Section)}
        return self.with_values(sections).model_dump_json(exclude={"seed", "wandb"})

    def stream_key(self) -> str:
        """Equal for trials that see the same batches."""
        learning = {
            "train": {"microbatch", "loss", "label_smoothing", "averaging"},
            "augment": {"test_flip"},
        }
        return self.model_dump_json(
            exclude={"model": True, "optimizer": True, "wandb": True, **learning}
        )
