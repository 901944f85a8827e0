"""Where W&B runs go."""

from typing import Annotated, Literal

from pydantic import (
    ConfigDict,
    Field,
)

from warpsweep.config.section import Section

WANDB_PROJECT_NAME = r"^[^/\\#?%:]{1,128}$"


class WandbConfig(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    mode: Literal["auto", "online", "offline", "disabled"]
    project: Annotated[str, Field(pattern=WANDB_PROJECT_NAME)] | None
    entity: str | None
    tags: tuple[Annotated[str, Field(min_length=1, max_length=64)], ...]
