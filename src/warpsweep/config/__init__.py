"""The typed description of one trial, and its checks."""

from warpsweep.config.checks import parse_config, parse_resources, parse_sweeper
from warpsweep.config.component import Component
from warpsweep.config.data import DataConfig, PreprocessConfig
from warpsweep.config.objective import Objective, objective_of, refuse_mixed_objectives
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
    "Objective",
    "OptimizerConfig",
    "PreprocessConfig",
    "RayResources",
    "Resources",
    "SearchSettings",
    "SlurmResources",
    "TrainConfig",
    "WandbConfig",
    "objective_of",
    "parse_config",
    "parse_resources",
    "parse_sweeper",
    "refuse_mixed_objectives",
]
