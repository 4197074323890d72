"""Reading at positions that arrays of integers name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.dialects import array
from castwise.errors import ArgumentError, DTypeError, IndexingError
from castwise.frontend.numpy import views
from castwise.frontend.numpy.parameters import (
    choice,
    common_dtype,
    converted,
    shape_text,
)
from castwise.frontend.tracing import layouts, primitives
from castwise.frontend.tracing.compaction import limit_of
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import fail_if
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.operands import constant_in
from castwise.frontend.tracing.primitives import asarray, deliver, elementwise, sizes
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, I32, I64, DType
from castwise.ir.extents import Expr, Index, Shape, axis_symbols
from castwise.ir.index_maps import replaced
from castwise.ir.sizes import Condition

LIBRARY = Library()
implements = LIBRARY.implements


def positions(shape: Shape, axis: int = 0) -> Tracer:
    """Each element's position along `axis`."""
    return primitives.index(extents.symbol(f"d{axis}"), shape)


def index_dtype(length: Index) -> DType:
    """For the places along an axis. One whose length moves takes i64."""
    return I32 if not sizes().moves(length) and sizes().holds(length, "<", 2**31) else I64


def possible_range(indices: Tracer) -> tuple[int, int]:
    """The range of its dtype, or of a narrower one that it was converted from."""
    node, nodes = indices.node, current().graph.nodes
    while node.op is array.CastOp or node.op is array.ViewOp:
        source = nodes[node.operands[0]]
        kept = np.can_cast(source.type.dtype, node.type.dtype) and not source.type.weak
        if not kept or not dtypes.is_integer(source.type.dtype):
            break
        node = source
    if node.type.dtype == BOOL:
        return 0, 1
    limits = np.iinfo(node.type.dtype)
    return int(limits.min), int(limits.max)


def _size_in(node: Node) -> Index | None:
    """The integer that `node` holds, if the trace is tied to it already."""
    if node.op is array.IndexOp and not node.type.shape:
        return sizes().resolve(dict(node.fields)["value"])
    source = current().source_of(node)
    number = sizes().given.get(source) if type(source) is Slot else source
    number = constant_in(node) if number is None else number
    return number if isinstance(number, int | Expr) else None


def _is_wrapped(indices: Node, extent: Index) -> bool:
    """Whether they are remainders, as in `x[(i + 1) % len(x)]`, that cannot leave the axis."""
    if indices.op is not array.OP_CLASSES["remainder"] or indices.type.dtype not in (I32, I64):
        return False
    divisor = _size_in(current().graph.nodes[indices.operands[1]])
    if divisor is None or sizes().moves(divisor, extent):
        return False
    return sizes().holds(divisor, ">=", 1) and sizes().holds(extent, ">=", divisor)


def checked(indices: Tracer, extent: Index) -> Tracer:
    """Positions from 0 up. One that is out of range makes the call raise IndexError."""
    if limit_of(indices.node) == extent or _is_wrapped(indices.node, extent):
        return indices
    constants = current().evaluated.get(indices.node)
    if constants is not None and constants.size and not sizes().moves(extent):
        length = sizes().value(extent)
        for index in map(int, (constants.min(), constants.max())):
            if not -length <= index < length:
                raise IndexingError(f"index {index} is out of bounds for size {length}")
    elif sizes().moves(extent, *indices.dims) or extent == 0:
        filled = [Condition(each, ">=", 1) for each in indices.dims]
        message = "every index is out of bounds for an axis of size 0"
        if extent == 0 and 0 not in indices.dims and not sizes().moves(*indices.dims):
            raise IndexingError(message)
        fail_if([Condition(extent, "<", 1), *filled], IndexError, message)
    low, high = possible_range(indices)
    fixed = not sizes().moves(extent)
    narrow = fixed and high < 2**31 and sizes().holds(extent, "<", 2**31)
    wrapped, limit = (
        converted(v, I32 if narrow else I64) for v in (indices, primitives.index(extent))
    )
    if low < 0:
        wrapped = elementwise("where", wrapped < 0, wrapped + limit, wrapped)
    if not fixed or (constants is None and (high >= 2**16 or sizes().holds(extent, "<", high + 1))):
        primitives.check(
            (wrapped < 0) | (wrapped >= limit), IndexError, "an index is out of bounds"
        )
    return wrapped


def counted_axis(indices: Tracer, extent: Index) -> int | None:
    """If `indices` is `np.arange(extent)` along one axis: that axis, counted from the end."""
    node, nodes = indices.node, current().graph.nodes
    steps = []
    while node.op is array.ViewOp:
        steps.append(dict(node.fields)["at"])
        node = nodes[node.operands[0]]
    if node.op is not array.IndexOp:
        return None
    value = dict(node.fields)["value"]
    for at in reversed(steps):
        value = extents.at_position(value, at)
    position = axis_symbols(indices.ndim)
    if value not in position:
        return None
    length = indices.dims[position.index(value)]
    if not (length == extent if sizes().moves(length, extent) else sizes().unify(length, extent)):
        return None
    return position.index(value) - indices.ndim


def joint_shape(shapes: Sequence[Shape]) -> Shape:
    try:
        return sizes().broadcast(shapes)
    except ArgumentError as error:
        raise IndexingError(f"indexing arrays: {error.message}") from None


class _Arranged(NamedTuple):
    """An array and its indices, arranged so that one gather along the last axis does the work.

    All four begin with the axes of NumPy's result, in its order.
    """

    view: Tracer
    """The array, followed by its indexed axes."""
    rows: Tracer
    """The same, with the indexed axes merged into one."""
    offsets: Tracer
    """Positions in that axis. Its own last extent is 1."""
    shape: Shape
    """Of NumPy's result."""


