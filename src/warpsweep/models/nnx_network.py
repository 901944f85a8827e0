"""An NNX module as pure functions. It is imported only once a user's module has imported NNX."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from flax import nnx

from warpsweep.models.build import Variables

_COLLECTIONS = {"params": nnx.Param, "batch_stats": nnx.BatchStat, "state": ...}


class NnxNetwork(NamedTuple):
    """The module is built anew for each trace, so that its fields and random streams are that
    trace's own. XLA drops the initial weights, which nothing reads."""

    build: Callable[..., Any]

    def init(self, key: jax.Array, images: jax.Array) -> Variables:
        return _variables(self._module(nnx.Rngs(key)))

    def apply(
        self, variables: Variables, images: jax.Array, key: jax.Array | None
    ) -> tuple[Any, Variables]:
        rngs = nnx.Rngs(0 if key is None else key)
        module = self._module(rngs)
        for collection in variables.values():
            nnx.update(module, _nested(collection))
        module.eval() if key is None else module.train()
        offered = {"rngs": rngs, "train": key is not None, "training": key is not None}
        takes = inspect.signature(module.__call__).parameters
        output = module(images, **{name: offered[name] for name in offered if name in takes})
        now = _variables(module)
        kept = variables.keys() - {"params"}  # What a call sows besides is not state.
        return output, {name: {path: now[name][path] for path in variables[name]} for name in kept}

    def _module(self, rngs: nnx.Rngs) -> Any:
        return self.build(**({"rngs": rngs} if "rngs" in self.build.keywords else {}))  # type: ignore[attr-defined]


def _variables(module: nnx.Module) -> Variables:
    _, *states = nnx.state(module, nnx.RngState, *_COLLECTIONS.values())
    flat = [
        {"/".join(map(str, path)): _array(leaf) for path, leaf in nnx.to_flat_state(state)}
        for state in states
    ]
    return {name: own for name, own in zip(_COLLECTIONS, flat, strict=True) if own}


def _array(leaf: Any) -> Any:
    return leaf.get_value() if isinstance(leaf, nnx.Variable) else leaf


def _nested(flat: dict[str, Any]) -> Any:
    paths = [tuple(int(p) if p.isdecimal() else p for p in name.split("/")) for name in flat]
    return nnx.traversals.unflatten_mapping(dict(zip(paths, flat.values(), strict=True)))
