"""The typed description of one trial, and its checks."""

from warpsweep.config.checks import parse_config, parse_resources, parse_sweeper
from warpsweep.config.data import DataConfig, PreprocessConfig
from warpsweep.config.model import ModelConfig
from warpsweep.config.resources import RayResources, Resources, SlurmResources
from warpsweep.config.schema import AugmentConfig, Config, OptimizerConfig, TrainConfig
from warpsweep.config.sweeper import GridSettings, SearchSettings
from warpsweep.config.tracking import WandbConfig

__all__ = [
    "AugmentConfig",
    "Config",
    "DataConfig",
    "GridSettings",
    "ModelConfig",
    "OptimizerConfig",
    "PreprocessConfig",
    "RayResources",
    "Resources",
    "SearchSettings",
    "SlurmResources",
    "TrainConfig",
    "WandbConfig",
    "parse_config",
    "parse_resources",
    "parse_sweeper",
]