def _table(x: Tracer, indices: Mapping[int, Tracer], leading: bool) -> _Arranged:
    """An index such as `np.arange(len(x))` pairs up rows. It is an axis, and needs no search."""
    joint = joint_shape([each.dims for each in indices.values()])
    start = 0 if leading else min(indices)
    others = [axis for axis in range(x.ndim) if axis not in indices]
    rank = len(others) + len(joint)
    goals = {axis: k + len(joint) * (k >= start) for k, axis in enumerate(others)}
    searched: list[int] = []
    offsets = primitives.full((), 0, I64)
    for axis, each in indices.items():
        counted = counted_axis(each, x.dims[axis])
        if counted is not None and start + len(joint) + counted not in goals.values():
            goals[axis] = start + len(joint) + counted
            continue
        goals[axis] = rank + len(searched)
        within = checked(each, x.dims[axis])
        if searched:
            within = converted(offsets, I64) * primitives.index(x.dims[axis]) + within
        offsets = within
        searched.append(axis)
    view = views.placed(x, [goals[axis] for axis in range(x.ndim)], rank + len(searched))
    rows = primitives.reshape(view, (*view.dims[:rank], extents.product(view.dims[rank:])))
    offsets = primitives.broadcast(offsets, joint)
    offsets = views.placed(offsets, range(start, start + len(joint)), rank + 1)
    return _Arranged(
        view, rows, offsets, sizes().broadcast([view.dims[:rank], offsets.dims[:rank]])
    )


def select(x: Tracer, indices: Mapping[int, Tracer], leading: bool = False) -> Tracer:
    """`x[key]`, for arrays of indices by axis. If they lay apart in the key, their axes lead."""
    table = _table(x, indices, leading)
    if 0 in table.shape:
        return primitives.full(table.shape, 0, x.dtype)
    last = len(table.shape)
    picked = views.picked(primitives.gather(table.rows, table.offsets, last), last, 0)
    others = x.layout.of_axes([axis for axis in range(x.ndim) if axis not in indices])
    given = [each.layout for each in indices.values()]
    return Tracer(picked.node, layouts.of_selection(given, others, 0 if leading else min(indices)))


def integers(indices: Any) -> Tracer:
    if isinstance(indices, list | tuple) and not indices:
        return primitives.full((0,), 0, I64)
    result = asarray(indices)
    if not dtypes.is_integer(result.dtype) and result.dtype != BOOL:
        raise DTypeError(f"indices must be integers, not {result.dtype.name}; convert with astype")
    return result


def in_range(indices: Tracer, extent: Index, mode: str) -> Tracer:
    """For the modes `wrap` and `clip`."""
    wide, limit = converted(indices, I64), primitives.index(extent)
    inside: Tracer = wide % limit if mode == "wrap" else elementwise("clip", wide, 0, limit - 1)
    return inside


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Tracer:
    (x, axis), where = views.along(a, axis), integers(indices)
    if choice(mode, "mode", ("raise", "wrap", "clip")) == "raise" or x.dims[axis] == 0:
        return deliver(select(x, {axis: where}).copy(), out)
    if sizes().moves(x.dims[axis]):  # and so may be 0
        return deliver(select(x, {axis: in_range(where, x.dims[axis], mode)}).copy(), out)
    return deliver(lookup(x, in_range(where, x.dims[axis], mode), axis), out)


def lookup(x: Tracer, indices: Tracer, axis: int = 0) -> Tracer:
    """`take`, without a check: positions beyond the axis are clamped to it."""
    rank = x.ndim + indices.ndim
    rows = views.placed(x, [k + indices.ndim * (k >= axis) for k in range(x.ndim)], rank)
    offsets = views.placed(indices, range(axis, axis + indices.ndim), rank)
    last = axis + indices.ndim
    return Tracer(views.picked(primitives.gather(rows, offsets, last), last, 0).node)


def cycled(values: Tracer, count: Index) -> Tracer:
    """`count` elements, which go round a vector."""
    return lookup(values, positions((count,)) % np.maximum(primitives.index(values.dims[0]), 1))


def along_axis(arr: Any, indices: Any, axis: Any) -> tuple[Tracer, Tracer, int]:
    (x, axis), where = views.along(arr, axis), asarray(indices)
    if not dtypes.is_integer(where.dtype):
        raise IndexingError(f"indices must be integers, not {where.dtype.name}")
    if where.ndim != x.ndim:
        shapes = f"{shape_text(x)} and {shape_text(where)}"
        raise ArgumentError(f"the array and its indices need as many axes, not the shapes {shapes}")
    joint_shape([replaced(x.dims, axis, 1), where.dims])
    return x, where, axis


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tracer:
    x, where, axis = along_axis(arr, indices, axis)
    result = primitives.gather(x, checked(where, x.dims[axis]), axis)
    return result.copy_in(primitives.order_of([where], x.ndim))


@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Tracer:
    options, which = list(choices), converted(integers(a), I64)
    if not options:
        raise ArgumentError("np.choose needs at least one choice")
    if choice(mode, "mode", ("raise", "wrap", "clip")) == "raise":
        failed = (which < 0) | (which >= len(options))
        primitives.check(failed, ValueError, "invalid entry in choice array")
    else:
        which = in_range(which, len(options), mode)
    dtype = common_dtype("choose", options)
    result = primitives.full(which.dims, 0, dtype)
    for k, option in enumerate(options):
        result = elementwise("where", which == k, converted(option, dtype), result)
    return deliver(result.copy(), out)
