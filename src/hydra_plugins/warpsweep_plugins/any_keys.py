"""A section that lists `any_keys` in its defaults takes new keys without a `+`.

That is a flag on the node, which a YAML file cannot set.
"""

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig

ConfigStore.instance().store(
    "any_keys", DictConfig({}, flags={"struct": False}), provider="warpsweep"
)
