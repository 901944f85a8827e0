"""What the functions of `warpsweep.api` run in a process of their own."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from warpsweep.compose.composer import PRIMARY_CONFIG, open_hydra
from warpsweep.compose.overrides import quote_paths
from warpsweep.store import TrialFolder
from warpsweep.sweep import commands
from warpsweep.sweep.resume import resume

__all__ = ["rerun", "resume", "train"]

_MULTIRUN_FLAGS = {"-m", "--multirun"}
_SWEEP_KEYS = {"hydra.sweep.dir", "hydra/launcher", "hydra/sweeper"}


def train(words: Sequence[str], config_dirs: Sequence[Path]) -> Path:
    overrides = quote_paths([word for word in words if word not in _MULTIRUN_FLAGS])
    with open_hydra(config_dirs) as hydra:
        parsed = OverridesParser.create(hydra.config_loader).parse_overrides(overrides)
        multirun = len(overrides) < len(words) or any(
            override.is_sweep_override() or override.key_or_group in _SWEEP_KEYS
            for override in parsed
        )
        return commands.train(hydra, PRIMARY_CONFIG, overrides, multirun=multirun)


def rerun(
    trial: Path, overrides: Sequence[str], out: Path | None, config_dirs: Sequence[Path]
) -> Path:
    with open_hydra(config_dirs) as hydra:
        return commands.rerun(hydra, TrialFolder(trial), quote_paths(overrides), out)
