"""What the functions of `warpsweep.api` run in a process of their own."""

from collections.abc import Sequence
from pathlib import Path

from warpsweep.compose.composer import PRIMARY_CONFIG, open_hydra
from warpsweep.compose.overrides import parse, quote_paths
from warpsweep.sweep import commands
from warpsweep.sweep.commands import Code, resume

__all__ = ["rerun", "resume", "train"]

_MULTIRUN_FLAGS = {"-m", "--multirun"}
_SWEEP_KEYS = {"hydra.sweep.dir", "hydra/launcher", "hydra/sweeper"}


def train(words: Sequence[str], config_dirs: Sequence[Path]) -> Path:
    overrides = quote_paths([word for word in words if word not in _MULTIRUN_FLAGS])
    with open_hydra(config_dirs) as hydra:
        parsed = parse(overrides, hydra.config_loader)
        multirun = len(overrides) < len(words) or any(
            override.is_sweep_override() or override.key_or_group in _SWEEP_KEYS
            for override in parsed
        )
        return commands.train(hydra, PRIMARY_CONFIG, overrides, multirun=multirun)


def rerun(
    trial: Path, overrides: Sequence[str], out: Path | None, config_dirs: Sequence[Path], code: Code
) -> Path:
    with open_hydra(config_dirs) as hydra:
        return commands.rerun(hydra, trial, quote_paths(overrides), out, code)
