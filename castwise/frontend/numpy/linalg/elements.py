"""Arithmetic that is the same for real and complex matrices, and converts no dtype implicitly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F32, F64, DType

_EMULATED_EPSILON = 2.0**-46


def where(condition: Any, chosen: Any, other: Any) -> Tracer:
    return elementwise("where", condition, chosen, other)


def real(x: Tracer) -> Tracer:
    return elementwise("real", x) if dtypes.is_complex(x.dtype) else x


def conj(x: Tracer) -> Tracer:
    return elementwise("conjugate", x) if dtypes.is_complex(x.dtype) else x


def adjoint(x: Tracer) -> Tracer:
    return conj(x.mT)


def sqrt(x: Tracer) -> Tracer:
    return elementwise("sqrt", x)


def like(x: Tracer, model: Tracer) -> Tracer:
    """The real `x`, in the dtype of `model`."""
    return primitives.cast(x, model.dtype)


def _by_parts(name: str, x: Tracer, factor: Tracer) -> Tracer:
    if not dtypes.is_complex(x.dtype):
        return elementwise(name, x, factor)
    parts = (elementwise(name, elementwise(part, x), factor) for part in ("real", "imag"))
    return elementwise("complex", *parts)


def times(x: Tracer, factor: Tracer) -> Tracer:
    """`factor` is real."""
    return _by_parts("multiply", x, factor)


def over(x: Tracer, divisor: Tracer) -> Tracer:
    """`divisor` is real."""
    return _by_parts("divide", x, divisor)


def squared(x: Tracer) -> Tracer:
    """The square of the magnitude."""
    if not dtypes.is_complex(x.dtype):
        return elementwise("square", x)
    return elementwise("add", squared(real(x)), squared(elementwise("imag", x)))


def size(x: Tracer) -> Tracer:
    """The magnitude by which LAPACK chooses pivots, which for a complex number needs no root."""
    if not dtypes.is_complex(x.dtype):
        return elementwise("absolute", x)
    return elementwise("add", size(real(x)), size(elementwise("imag", x)))


def nonzero(x: Tracer) -> Tracer:
    """A divisor for where the numerator is 0 too, or the quotient is not used."""
    return where(x == 0, 1, x)


def total(x: Tracer, axis: int = -1) -> Tracer:
    """The sum, which keeps its axis."""
    result: Tracer = np.sum(x, axis, keepdims=True)
    return result


def shortcut(kind: str, plain: Tracer, *others: Tracer, part: int = 0) -> Tracer:
    """`array.shortcut`."""
    nodes, tensor = [x.node for x in (plain, *others)], primitives.type_of(plain)
    return Tracer(current().add(array.ShortcutOp, nodes, tensor, kind=kind, part=part))


def _tolerance(x: Tracer, of_dtype: Callable[[DType], float], emulated: float) -> Tracer:
    """For the arithmetic that `x` gets on the device, where float64 may be made of float32."""
    dtype = dtypes.real_of(x.dtype)
    found = primitives.full((), of_dtype(dtype), dtype)
    for form, number in zip(array.NARROWED, (of_dtype(F32), emulated)) if dtype == F64 else ():
        found = shortcut(form, found, primitives.full((), number, dtype))
    return found


def epsilon(x: Tracer) -> Tracer:
    return _tolerance(x, lambda dtype: float(np.finfo(dtype).eps), _EMULATED_EPSILON)


def negligible_square(x: Tracer) -> Tracer:
    """A sum of squares that is no more than this has lost digits."""
    return _tolerance(x, array.negligible_square, dtypes.SMALLEST_NORMAL / _EMULATED_EPSILON)


def unit_of(x: Tracer, axes: Sequence[int]) -> Tracer:
    """A power of two near the largest element, after which no square leaves the dtype's range."""
    largest: Any = np.max(size(x), tuple(axes), keepdims=True, initial=0)
    most = np.finfo(x.dtype).maxexp - 2
    exponent = np.clip(np.frexp(largest)[1] - 1, -most, most)
    return elementwise("ldexp", like(constant(1, largest.dtype), largest), exponent)
