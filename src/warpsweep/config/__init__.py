"""The typed description of one trial, and its checks."""

from warpsweep.config.checks import parse_config, parse_resources
from warpsweep.config.data import DataConfig, PreprocessConfig
from warpsweep.config.model import ModelConfig
from warpsweep.config.resources import Resources
from warpsweep.config.schema import AugmentConfig, Config, OptimizerConfig, TrainConfig
from warpsweep.config.tracking import WandbConfig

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
