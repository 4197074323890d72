"""Reading and writing at positions that arrays of integers name."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.dialects import array
from castwise.dialects.array import REORDERABLE
from castwise.errors import ArgumentError, DTypeError, IndexingError, TraceError
from castwise.frontend.numpy import in_turn, views
from castwise.frontend.numpy.parameters import (
    choice,
    common_dtype,
    converted,
    identity,
    is_always,
    shape_text,
)
from castwise.frontend.tracing import layouts, primitives
from castwise.frontend.tracing.context import current, recording
from castwise.frontend.tracing.indices import fail_if
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, deliver, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, I32, I64
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.index_maps import flatten, replaced
from castwise.ir.sizes import Condition

LIBRARY = Library()
implements = LIBRARY.implements

_FEW_INDICES = 64


def positions(shape: Shape, axis: int = 0) -> Tracer:
    """Each element's position along `axis`."""
    return primitives.index(extents.symbol(f"d{axis}"), shape)


def _possible(indices: Tracer) -> tuple[int, int]:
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


def _checked(indices: Tracer, extent: Index) -> Tracer:
    """Positions from 0 up. One that is out of range makes the call raise IndexError."""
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
    low, high = _possible(indices)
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


def _counted_axis(indices: Tracer, extent: Index) -> int | None:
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


def _joint_shape(shapes: Sequence[Shape]) -> Shape:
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
    joint = _joint_shape([each.dims for each in indices.values()])
    start = 0 if leading else min(indices)
    others = [axis for axis in range(x.ndim) if axis not in indices]
    rank = len(others) + len(joint)
    goals = {axis: k + len(joint) * (k >= start) for k, axis in enumerate(others)}
    searched: list[int] = []
    offsets = primitives.full((), 0, I64)
    for axis, each in indices.items():
        counted = _counted_axis(each, x.dims[axis])
        if counted is not None and start + len(joint) + counted not in goals.values():
            goals[axis] = start + len(joint) + counted
            continue
        goals[axis] = rank + len(searched)
        within = _checked(each, x.dims[axis])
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


def _inverse(
    indices: Mapping[int, Tracer], offsets: Tracer, spread: Sequence[int], length: Index
) -> Tracer | None:
    """For each element, the position of the last index that names it, or -1.

    The host works this out where the indices are many and constant, so that the device need not
    search them. Otherwise the result is None.
    """
    if sizes().moves(length, *offsets.dims):
        return None
    shape = sizes().concrete(offsets.dims)
    constant = all(each.node in current().evaluated for each in indices.values())
    count = math.prod(shape[axis] for axis in spread)
    if not constant or count <= _FEW_INDICES or count != math.prod(shape):
        return None
    targets, size = offsets.forced().ravel(), current().symbols.reveal((length,))[0]
    with recording(None):
        latest = np.full(size, -1, np.int64)
        np.maximum.at(latest, targets, np.arange(count))
    return primitives.reshape(asarray(latest), (*[1] * (offsets.ndim - 1), length))


def store(
    x: Tracer, indices: Mapping[int, Tracer], leading: bool, value: Any, kind: str | None = None
) -> None:
    """Each element looks for the indices that name it: the last one wins, or `kind` joins them."""
    view, rows, offsets, shape = _table(x, indices, leading)
    given = primitives.full(shape, 0, x.dtype)
    primitives.assign(given, value)
    if 0 in shape:
        return
    shape, last = given.dims, given.ndim
    if in_turn.pays(x, indices, given, rows.dims[last]):
        start = 0 if leading else min(indices)
        inside = {k: converted(_checked(each, x.dims[k]), I64) for k, each in indices.items()}
        return in_turn.store(x, inside, given, start, kind)
    spread = [axis for axis in range(last) if rows.dims[axis] != shape[axis]]
    hits = offsets == positions(rows.dims[last:])
    values = views.expand_dims(given, last)
    named = None if kind else _inverse(indices, offsets, spread, rows.dims[last])
    if kind is not None:
        parts = elementwise("where", hits, values, identity(kind, x.dtype))
        total = views.expand_dims(primitives.reduce(kind, parts, spread), spread)
        new = elementwise(kind, rows, total)
        if kind != "add":  # `hypot(-1, 0)` and `(inf + 0j) * 1` would change what no index names
            found = views.expand_dims(primitives.reduce("logical_or", hits, spread), spread)
            new = elementwise("where", found, converted(new, x.dtype), rows)
    elif not spread or (named is None and not primitives.type_of(value).shape):
        found = views.expand_dims(primitives.reduce("logical_or", hits, spread), spread)
        first = values[tuple(slice(1 if axis in spread else None) for axis in range(last))]
        new = elementwise("where", found, first, rows)
    else:
        counts, position = [shape[axis] for axis in spread], axis_symbols(last + 1)
        order = primitives.index(flatten([position[k] for k in spread], counts), hits.dims)
        if (latest := named) is None:
            latest = primitives.reduce("maximum", elementwise("where", hits, order, -1), spread)
            latest = views.expand_dims(latest, spread)
        kept = [axis for axis in range(last) if axis not in spread]
        merged = (*rows.dims[:last], extents.product(counts))
        candidates = primitives.reshape(views.transpose(given, kept + spread), merged)
        new = elementwise("where", latest >= 0, primitives.gather(candidates, latest, last), rows)
    primitives.assign(view, primitives.reshape(new, view.dims))


