"""hydra.sweeper: which trials a sweep holds, and which of them stop early."""

from typing import Annotated, Any, Literal

from pydantic import Field

from warpsweep.config.section import Section
from warpsweep.config.types import Count, Seed


class GridSettings(Section):
    params: Any
    halving: bool = False
    halving_factor: Annotated[Count, Field(ge=2)] = 3
    halving_rounds: Annotated[Count, Field(le=20)] = 2

    def rungs(self, epochs: int) -> list[int]:
        """The epochs after which the worse configs stop."""
        rounds = range(1, self.halving_rounds + 1) if self.halving else []
        return sorted({max(1, round(epochs / self.halving_factor**n)) for n in rounds} - {epochs})


class SearchSettings(GridSettings):
    sampler: Literal["tpe", "random"]
    n_trials: Count
    batch_size: Count
    seed: Seed
