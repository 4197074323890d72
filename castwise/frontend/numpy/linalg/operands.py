"""What the functions of `numpy.linalg` require of their operands, and the dtype they work in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError, Error
from castwise.frontend.numpy.parameters import converted, stable
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.digits import with_all_digits
from castwise.frontend.tracing.primitives import asarray, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import C64, C128, F16, F32, F64, DType


class LinAlgError(Error, np.linalg.LinAlgError):
    """An array does not have the shape that a function of matrices needs."""


def matrices(a: Any) -> Tracer:
    x = asarray(a)
    if x.ndim < 2:
        raise LinAlgError(f"a matrix needs two axes, and this array has {x.ndim}")
    return x


def squares(a: Any) -> Tracer:
    x = matrices(a)
    if not sizes().unify(*x.dims[-2:]):
        raise LinAlgError(f"the last two axes must be square, not {sizes().shown(x.dims)}")
    return with_rows(x, x.dims[-1])


def with_rows(b: Tracer, rows: Any) -> Tracer:
    """`b`, whose number of rows must be `rows`, and is now written that way."""
    if not sizes().unify(b.dims[-2], rows):
        shapes = f"{sizes().shown(b.dims)} does not have {sizes().shown((rows,))[1:-2]} rows"
        raise ArgumentError(f"the right side of shape {shapes}")
    return primitives.broadcast(b, (*b.dims[:-2], rows, b.dims[-1]))


def common_type(*arrays: Tracer) -> DType:
    if any(x.dtype == F16 for x in arrays):
        raise DTypeError("np.linalg does not take float16; convert it with astype")
    single = all(x.dtype in (F32, C64) for x in arrays)
    if any(dtypes.is_complex(x.dtype) for x in arrays):
        return C64 if single else stable(C128, *arrays)
    return F32 if single else stable(F64, *arrays)


def computed(
    function: Callable[..., Sequence[Tracer]], *arrays: Tracer, dtype: DType | None = None
) -> list[Tracer]:
    """`function` of `arrays` in one dtype. Its results are new arrays, in C order."""
    dtype = dtype or common_type(*arrays)

    def on_own(*given: Tracer) -> Sequence[Tracer]:
        return function(*(primitives.cast(x, x.dtype) for x in given))

    found = with_all_digits(on_own, *(converted(x, dtype) for x in arrays))
    return [Tracer(x.node) for x in found]


def is_empty(*arrays: Tracer) -> bool:
    return any(0 in x.dims for x in arrays)


def fail_if(failed: Any, message: str) -> None:
    primitives.check(failed, np.linalg.LinAlgError, message)
