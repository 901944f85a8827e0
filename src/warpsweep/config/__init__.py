"""The typed description of one trial, and its checks."""

from warpsweep.config.checks import parse_config, parse_resources
from warpsweep.config.schema import (
    AugmentConfig,
    Config,
    DataConfig,
    ModelConfig,
    OptimizerConfig,
    PreprocessConfig,
    Resources,
    TrainConfig,
    WandbConfig,
)

__all__ = [
    "AugmentConfig",
    "Config",
    "DataConfig",
    "ModelConfig",
    "OptimizerConfig",
    "PreprocessConfig",
    "Resources",
    "TrainConfig",
    "WandbConfig",
    "parse_config",
    "parse_resources",
]
