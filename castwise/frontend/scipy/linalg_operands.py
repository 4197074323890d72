"""What the functions of `scipy.linalg` require of their operands, and the dtype they work in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from castwise.errors import ArgumentError
from castwise.frontend.numpy import views
from castwise.frontend.numpy.linalg import blocks, operands
from castwise.frontend.numpy.parameters import stable
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import C64, C128, F32, F64, DType


def lapack_type(*arrays: Tracer) -> DType:
    """That of the routine which SciPy picks."""
    single = all(x.dtype in (F32, C64) or x.dtype.itemsize <= 2 for x in arrays)
    if any(dtypes.is_complex(x.dtype) for x in arrays):
        return C64 if single else stable(C128, *arrays)
    return F32 if single else stable(F64, *arrays)


def squares(a: Any) -> Tracer:
    x = views.with_rank(asarray(a), 2)
    if not sizes().unify(*x.dims[-2:]):
        raise ArgumentError(f"expected a square matrix, not the shape {sizes().shown(x.dims)}")
    return operands.squares(x)


def computed(
    function: Callable[..., Sequence[Tracer]],
    *arrays: Tracer,
    check_finite: Any,
    dtype: DType | None = None,
) -> list[Tracer]:
    """A single matrix comes back in Fortran's order."""
    for x in arrays if check_finite else ():
        if dtypes.is_inexact(x.dtype):
            message = "array must not contain infs or NaNs"
            primitives.check(~elementwise("isfinite", x), ValueError, message)
    found = operands.computed(function, *arrays, dtype=dtype or lapack_type(*arrays))
    return [x.copy("F") if x.ndim == arrays[0].ndim == 2 else x for x in found]


def solution(
    function: Callable[[Tracer, Tracer], Tracer],
    a: Tracer,
    b: Any,
    check_finite: Any,
    overwrite: Any = False,
    dtype: DType | None = None,
) -> Tracer:
    """`function` of a matrix and the columns of its right sides, neither of them empty."""
    given = views.with_rank(asarray(b), 1)
    columns = operands.with_rows(blocks.as_column(given) if given.ndim == 1 else given, a.dims[-1])

    def solve(a: Tracer, b: Tracer) -> list[Tracer]:
        if operands.is_empty(a, b):
            return [blocks.stacked(b, blocks.batch_of(a, b))]
        return [function(a, b)]

    (x,) = computed(solve, a, columns, check_finite=check_finite, dtype=dtype)
    x = views.picked(x, x.ndim - 1, 0) if given.ndim == 1 else x
    return in_place_of(b, x) if overwrite and a.ndim == 2 >= x.ndim else x


def in_place_of(given: Any, result: Tracer) -> Tracer:
    """LAPACK overwrites an array that SciPy does not have to convert for it."""
    if not isinstance(given, Tracer) or (given.dtype, given.ndim) != (result.dtype, result.ndim):
        return result
    return primitives.deliver(result, given) if given.flags.f_contiguous else result
