"""Turn plain values into a `Config`, or into one message that names the key at fault."""

import json
from typing import Any, TypeVar

from pydantic import ValidationError

from warpsweep.config.resources import RayResources, Resources, SlurmResources
from warpsweep.config.schema import Config
from warpsweep.config.section import Section
from warpsweep.errors import InputError

Parsed = TypeVar("Parsed", bound=Section)

_EXECUTORS: dict[str, type[Resources]] = {
    "local": Resources,
    "ray": RayResources,
    "slurm": SlurmResources,
}


def parse_config(values: Any) -> Config:
    return _parse(Config, values, prefix="")


def parse_resources(values: dict[str, Any]) -> Resources:
    """From the settings of the packed launcher, whose `executor` says which others it has."""
    if (kind := _EXECUTORS.get(str(values.get("executor")))) is None:
        raise InputError("hydra.launcher.executor is only a label. Choose with hydra/launcher=NAME")
    return _parse(kind, _without(values, "_target_", "executor"), prefix="hydra.launcher.")


def parse_sweeper(kind: type[Parsed], values: dict[str, Any]) -> Parsed:
    return _parse(kind, _without(values, "_target_"), prefix="hydra.sweeper.")


def _without(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _parse(schema: type[Parsed], values: Any, prefix: str) -> Parsed:
    try:
        return schema.model_validate(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
    # Past the section and the field, a location holds list indices and names of union members.
    key = prefix + ".".join(str(part) for part in error["loc"][:2])
    match error["type"]:
        case "missing":
            raise InputError(f"{key} needs a value")
        case "extra_forbidden":
            raise InputError(f"{key} is not a setting")
        case "value_error":
            raise InputError(str(error["ctx"]["error"]))
        case "tuple_type":
            reason = "should be a list, written [a,b]"
        case _:
            reason = error["msg"].removeprefix("Input ")
    raise InputError(f"{key} {reason}, not {json.dumps(error['input'], default=str)}")
