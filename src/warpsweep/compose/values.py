"""Set values in a composed config. Unlike in plain Hydra, a component's keys need no `+`.

A slot is a key that holds a component: a bare name, or a `_target_` with its fields.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from hydra.core.override_parser.types import Override, OverrideType
from omegaconf import DictConfig, OmegaConf

from warpsweep.compose.internals import apply_overrides

_SLOT = re.compile(r"(optimizer\.schedule|train\.loss|augment\.(image|batch)|metrics\.\w+)(?=\.|$)")
# Any option of its group takes these, and so does a trial from before they existed.
_OPEN = re.compile(
    r"augment\.(mixup|cutout)|optimizer\.(warmup|clip_norm)|objective"
    r"|train\.(class_weights|precision|fast_pass)"
)


def slot_of(key: str) -> str | None:
    """The slot that `key` is, or lies in."""
    return found[0] if (found := _SLOT.match(key)) else None


def is_always_open(key: str) -> bool:
    return bool(slot_of(key) or _OPEN.fullmatch(key))


def takes_any_field(section: Mapping[str, Any]) -> bool:
    """Whether a group's option has a `_target_` of the user's, whose signature refuses typos."""
    target = str(section.get("_target_") or "warpsweep.")
    return not target.startswith("warpsweep.") or section.get("name") == "custom"


def slots_in(tree: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for section, part in tree.items()
        if isinstance(part, dict)
        for name, value in part.items()
        if slot_of(key := f"{section}.{name}") == key
    }


def laid_over(earlier: Any, later: Any) -> Any:
    """A slot's two values as one. Fields stay only with the target that they were given for."""
    old, new = _as_fields(earlier), _as_fields(later)
    if new.get("_target_", old.get("_target_")) != old.get("_target_", new.get("_target_")):
        old = {}
    merged: Any = OmegaConf.to_container(OmegaConf.merge(old, new))
    target = merged.get("_target_", ".")
    return target if target is None or (len(merged) == 1 and "." not in str(target)) else merged


def set_values(composed: DictConfig, overrides: Iterable[Override], *, force: bool = False) -> None:
    plain, slots = [], dict[str, DictConfig]()
    for override in overrides:
        key = override.key_or_group
        if override.is_delete() or not (force or is_always_open(key)):
            plain.append(override)
        elif not (slot := slot_of(key)):
            plain.append(replace(override, type=OverrideType.FORCE_ADD))
        elif key == slot:
            slots.setdefault(slot, DictConfig({})).merge_with(_as_fields(override.value()))
        else:
            fields = slots.setdefault(slot, DictConfig({}))
            OmegaConf.update(fields, key.removeprefix(f"{slot}."), override.value())
    apply_overrides(plain, composed)
    for slot, fields in slots.items():
        value = laid_over(OmegaConf.select(composed, slot, default={}), fields)
        OmegaConf.update(composed, slot, value, merge=False, force_add=True)


def _as_fields(value: Any) -> dict[str, Any]:
    value = OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
    return value if isinstance(value, dict) else {"_target_": value}
