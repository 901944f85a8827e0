"""Restate the errors of Hydra and OmegaConf as one message that names the key."""

from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from warpsweep.config import AugmentConfig
from warpsweep.errors import InputError, suggest


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explain(error)) from error


def _explain(error: BaseException) -> str:
    first_line = str(error).partition("\n")[0]
    match error, error.__cause__:
        case OverrideParseException(override=override), _:
            return (
                f"cannot read the override {override}. Write KEY=VALUE, and put a value with "
                f"special characters in quotes: \"KEY='VALUE'\" ({first_line})"
            )
        case MissingConfigException(missing_cfg_file=str(file), options=options), _ if options:
            group, _, name = file.rpartition("/")
            return f"{group}={name} does not exist. {suggest(name, options)}"
        case MissingMandatoryValue(full_key=key), _:
            return f"{key} needs a value"
        case OmegaConfBaseException(full_key=key), _ if key:
            return f"{key}: {first_line}"
        case _, ConfigAttributeError(parent_node=DictConfig() as section) | ConfigKeyError(
            parent_node=DictConfig() as section
        ) as cause:
            return _unknown_key(str(cause.full_key), section)
        case _, OmegaConfBaseException() as cause:
            return f"{first_line} {_explain(cause)}".strip()
        case _:
            return str(error).strip()


def _unknown_key(key: str, section: DictConfig) -> str:
    group, dot, _ = key.rpartition(".")
    choice = section.get("name") or section.get("source")
    message = f"{key} is not a setting" + (f" of {group}={choice}" if choice else "")
    known = {f"{group}{dot}{name!s}" for name in section if name not in ("name", "_target_")}
    if group == "augment" and key.removeprefix("augment.") in AugmentConfig.model_fields:
        return f"{message}. Choose an option that has it, or add it as +{key}=VALUE"
    if key in ("optimizer._target_", "data._target_"):
        return f"{message}. For your own, add {group}=custom"
    if not group:
        known |= {"experiment", "sweep"}
    return f"{message}. {suggest(key, known)}" if known else message
