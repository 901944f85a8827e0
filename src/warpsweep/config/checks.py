"""Turn plain values into a `Config`, or into one message that names the key at fault."""

import json
from typing import Any, TypeVar

from pydantic import ValidationError

from warpsweep.config.resources import Resources
from warpsweep.config.schema import Config
from warpsweep.config.section import Section
from warpsweep.errors import InputError

Parsed = TypeVar("Parsed", bound=Section)


def parse_config(values: Any) -> Config:
    return _parse(Config, values, prefix="")


def parse_resources(values: Any) -> Resources:
    return _parse(Resources, values, prefix="hydra.launcher.")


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
