"""Turn plain values into a `Config`, or into one message that names the key at fault."""

from typing import Any, TypeVar

from pydantic import ValidationError

from warpsweep.config.resources import RayResources, Resources, SlurmResources
from warpsweep.config.schema import Config
from warpsweep.config.section import Section, describe_fault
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
        place = invalid.errors()[0]["loc"]
        # Past the field, a location holds list indices and names of union members.
        depth = 3 if place[:1] == ("metrics",) or "_target_" in place else 2
        key = prefix + ".".join(map(str, place[:depth]))
        raise InputError(describe_fault(key, invalid)) from None
