"""`np.packbits` and `np.unpackbits`."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import joining, on_data, views
from castwise.frontend.numpy.parameters import choice, converted
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, U8
from castwise.ir.extents import Index
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = on_data.implementer(LIBRARY)


def _shifts(bitorder: Any) -> range:
    return range(8)[:: -1 if choice(bitorder, "bitorder", ("big", "little")) == "big" else 1]


def _with_zeros(x: Tracer, axis: int, count: Index) -> Tracer:
    return joining.joined([x, primitives.full(replaced(x.dims, axis, count), 0, x.dtype)], axis)


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: Any = "big") -> Tracer:
    x, axis = views.along(a, axis)
    if x.dtype != BOOL and not dtypes.is_integer(x.dtype):
        raise DTypeError("np.packbits needs integers or bools")
    bits, length = _with_zeros(converted(x != 0, U8), axis, 7), extents.ceil_div(x.dims[axis], 8)
    packed = primitives.full(replaced(x.dims, axis, length), 0, U8)
    for place, shift in enumerate(_shifts(bitorder)):
        packed = packed | views.sliced(bits, axis, place, length, 8) << shift
    return packed


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: Any = "big") -> Tracer:
    x, axis = views.along(a, axis)
    if x.dtype != U8:
        raise DTypeError("np.unpackbits needs uint8")
    apart = primitives.interleave([x >> shift & 1 for shift in _shifts(bitorder)])
    length = 8 * x.dims[axis]
    bits = primitives.reshape(views.moveaxis(apart, -1, axis + 1), replaced(x.dims, axis, length))
    if count is None:
        return bits.copy()
    wanted = integer(count, "count")
    if sizes().holds(length, "<", -wanted):
        raise ArgumentError(f"np.unpackbits has fewer than {-wanted} bits to leave out")
    bits = _with_zeros(bits, axis, sizes().larger(wanted - length, 0))
    return views.sliced(bits, axis, 0, wanted if wanted >= 0 else length + wanted).copy()
