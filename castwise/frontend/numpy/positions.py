"""What an integer or a slice selects along one axis. Either may move, or come from data."""

from __future__ import annotations

from typing import Any, NamedTuple

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.errors import ArgumentError, IndexingError
from castwise.frontend.numbers.nodes import fail_where, node_as, op
from castwise.frontend.tracing import gaps, indices
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import as_index, fail_if, is_from_data, python_int
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import DeviceNumber, bounds_of, index_node
from castwise.frontend.tracing.operands import constant_in
from castwise.ir import extents
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition

_ZERO_STEP = "slice step cannot be zero"


class Run(NamedTuple):
    start: Index
    step: Index
    length: Index


def position(item: Any, extent: Index, axis: int) -> Index:
    """`item`, counted from the start of its axis. In a region, IndexError waits for its step."""
    trace, message = current(), f"an index is out of bounds for axis {axis}"
    symbols = trace.symbols
    if is_from_data(item):
        return _position_from_data(python_int(item), extent, message)
    index = as_index(item, extent)
    negative = symbols.decide(Condition(index, "<", 0))
    tests = [Condition(index, ">=", extent), Condition(index + extent, "<", 0)]
    tests = tests if negative is None else [tests[negative]]
    if any(symbols.proves(*test) for test in tests):
        if not trace.regions and not symbols.moves(index, extent):
            given, length = symbols.concrete((index, extent))
            raise IndexingError(
                f"index {given} is out of bounds for axis {axis} with size {length}"
            )
        fail_if([], IndexError, message)
        return 0
    for test in tests:
        fail_if([test], IndexError, message)
    if negative is None:
        return _wrapped(index, extent)
    return index + extent if negative else index


def _wrapped(index: Index, extent: Index) -> Index:
    """`index`, plus `extent` at the steps where it is negative."""
    return index + extents.minimum(extents.maximum(-index, 0), 1) * extent


def _position_from_data(number: DeviceNumber, extent: Index, message: str) -> Index:
    trace, (low, high) = current(), number.bounds
    node, length = number.node, index_node(trace, extent)
    if low < 0:
        node = op("where", op("less", node, 0), op("add", node, length), node)
    if low < 0 or not trace.symbols.proves(high, "<", extent):
        outside = op("greater_equal", node, length)
        outside = op("logical_or", op("less", node, 0), outside) if low < 0 else outside
        if outside not in trace.symbols.memo:
            trace.symbols.memo[outside] = trace.fail(outside, (), IndexError, message)
    return indices.bound(DeviceNumber.of_node(node), extent)


def _step(given: Any, extent: Index) -> tuple[int, Index]:
    """Its sign and its size, whose form shows it positive even when a gradient runs backwards."""
    symbols = current().symbols
    if is_from_data(given):
        return _step_from_data(python_int(given), extent)
    step = 1 if given is None else as_index(given)
    if not symbols.moves(step):
        if (value := symbols.pin(step)) == 0:
            raise ArgumentError(_ZERO_STEP)
        return (1, value) if value > 0 else (-1, -value)
    sign = 1 if symbols.holds(step, ">=", 0) else -1
    fail_if([Condition(sign * step, "<", 1)], ValueError, _ZERO_STEP)
    return sign, 1 + extents.maximum(sign * step - 1, 0)


def _step_from_data(number: DeviceNumber, extent: Index) -> tuple[int, Index]:
    """Any step beyond `extent` selects the same."""
    low, high = number.bounds
    if low <= 0 <= high:
        fail_where(number == 0, ValueError, _ZERO_STEP)
    sign = -1 if high <= 0 or (low < 0 and _is_negated(number.node)) else 1
    if low < 0 < high:
        message = "a slice's step that comes from data must be positive, or be written as -step"
        fail_where(number < 0 if sign > 0 else number > 0, ValueError, message, retry=True)
    beyond = op("subtract", number.node, 1) if sign > 0 else op("invert", number.node)
    return sign, 1 + indices.bound(DeviceNumber.of_node(beyond), extent + 1)


def _is_negated(node: Node) -> bool:
    first = current().graph.nodes[node.operands[0]] if node.operands else node
    if node.op is array.CastOp:
        return _is_negated(first)
    from_zero = node.op is OP_CLASSES["subtract"] and constant_in(first) == 0
    return from_zero or node.op is OP_CLASSES["negative"]


def run(item: slice, extent: Index) -> Run:
    symbols = current().symbols
    sign, stride = _step(item.step, extent)
    low, high = (0, extent) if sign > 0 else (-1, extent - 1)
    first, last = (low, high) if sign > 0 else (high, low)
    if is_from_data(item.start) or is_from_data(item.stop):
        return _run_from_data(item, sign, stride, extent)

    def end(given: Any, default: Index) -> Index:
        return default if given is None else clamped(as_index(given, extent), extent, low, high)

    start, stop = end(item.start, first), end(item.stop, last)
    step, distance = sign * stride, sign * (stop - start)
    if symbols.proves(distance, "<", 0):
        return Run(0, step, 0)
    if not symbols.moves(distance):
        return Run(start, step, extents.ceil_div(distance, stride))
    count = indices.count_of(distance, stride)
    return Run(start if count != 0 else 0, step, count)


def clamped(index: Index, extent: Index, low: Index, high: Index) -> Index:
    """One end of a slice."""
    symbols = current().symbols
    negative = symbols.decide(Condition(index, "<", 0))
    if negative is None:
        return extents.minimum(extents.maximum(_wrapped(index, extent), low), high)
    return symbols.larger(index + extent, low) if negative else symbols.smaller(high, index)


def _run_from_data(item: slice, sign: int, stride: Index, extent: Index) -> Run:
    trace, shift = current(), int(sign < 0)
    if is_from_data(item.start) and is_from_data(item.stop) and not trace.symbols.moves(extent):
        # `a[lo:hi]` and `b[lo:hi]` get one length, if the arrays have one.
        key = (item.start.node, item.stop.node, trace.symbols.value(extent))
        trace.symbols.unify(first_extent := trace.symbols.memo.setdefault(key, extent), extent)
        extent = first_extent
    length = index_node(trace, extent)

    def end(given: Any, default: Index) -> Node:
        """Counted from 0 up to `extent`: a slice that runs backwards may end at -1."""
        if given is None:
            return index_node(trace, default)
        number = python_int(given)
        node = node_as(number, I64)
        if bounds_of(number)[0] < 0:
            node = op("where", op("less", node, 0), op("add", node, length), node)
        node = op("minimum", op("maximum", node, -shift), index_node(trace, extent - shift))
        return op("add", node, shift) if shift else node

    first, last = (0, extent) if sign > 0 else (extent, 0)
    start, stop = end(item.start, first), end(item.stop, last)
    if is_from_data(item.start):
        begin = indices.bound(DeviceNumber.of_node(start), extent + 1)
    elif item.start is None:
        begin = first
    else:
        begin = clamped(as_index(item.start, extent), extent, -shift, extent - shift) + shift
    room = extent - begin if sign > 0 else begin
    if item.stop is not None:
        gap = gaps.constant_gap(item.start, item.stop)
        usual = abs(gap) if gap is not None and gap * sign >= 0 else None
        room = room if usual is None else extents.minimum(room, usual)
        distance = op("subtract", stop, start) if sign > 0 else op("subtract", start, stop)
        room = indices.bound(DeviceNumber.of_node(distance), room + 1)
        if usual is not None and gaps.in_a_batch() and trace.symbols.proves(extent, ">=", usual):
            indices.usually(room, usual)
    return Run(begin - shift, sign * stride, extents.ceil_div(room, stride))
