"""Arithmetic that is the same for real and complex matrices, and converts no dtype implicitly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes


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


def epsilon(x: Tracer) -> float:
    return float(np.finfo(x.dtype).eps)


def unit_of(x: Tracer, axes: Sequence[int]) -> Tracer:
    """A power of two near the largest element, after which no square leaves the dtype's range."""
    largest: Any = np.max(size(x), tuple(axes), keepdims=True)
    most = np.finfo(x.dtype).maxexp - 2
    exponent = np.clip(np.frexp(largest)[1] - 1, -most, most)
    return elementwise("ldexp", like(constant(1, largest.dtype), largest), exponent)
