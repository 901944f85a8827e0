"""Trace a function, and run each of its operations by a rule, or else as it was written."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Literal, jaxprs_in_params
from jax.typing import DTypeLike

from warpsweep.fast import convolution, layout, pooling, products
from warpsweep.fast.layout import Laid, Rule, Step

_CPU_RULES = layout.RULES | pooling.RULES | convolution.RULES | products.RULES
_PRODUCTS = "dot_general", "conv_general_dilated"
_CUSTOM = "custom_jvp_call", "custom_vjp_call"


def rewritten(
    function: Callable[..., Any], *, fast: bool = True, dtype: DTypeLike = jnp.float32
) -> Callable[..., Any]:
    """`function` of arrays, with the CPU's fast kernels and with its products' inputs in `dtype`.

    It has a gradient, but no forward-mode derivative.

    >>> square = rewritten(lambda x: x.T @ x)
    >>> square(jnp.ones((3, 2))).tolist()
    [[3.0, 3.0], [3.0, 3.0]]
    """
    # An accelerator's own libraries choose its kernels.
    rules = _CPU_RULES if fast and jax.default_backend() == "cpu" else {}
    if not rules and dtype == jnp.float32:
        return function

    def run(*arguments: Any) -> Any:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        if not _is_complete(traced.jaxpr):
            return function(*arguments)
        inputs = [Laid.of(leaf) for leaf in jax.tree.leaves(arguments)]
        outputs = _Interpreter(rules, dtype).call(traced, inputs)
        return jax.tree.unflatten(jax.tree.structure(shapes), [one.plain for one in outputs])

    return run


class _Interpreter(NamedTuple):
    rules: Mapping[str, Rule]
    dtype: DTypeLike

    def call(self, closed: Any, inputs: Sequence[Laid]) -> list[Laid]:
        return self.run(closed.jaxpr, [*map(Laid.of, closed.consts), *inputs])

    def run(self, jaxpr: Any, inputs: Sequence[Laid]) -> list[Laid]:
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

        def read(atom: Any) -> Laid:
            return Laid.of(atom.val) if isinstance(atom, Literal) else values[atom]

        for step in jaxpr.eqns:
            with step.ctx.manager:
                outputs = self.step(step, [read(atom) for atom in step.invars])
            values.update(zip(step.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def step(self, step: Step, inputs: list[Laid]) -> list[Laid]:
        name = step.primitive.name
        if name == "jit":
            return self.call(step.params["jaxpr"], inputs)
        if name == "remat2":
            return self.checkpoint(step, inputs)
        if name in _CUSTOM and not step.effects:
            return self.with_own_gradient(step, inputs)
        # A product whose precision the model has set keeps it.
        dtype = jnp.float32 if step.params.get("precision") else self.dtype
        # `jnp.pad` joins empty arrays on, so that rule takes them.
        sized = step.outvars if name == "concatenate" else (*step.invars, *step.outvars)
        if name in self.rules and all(atom.aval.size for atom in sized):
            outputs = self.rules[name](step, dtype, *inputs)
            if outputs is not None:
                return outputs if isinstance(outputs, list) else [outputs]
        arrays = [one.plain for one in inputs]
        if name in _PRODUCTS and dtype != jnp.float32 and layout.has_floats(step):
            rounded = [one.astype(dtype) for one in arrays]
            (output,) = layout.bind(step, *rounded, preferred_element_type=None)
            return [Laid.of(output.astype(step.outvars[0].aval.dtype))]
        return [Laid.of(output) for output in layout.bind(step, *arrays)]

    def checkpoint(self, step: Step, inputs: list[Laid]) -> list[Laid]:
        body = _OnArrays(partial(self.run, step.params["jaxpr"]), inputs)
        options = {name: step.params[name] for name in ("prevent_cse", "policy")}
        return body.laid(jax.checkpoint(body, **options)(*(one.array for one in inputs)))

    def with_own_gradient(self, step: Step, inputs: list[Laid]) -> list[Laid]:
        """The function's own derivative is traced in its turn, and goes through the same rules."""
        body = _OnArrays(partial(self.call, step.params["call_jaxpr"]), inputs)

        def forward(*primals: Any) -> tuple[list[Any], Any]:
            arrays = [one.value for one in primals]
            # A dict's keys reach `backward` as plain numbers.
            varying = {n: None for n in _floats(step.invars) if primals[n].perturbed}
            return body(*arrays), (arrays, varying)

        def backward(saved: Any, gradients: Sequence[Any]) -> tuple[Any, ...]:
            (arrays, varying), laid = saved, body.laid(gradients)
            used = [n for n in _floats(step.outvars) if type(gradients[n]) is not SymbolicZero]
            given = [*body.given(arrays), *(laid[n] for n in used)]
            found = self.call(_gradient(step, list(varying), used), given)
            own = {n: one.in_order(inputs[n].order) for n, one in zip(varying, found, strict=True)}
            return tuple(own.get(n) for n in range(len(inputs)))

        function = jax.custom_vjp(lambda *arrays: body(*arrays))
        function.defvjp(forward, backward, symbolic_zeros=True)
        return body.laid(function(*(one.array for one in inputs)))


class _OnArrays:
    """For JAX's transformations, which take bare arrays. It notes its outputs' layouts."""

    def __init__(self, function: Callable[[list[Laid]], list[Laid]], inputs: list[Laid]) -> None:
        self._function, self._orders_in = function, [one.order for one in inputs]

    def __call__(self, *arrays: Any) -> list[Any]:
        outputs = self._function(self.given(arrays))
        self._orders_out = [one.order for one in outputs]
        return [one.array for one in outputs]

    def given(self, arrays: Sequence[Any]) -> list[Laid]:
        return list(map(Laid, arrays, self._orders_in))

    def laid(self, arrays: Sequence[Any]) -> list[Laid]:
        return list(map(Laid, arrays, self._orders_out))


def _gradient(step: Step, varying: list[int], used: list[int]) -> Any:
    """A jaxpr from the step's inputs and its `used` outputs' gradients to the `varying` inputs'.

    Any other derivative might be NaN or not exist, and the model as written would not take it.
    """

    def pull_back(primals: list[Any], gradients: list[Any]) -> Any:
        def function(*arrays: Any) -> list[Any]:
            given = dict(enumerate(primals)) | dict(zip(varying, arrays, strict=True))
            outputs = layout.bind(step, *given.values())
            return [outputs[n] for n in used]

        return jax.vjp(function, *(primals[n] for n in varying))[1](gradients)

    shapes = [atom.aval for atom in step.invars], [step.outvars[n].aval for n in used]
    return jax.make_jaxpr(pull_back)(*shapes)


def _is_complete(jaxpr: Any) -> bool:
    """A jaxpr holds a custom derivative as Python, which may close over a value of the trace.

    Such a value is gone by the time that the derivative runs.
    """
    for step in jaxpr.eqns:
        if step.primitive.name in _CUSTOM:
            varying = [n for n in _floats(step.invars) if n >= step.params["num_consts"]]
            try:
                constants = _gradient(step, varying, _floats(step.outvars)).consts
            except Exception:  # The model as written shows whether it needs this derivative.
                return False
            if any(isinstance(one, jax.core.Tracer) for one in constants):
                return False
        if not all(map(_is_complete, jaxprs_in_params(step.params))):
            return False
    return True


def _floats(atoms: Sequence[Any]) -> list[int]:
    return [n for n, atom in enumerate(atoms) if jnp.issubdtype(atom.aval.dtype, jnp.inexact)]
