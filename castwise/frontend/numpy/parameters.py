"""The arguments that many NumPy functions share: axes, and dtypes under the promotion mode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from castwise.dialects import promotion
from castwise.dialects.array import identity_of
from castwise.errors import ArgumentError, AxisError
from castwise.frontend.tracing import operands, primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.primitives import integer
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F64, DType, Number
from castwise.ir.extents import Index


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0


def listed(value: Any) -> list[Any]:
    """The items of an argument that may be one item or several."""
    return list(value) if is_sequence(value) else [value]


def axis_of(axis: Any, rank: int) -> int:
    number = integer(axis, "an axis")
    if not -rank <= number < rank:
        raise AxisError(f"axis {number} is out of bounds for an array of dimension {rank}")
    return number % rank


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """In the order given. None is every axis."""
    if axis is None:
        return tuple(range(rank))
    axes = tuple(axis_of(each, rank) for each in listed(axis))
    if len(set(axes)) < len(axes):
        raise ArgumentError(f"the axes {axes} name one axis twice")
    return axes


def shape_text(array: Tracer) -> str:
    return primitives.sizes().shown(array.dims)


def is_always(extent: Index, value: int) -> bool:
    """Whether `extent` is 0, or 1. If it is so at some steps only, that raises `Undecided`."""
    sizes = primitives.sizes()
    return sizes.holds(extent, "==", value) if sizes.moves(extent) else extent == value


def choice(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def common_dtype(name: str, values: Sequence[Any]) -> DType:
    """The dtype in which the function `name` combines `values`. Python numbers stay weak."""
    types = list({(t.dtype, t.weak): t for t in map(primitives.type_of, values)}.values())
    return promotion.resolve(name, promotion.common_rule, types, primitives.mode()).output


def stable(dtype: DType, *arrays: Tracer) -> DType:
    """What the promotion mode makes of NumPy's `dtype` for a function of `arrays`."""
    return promotion.stabilize(dtype, [primitives.type_of(a) for a in arrays], primitives.mode())


def inexact_dtype(array: Tracer) -> DType:
    """The dtype of a mean: integers become floats."""
    return array.dtype if dtypes.is_inexact(array.dtype) else stable(F64, array)


def converted(value: Any, dtype: DType) -> Tracer:
    """A conversion that NumPy's function makes by itself."""
    return primitives.cast(value, dtype, "the function computes in this dtype")


def widened(value: Any, dtype: DType) -> Tracer:
    """`value` as `dtype`, and then in the type in which that accumulates."""
    return primitives.cast(converted(value, dtype), dtypes.wide(dtype), "wide")


def rounded(value: Tracer, dtype: DType) -> Tracer:
    """The one rounding that ends a computation on `widened` values."""
    return primitives.cast(value, dtype, "wide")


def constant(number: Number, dtype: DType) -> Tracer:
    """A number of the library's own, which is never a run-time argument."""
    return Tracer(operands.implied(operands.literal(current(), number), dtype))


def identity(kind: str, dtype: DType) -> Tracer:
    """The element that a reduction of this kind ignores."""
    return constant(dtypes.as_number(identity_of(kind, dtype), dtype), dtype)
