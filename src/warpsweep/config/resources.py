"""hydra.launcher: where and how trials run, which is no part of their config."""

from typing import Annotated, Literal

from pydantic import Field, Strict

from warpsweep.config.section import Section
from warpsweep.config.types import Count, NonNegative, Positive

Whole = Annotated[int, Strict(), Field(ge=0)]


class Resources(Section):
    """None is automatic."""

    workers: Count | None = None
    threads: Count | None = None
    pack_size: Count | None = None
    vectorize: bool | None = None
    checkpoint_seconds: NonNegative | None = None


class RayResources(Resources):
    address: str | None
    gpus: Annotated[Whole, Field(le=1)] | None


class SlurmResources(Resources):
    cluster: Literal["slurm", "local"]
    gpus: Annotated[Whole, Field(le=1)]
    mem_gb: Positive
    timeout_min: Count
    max_timeouts: Whole
    partition: str | None
    account: str | None
    setup: tuple[str, ...]
    sbatch: dict[str, str | int | bool]