def _integers(indices: Any) -> Tracer:
    if isinstance(indices, list | tuple) and not indices:
        return primitives.full((0,), 0, I64)
    result = asarray(indices)
    if not dtypes.is_integer(result.dtype) and result.dtype != BOOL:
        raise DTypeError(f"indices must be integers, not {result.dtype.name}; convert with astype")
    return result


@implements(np.ufunc.at)
def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    if not isinstance(a, Tracer):
        return primitives.assign(a, b)  # raises: the target is an array from outside
    if ufunc is np.subtract:
        ufunc, b = np.add, -converted(b, a.dtype)
    key = [_integers(each) for each in (indices if isinstance(indices, tuple) else [indices])]
    if len(key) > a.ndim:
        raise IndexingError(f"too many indices for an array of shape {shape_text(a)}")
    if ufunc.__name__ not in REORDERABLE or any(each.dtype == BOOL for each in key):
        raise TraceError(
            "ufunc.at is compiled for add, subtract, multiply, maximum and their like, "
            "with arrays of integers; write a[mask] op= value for a mask"
        )
    store(a, dict(enumerate(key)), False, b, ufunc.__name__)


def _in_range(indices: Tracer, extent: Index, mode: str) -> Tracer:
    """For the modes `wrap` and `clip`."""
    wide, limit = converted(indices, I64), primitives.index(extent)
    inside: Tracer = wide % limit if mode == "wrap" else elementwise("clip", wide, 0, limit - 1)
    return inside


@implements(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Tracer:
    (x, axis), where = views.along(a, axis), _integers(indices)
    if choice(mode, "mode", ("raise", "wrap", "clip")) == "raise" or is_always(x.dims[axis], 0):
        return deliver(select(x, {axis: where}).copy(), out)
    return deliver(lookup(x, _in_range(where, x.dims[axis], mode), axis), out)


def lookup(x: Tracer, indices: Tracer, axis: int = 0) -> Tracer:
    """`take`, without a check: positions beyond the axis are clamped to it."""
    rank = x.ndim + indices.ndim
    rows = views.placed(x, [k + indices.ndim * (k >= axis) for k in range(x.ndim)], rank)
    offsets = views.placed(indices, range(axis, axis + indices.ndim), rank)
    last = axis + indices.ndim
    return Tracer(views.picked(primitives.gather(rows, offsets, last), last, 0).node)


def _along_axis(arr: Any, indices: Any, axis: Any) -> tuple[Tracer, Tracer, int]:
    (x, axis), where = views.along(arr, axis), asarray(indices)
    if not dtypes.is_integer(where.dtype):
        raise IndexingError(f"indices must be integers, not {where.dtype.name}")
    if where.ndim != x.ndim:
        shapes = f"{shape_text(x)} and {shape_text(where)}"
        raise ArgumentError(f"the array and its indices need as many axes, not the shapes {shapes}")
    _joint_shape([replaced(x.dims, axis, 1), where.dims])
    return x, where, axis


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tracer:
    x, where, axis = _along_axis(arr, indices, axis)
    result = primitives.gather(x, _checked(where, x.dims[axis]), axis)
    return result.copy_in(primitives.order_of([where], x.ndim))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if not isinstance(arr, Tracer):
        return primitives.assign(arr, values)  # raises: the target is an array from outside
    x, where, axis = _along_axis(arr, indices, axis)
    counters = (views.placed(positions((extent,)), [k], x.ndim) for k, extent in enumerate(x.dims))
    store(x, {**dict(enumerate(counters)), axis: where}, False, values)


@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Tracer:
    options, which = list(choices), converted(_integers(a), I64)
    if not options:
        raise ArgumentError("np.choose needs at least one choice")
    if choice(mode, "mode", ("raise", "wrap", "clip")) == "raise":
        failed = (which < 0) | (which >= len(options))
        primitives.check(failed, ValueError, "invalid entry in choice array")
    else:
        which = _in_range(which, len(options), mode)
    dtype = common_dtype("choose", options)
    result = primitives.full(which.dims, 0, dtype)
    for k, option in enumerate(options):
        result = elementwise("where", which == k, converted(option, dtype), result)
    return deliver(result.copy(), out)
