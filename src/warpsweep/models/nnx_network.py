"""An NNX module as pure functions. It is imported only once a user's module has imported NNX."""

import inspect
from functools import cache, partial
from typing import Any, NamedTuple

import jax
from flax import nnx

from warpsweep.models.build import Variables
from warpsweep.models.dropout import drop

_COLLECTIONS = {"params": nnx.Param, "batch_stats": nnx.BatchStat, "state": ...}


class NnxNetwork(NamedTuple):
    """The module is built anew for each trace, so that its fields can be that trace's own.

    It is built from the same key each time, as it may keep random arrays that are no variables.
    XLA drops the initial weights, which nothing reads.
    """

    build: "partial[Any]"

    def init(self, key: jax.Array, images: jax.Array) -> Variables:
        return _variables(self._module(key)) | {"built_from": {"key": jax.random.key_data(key)}}

    def apply(
        self, variables: Variables, images: jax.Array, key: jax.Array | None
    ) -> tuple[Any, Variables]:
        first_key = jax.random.wrap_key_data(variables["built_from"]["key"], impl="threefry2x32")
        module, held = self._module(first_key), variables.keys() & _COLLECTIONS.keys()
        for name in held:
            nnx.update(module, _nested(variables[name]))
        rngs = nnx.Rngs(first_key if key is None else key)
        for _, stream in nnx.to_flat_state(nnx.state(module, nnx.RngKey)):
            stream.set_value(jax.random.split(rngs(), stream.shape))
        module.eval() if key is None else module.train()
        offered: dict[str, Any] = dict.fromkeys(
            ["train", "training", "is_training"], key is not None
        )
        offered |= dict.fromkeys(["deterministic", "use_running_average"], key is None)
        offered |= {"rngs": rngs}
        takes = inspect.signature(module.__call__).parameters
        output = module(images, **{name: offered[name] for name in offered if name in takes})
        now = _variables(module)  # What a call sows besides is not state.
        changing = held - {"params"}
        return output, {name: {p: now[name][p] for p in variables[name]} for name in changing}

    def _module(self, key: jax.Array) -> Any:
        module = self.build(**({"rngs": nnx.Rngs(key)} if "rngs" in self.build.keywords else {}))
        for layer in _dropouts(module).values():  # NNX has no interceptors.
            object.__setattr__(layer, "__class__", _traceable(layer.__class__))
        return module


class _Dropout(nnx.Dropout):
    """Its rate may be traced."""

    def __call__(
        self, inputs: Any, *, deterministic: bool | None = None, rngs: Any = None
    ) -> jax.Array:
        is_off = self.deterministic if deterministic is None else deterministic
        source = self.rngs if rngs is None else rngs

        def next_key() -> Any:
            stream = source[self.rng_collection] if isinstance(source, nnx.Rngs) else source
            return stream() if callable(stream) else stream

        if is_off is None or (source is None and not is_off):  # Flax says what is missing.
            return super().__call__(inputs, deterministic=deterministic, rngs=rngs)
        return inputs if is_off else drop(inputs, self.rate, self.broadcast_dims, next_key)


@cache
def _traceable(kind: type) -> type:
    """A subclass's own methods come first."""
    if issubclass(_Dropout, kind):
        return _Dropout
    return kind if issubclass(kind, _Dropout) else type(kind.__name__, (kind, _Dropout), {})


def _dropouts(module: nnx.Module) -> dict[Any, Any]:
    return {path: node for path, node in nnx.iter_graph(module) if isinstance(node, nnx.Dropout)}


def _variables(module: nnx.Module) -> Variables:
    rates = {(*path, "rate") for path in _dropouts(module)}  # A traced one is an array.
    left_out = nnx.Any(nnx.RngState, lambda path, _: path in rates)
    _, *states = nnx.state(module, left_out, *_COLLECTIONS.values())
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
