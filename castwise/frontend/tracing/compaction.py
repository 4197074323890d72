"""Finds where a traced mask is true. The count is an extent that moves, and builds nothing."""

from __future__ import annotations

from castwise.dialects import array
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import counted
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.sameness import are_equal
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import I32, I64, DType
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

_RECENT = "the latest masks, each with its positions"
_MOST_RECENT = 6
_BELOW = "the extent that these indices are known to lie in"


def position_dtype(length: Index) -> DType:
    """i32 if that holds the length, and else i64."""
    most = sizes().greatest(length)
    return I32 if most is not None and sizes().holds(most, "<", 2**31) else I64


def first_true(mask: Tracer, count: Index) -> Tracer:
    """The first `count` flat positions at which `mask` is true. It must have so many."""
    flat = primitives.reshape(mask.copy(), (extents.product(mask.dims),))
    tensor = Tensor(position_dtype(flat.dims[0]), sizes().settle((count,)))
    return Tracer(current().add(array.NonzeroOp, [flat.node], tensor))


def true_positions(mask: Tracer) -> Tracer:
    """`np.flatnonzero` of bools, as i32 or i64. Masks that are one computation get one extent."""
    trace, node = current(), mask.node
    if 0 in mask.dims:
        return primitives.full((0,), 0, I32)
    memo = trace.symbols.memo
    earlier = [key for key in memo if type(key) is tuple and key[0] is _RECENT]
    for key in earlier[: -_MOST_RECENT - 1 : -1] if (_RECENT, node) not in memo else ():
        if are_equal(trace, key[1], node):
            return Tracer(memo[key])
    if (_RECENT, node) not in memo:
        count = primitives.reduce("add", mask, range(mask.ndim), I64)
        memo[_RECENT, node] = first_true(mask, counted(count, extents.product(mask.dims))).node
    return Tracer(memo[_RECENT, node])


def known_below(indices: Tracer, extent: Index, *, reached: bool = False) -> Tracer:
    """Notes that `indices` lie from 0 to below `extent`, so that indexing need not check them.

    With `reached`, the largest of them is `extent - 1`.
    """
    sizes().memo[_BELOW, indices.node] = extent, reached
    return indices


def limit_of(indices: Node) -> Index | None:
    """What `known_below` has noted."""
    noted = sizes().memo.get((_BELOW, indices))
    return None if noted is None else sizes().resolve(noted[0])


def reaches_its_limit(indices: Node) -> bool:
    return bool(sizes().memo.get((_BELOW, indices), (0, False))[1])
