"""A model's answers when it is not training, alike for validation, testing and prediction."""

from dataclasses import dataclass
from typing import Any, Self

import jax

from warpsweep.config import Config, ModelConfig
from warpsweep.models import build_model, checked_logits
from warpsweep.training.batches import as_nhwc


def scored_variables(state: dict[str, Any]) -> dict[str, Any]:
    """From the fields of a `TrialState`. A checkpoint leaves out those that are empty."""
    return {"params": state["params"], **state.get("collections", {}), **state.get("average", {})}


@dataclass(frozen=True)
class Scorer:
    model: ModelConfig
    test_flip: bool
    num_classes: int

    @classmethod
    def of(cls, config: Config, num_classes: int) -> Self:
        return cls(config.model.static(), config.augment.test_flip, num_classes)

    def logits(self, variables: dict[str, Any], stored: jax.Array) -> jax.Array:
        """For images from `network_input`."""
        module = build_model(self.model, self.num_classes)

        def answer(images: jax.Array) -> jax.Array:
            output = module.apply(variables, images, train=False)
            return checked_logits(output, self.model, (len(images), self.num_classes))

        images = as_nhwc(stored)
        if self.test_flip:
            return (answer(images) + answer(images[:, :, ::-1])) / 2
        return answer(images)
