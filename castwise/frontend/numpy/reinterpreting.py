"""`x.view(dtype)`: the same bytes as elements of another dtype, which may have another width."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError, TraceError
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import DType
from castwise.ir.extents import Shape
from castwise.ir.interfaces import Copying

LIBRARY = Library()
implements = LIBRARY.implements

_OTHER_ORDER = np.dtype(np.int16).newbyteorder().byteorder


def _is_swapped(value: Tracer) -> bool:
    """NumPy keeps an array's byte order through views, copies, indexing and assignment."""
    trace, node = current(), value.node
    while node.op is not None and issubclass(node.op, Copying):
        node = trace.graph.nodes[node.operands[0]]
    return node in trace.swapped


@implements(np.ndarray.view)
def view(source: Tracer, dtype: Any = np.ndarray, type: Any = np.ndarray) -> Tracer:
    if type is not np.ndarray:
        raise TraceError("view cannot be compiled with type=; take that view outside the function")
    target = source.dtype if dtype is np.ndarray else dtypes.supported(dtype)
    to_swapped = isinstance(dtype, str | np.dtype) and str(dtype).startswith(_OTHER_ORDER)
    from_swapped = _is_swapped(source)
    if dtype is not np.ndarray and (
        from_swapped != to_swapped or (from_swapped and target != source.dtype)
    ):
        raise TraceError(
            "a view of or as a dtype in the other byte order cannot be compiled; "
            "take the view outside the function"
        )
    result: Tracer = source[...] if target == source.dtype else _regrouped(source, target)
    result.scalar = source.scalar
    return result


def _shape_as(source: Tracer, target: DType) -> Shape:
    """The last axis takes up the change of width."""
    old, new = source.dtype.itemsize, target.itemsize
    if old == new:
        return source.dims
    what = f"a view of {source.dtype.name} as {target.name} changes the width, so"
    if not source.ndim:
        raise ArgumentError(f"{what} it needs an axis; use reshape(1) first")
    if 0 not in source.dims and not source.layout.of_axes([-1]).is_dense():
        raise ArgumentError(f"{what} the last axis must be contiguous; use np.ascontiguousarray")
    length = source.dims[-1] * old
    if not sizes().holds(length % new, "==", 0):
        raise ArgumentError(
            f"{what} the last axis must hold a multiple of {new} bytes, not {sizes().value(length)}"
        )
    return (*source.dims[:-1], length // new)


def _regrouped(source: Tracer, target: DType) -> Tracer:
    """Halves the elements down to a width that both dtypes are made of, and pairs them up again."""
    shape, real = _shape_as(source, target), dtypes.real_of(target)
    x = primitives.halves(source) if dtypes.is_complex(source.dtype) else source
    while x.dtype.itemsize > real.itemsize:
        x = primitives.halves(_unsigned(x))
    pairings = (target.itemsize // x.dtype.itemsize).bit_length() - 1
    x = primitives.reshape(x, (*shape, *[2] * pairings))
    while x.dtype.itemsize < real.itemsize:
        x = primitives.pairs(_unsigned(x))
    x = primitives.bitcast(x, real)
    return primitives.pairs(x) if dtypes.is_complex(target) else x


def _unsigned(x: Tracer) -> Tracer:
    return primitives.bitcast(x, dtypes.unsigned(x.dtype))
