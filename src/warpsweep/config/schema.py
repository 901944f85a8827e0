"""Every setting of a trial, with its type and range. The values themselves are in conf/."""

import json
import math
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    Strict,
    field_validator,
    model_validator,
)

from warpsweep.config.code import versions_of
from warpsweep.config.component import Component
from warpsweep.config.data import DataConfig, PreprocessConfig
from warpsweep.config.section import TRACED, Section
from warpsweep.config.slots import (
    BatchAugmentation,
    ImageAugmentation,
    Loss,
    Metric,
    ModelConfig,
    OptimizerConfig,
)
from warpsweep.config.tracking import WandbConfig
from warpsweep.config.types import BelowOne, Count, NonNegative, Positive, Seed
from warpsweep.errors import suggest

# Each config group, and the key that says which of its options a trial has.
GROUPS = {
    "data": "data.source",
    "preprocess": "preprocess.name",
    "augment": "augment.name",
    "model": "model.name",
    "optimizer": "optimizer.kind",
}
_BUILT_IN_METRICS = Metric.built_in()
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
    cutout: Annotated[NonNegative | None, TRACED] = None
    mixup: Annotated[NonNegative | None, TRACED] = None
    image: ImageAugmentation | None = None
    batch: BatchAugmentation | None = None

    def image_components(self) -> list[Component]:
        cutout = ImageAugmentation(_target_="warpsweep.augment.cutout")
        ours = [] if self.cutout is None else [cutout.with_values({"side": self.cutout})]
        return [*filter(None, [self.image]), *ours]

    def batch_components(self) -> list[Component]:
        mixup = BatchAugmentation(_target_="warpsweep.augment.mixup")
        ours = [] if self.mixup is None else [mixup.with_values({"alpha": self.mixup})]
        return [*filter(None, [self.batch]), *ours]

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


class TrainConfig(Section):
    epochs: Count
    batch_size: Count
    microbatch: Count | Literal["all"] = "all"
    loss: Loss
    class_weights: Literal["none", "balanced"] = "none"
    examples: Count | Literal["all"] = "all"
    min_epoch_images: Annotated[Count, Field(le=10**6)] = 1
    label_smoothing: Annotated[BelowOne, TRACED] = 0.0
    averaging: Annotated[BelowOne, TRACED] = 0.0
    precision: Literal["float32", "bfloat16"] = "float32"
    fast_pass: bool = True

    @model_validator(mode="after")
    def _few_microbatches(self) -> Self:
        if (parts := self.microbatches_of(self.batch_size)) > _MOST_MICROBATCHES:
            raise ValueError(
                f"train.microbatch={self.microbatch} cuts train.batch_size={self.batch_size} into "
                f"{parts} parts, past the limit of {_MOST_MICROBATCHES}. Raise it"
            )
        return self

    def microbatches_of(self, batch_size: int) -> int:
        """How many a batch is cut into."""
        return 1 if self.microbatch == "all" else math.ceil(batch_size / self.microbatch)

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
    metrics: dict[str, Metric] = Field(default_factory=dict)
    objective: str = "auto"
    wandb: WandbConfig
    seed: Seed

    @field_validator("metrics", mode="before")
    @classmethod
    def _name_metrics(cls, metrics: Any) -> Any:
        for name in metrics if isinstance(metrics, dict) else ():
            if name in (*Metric.NAMED, "loss", "auto") or not re.fullmatch(r"(?a)\w+", str(name)):
                raise ValueError(
                    f"metrics.{name} needs a name of its own, of letters, digits and underscores"
                )
            own = metrics[name] if isinstance(metrics[name], dict) else {"_target_": metrics[name]}
            metrics = metrics | {name: own | {"_name_": name}}
        return metrics

    @model_validator(mode="after")
    def _objective_is_recorded(self) -> Self:
        if self.objective not in (known := ["auto", "loss", *self.all_metrics]):
            raise ValueError(
                f"objective={self.objective} is not a metric. {suggest(self.objective, known)}"
            )
        return self

    @property
    def all_metrics(self) -> dict[str, Metric]:
        """Besides these, the loss is recorded."""
        return _BUILT_IN_METRICS | self.metrics

    def components(self) -> dict[str, Component]:
        """By dotted key."""
        return {one.key: one for _, one in self.sections() if isinstance(one, Component)}

    def load_components(self) -> None:
        """Before any trace, in which a module's own constants would become tracers."""
        for component in self.components().values():
            if component is not self.data:
                component.load()

    def package_versions(self) -> dict[str, str]:
        """Of the installed packages that components come from."""
        installed = (one for one in self.components().values() if not one.code_folder)
        return {k: v for one in installed for k, v in versions_of(one.import_path).items()}

    def map_components(self, change: Callable[[Component], Component]) -> Self:
        config = self
        for key, component in self.components().items():  # An optimizer before its schedule.
            if (changed := change(component)) is not component:
                config = config.with_values({key: changed})
        return config

    def with_current_code(self, *, here_first: bool = False) -> Self:
        return self.map_components(lambda one: one.with_current_code(here_first=here_first))

    def as_dict(self) -> dict[str, Any]:
        """Plain values under the keys that users override."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def trial_key(self) -> str:
        """Equal for configs that train alike, however they are then recorded and ranked."""
        return json.dumps(self.as_meant() | {"wandb": None, "objective": None}, sort_keys=True)

    def stream_key(self) -> str:
        """Equal for trials that see the same batches, and are scored by the same metrics."""
        learning = {
            "train": {"microbatch", "loss", "class_weights", "label_smoothing", "averaging"}
            | {"precision", "fast_pass"},
            "augment": {"test_flip"},
        }
        apart = dict.fromkeys(["model", "optimizer", "wandb", "objective"], True)
        return self.model_dump_json(exclude={**apart, **learning})
