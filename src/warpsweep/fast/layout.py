"""Arrays whose axes lie in another order than the model's, and the operations that keep it so.

The kernels want the batch last, so that each pixel is a contiguous row. Transposing around each
would cost more than they save, so an array stays as it is until something needs it otherwise.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from warpsweep.fast.broadcasting import broadcast, is_spread, normalise
from warpsweep.fast.fusion import apart

Step = Any  # An equation of a jaxpr. JAX's annotations do not know its arrays' shapes.
Order = tuple[int, ...]
HWCN, CHWN = (1, 2, 3, 0), (3, 1, 2, 0)  # Of an NHWC array.


class Laid(NamedTuple):
    """`array` is the model's value, transposed by `order`."""

    array: Any
    order: Order
    made_by: tuple[Any, ...] = ()  # An elementwise step's name and inputs.

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(array, tuple(range(np.ndim(array))))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.array)[n] for n in self.places(range(len(self.order))))

    @property
    def plain(self) -> Any:
        return self.in_order(sorted(self.order))

    @property
    def is_plain(self) -> bool:
        long = [n for n, side in zip(self.order, np.shape(self.array), strict=True) if side > 1]
        return long == sorted(long)

    def places(self, axes: Sequence[int]) -> Order:
        return tuple(self.order.index(axis) for axis in axes)

    def by_place(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """Given one for each of the model's axes."""
        return tuple(values[axis] for axis in self.order)

    def in_order(self, order: Sequence[int]) -> Any:
        same = tuple(order) == self.order
        return self.array if same else lax.transpose(self.array, self.places(order))

    def astype(self, dtype: DTypeLike) -> "Laid":
        return Laid(jnp.asarray(self.array, dtype), self.order)

    def transpose(self, axes: Sequence[int]) -> "Laid":
        return Laid(self.array, tuple(list(axes).index(axis) for axis in self.order))

    def without(self, axes: Sequence[int]) -> Order:
        """The order of the other axes, numbered as they will be once these are gone."""
        kept = sorted(set(self.order) - set(axes))
        return tuple(kept.index(axis) for axis in self.order if axis in kept)

    def reshape(self, shape: Sequence[int]) -> "Laid":
        """Axes that are split or merged stay together, where the last of them lay."""
        groups = sorted(_regrouped(self.shape, shape), key=lambda g: self.order.index(g[0][-1]))
        old, new = (
            [n for n, side in enumerate(sides) if side == 1] + [n for g in groups for n in g[own]]
            for own, sides in enumerate([self.shape, shape])
        )
        return Laid(lax.reshape(self.in_order(old), [shape[n] for n in new]), tuple(new))


# Given the step, the type that products take, and the inputs. None leaves the step as written.
Rule = Callable[..., Laid | list[Laid] | None]


def bind(step: Step, *arrays: Any, **changes: Any) -> list[Any]:
    outputs = step.primitive.bind(*arrays, **step.primitive.get_bind_params(step.params | changes))
    return list(outputs) if step.primitive.multiple_results else [outputs]


def has_floats(step: Step) -> bool:
    """Throughout, and of kinds that float32 holds exactly."""
    kinds = jnp.float32, jnp.bfloat16, jnp.float16
    return all(atom.aval.dtype in kinds for atom in (*step.invars, *step.outvars))


def _regrouped(old: Sequence[int], new: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of old and of new axes that hold the same values."""
    ends = np.intersect1d(np.cumprod(old), np.cumprod(new))
    groups: dict[int, tuple[list[int], list[int]]] = {}
    for own, sides in enumerate([old, new]):
        for axis, group in enumerate(np.searchsorted(ends, np.cumprod(sides))):
            if sides[axis] > 1:
                groups.setdefault(int(group), ([], []))[own].append(axis)
    return list(groups.values())


def _leading(inputs: Sequence[Laid]) -> Laid:
    return max(inputs, key=lambda one: (math.prod(one.shape), not one.is_plain, len(one.order)))


def _elementwise(step: Step, _: DTypeLike, *inputs: Laid) -> Laid:
    lead = _leading(inputs)
    shape = lead.by_place(step.outvars[0].aval.shape)
    arrays = [one.in_order(lead.order) if one.order else one.array for one in inputs]
    arrays = [broadcast(x, x.shape, shape) if is_spread(x, shape) else x for x in arrays]
    return Laid(bind(step, *arrays)[0], lead.order, (step.primitive.name, *inputs))


def _add(step: Step, dtype: DTypeLike, left: Laid, bias: Laid) -> Laid:
    """Flax's normalisation layers end in `(x - mean) * scale + bias`."""
    match left.made_by:
        case ("mul", Laid(made_by=("sub", x, mean)), scale):
            small, shape = (mean, scale, bias), step.outvars[0].aval.shape
            if x.shape == shape and all(is_spread(one.array, shape) for one in small):
                return Laid(normalise(x.array, *(one.in_order(x.order) for one in small)), x.order)
    return _elementwise(step, dtype, left, bias)


def _along_axes(*, name: str) -> Rule:
    """For a step on one array whose parameter of that name lists some axes."""

    def rule(step: Step, _: DTypeLike, x: Laid) -> Laid:
        axes = step.params[name]
        (output,) = bind(step, x.array, **{name: tuple(sorted(x.places(axes)))})
        return Laid(output, x.order if output.ndim == len(x.order) else x.without(axes))

    return rule


def _for_each_axis(*names: str) -> Rule:
    """For a step whose parameters of these names have an entry for each axis."""

    def rule(step: Step, _: DTypeLike, x: Laid, *scalars: Laid) -> Laid:
        changes = {name: x.by_place(step.params[name]) for name in names if step.params[name]}
        return Laid(bind(step, x.array, *(one.array for one in scalars), **changes)[0], x.order)

    return rule


def _reshape(step: Step, _: DTypeLike, x: Laid) -> Laid:
    return x.transpose(step.params["dimensions"] or sorted(x.order)).reshape(
        step.params["new_sizes"]
    )


def _broadcast(step: Step, _: DTypeLike, x: Laid) -> Laid | None:
    """The new axes go first, so that rows stay whole."""
    if x.is_plain:
        return None
    shape, old = step.params["shape"], x.by_place(step.params["broadcast_dimensions"])
    order = (*(axis for axis in range(len(shape)) if axis not in old), *old)
    array = jnp.expand_dims(x.array, range(len(shape) - len(old)))
    return Laid(jnp.broadcast_to(array, [shape[axis] for axis in order]), order)


def _concatenate(step: Step, _: DTypeLike, *inputs: Laid) -> Laid:
    inputs = tuple(one for one in inputs if one.array.size)
    if len(inputs) == 1:
        return inputs[0]
    order = _leading(inputs).order
    arrays = [one.in_order(order) for one in inputs]
    # Alone, it copies whole rows. Fused, it would ask of each value where it comes from.
    axis = order.index(step.params["dimension"])
    return Laid(apart(lambda *own: lax.concatenate(own, axis), *arrays), order)


def _split(step: Step, _: DTypeLike, x: Laid) -> list[Laid]:
    parts = bind(step, x.array, axis=x.order.index(step.params["axis"]))
    return [Laid(part, x.order) for part in parts]


_ELEMENTWISE = """abs add_any and atan ceil clamp convert_element_type copy cos div eq erf erfc
    exp exp2 expm1 floor ge gt integer_pow is_finite le log log1p logistic lt max min mul name ne
    neg not or pow round rsqrt select_n sign sin sqrt square stop_gradient sub tanh xor"""

RULES: dict[str, Rule] = {
    **dict.fromkeys(_ELEMENTWISE.split(), _elementwise),
    **dict.fromkeys(["reduce_sum", "reduce_max", "reduce_min"], _along_axes(name="axes")),
    **dict.fromkeys(["rev", "squeeze"], _along_axes(name="dimensions")),
    "slice": _for_each_axis("start_indices", "limit_indices", "strides"),
    "pad": _for_each_axis("padding_config"),
    "transpose": lambda step, _, x: x.transpose(step.params["permutation"]),
    "add": _add,
    "reshape": _reshape,
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "split": _split,
}
