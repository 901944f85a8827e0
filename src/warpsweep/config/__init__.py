"""The typed description of one trial, and its checks."""

from warpsweep.config.checks import parse_config, parse_resources, parse_sweeper
from warpsweep.config.component import Component
from warpsweep.config.data import DataConfig, PreprocessConfig
from warpsweep.config.resources import RayResources, Resources, SlurmResources
from warpsweep.config.schema import GROUPS, AugmentConfig, Config, TrainConfig
from warpsweep.config.slots import ModelConfig, OptimizerConfig
from warpsweep.config.sweeper import GridSettings, SearchSettings
from warpsweep.config.tracking import WandbConfig

__all__ = [
    "GROUPS",
    "AugmentConfig",
    "Component",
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
