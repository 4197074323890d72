"""Turns the user's integers into index expressions: for extents, positions and a loop's count."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.dialects.promotion import PYTHON_TYPES
from castwise.errors import ArgumentError, DTypeError, TraceError
from castwise.frontend.tracing.context import Trace, current
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import (
    COUNT,
    FULL,
    DeviceNumber,
    bounds_of,
    index_node,
    number_of,
    within,
)
from castwise.frontend.tracing.operands import convert, node_of
from castwise.frontend.tracing.scalars import HostScalar, sample_of
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents, ranges
from castwise.ir.dtypes import BOOL, I64, U64
from castwise.ir.extents import Expr, Index
from castwise.ir.sizes import Condition

_AFFINE = (operator.add, operator.sub, operator.mul, operator.neg)
_SPELT: dict[Any, Callable[..., Index]] = {
    array.OP_CLASSES["add"]: operator.add,
    array.OP_CLASSES["subtract"]: operator.sub,
}
_MAX_DEPTH = 8
"""A longer chain of the host's arithmetic is an unrolled loop's, and is not followed."""
_MAX_GIVEN = 16
_USUAL = "usual"
_LEAST_ROOM = 1024
MOST_FROM_DATA = 2**30 - 1
"""Up to this, a kernel's indices have 32 bits."""
_MAX_BOUND_EXTENT = 2**16


def integer(value: Any, name: str) -> int:
    """An int that shapes the program, such as an axis. The trace is specialised on it."""
    try:
        return operator.index(value)
    except TraceError:
        raise
    except TypeError:
        kind = value.imitated if type(value) is DeviceNumber else value.__class__
        raise DTypeError(f"{name} must be an integer, not {kind.__name__}") from None


def is_from_data(value: Any) -> bool:
    """Whether it is a scalar integer that no index expression gives."""
    if type(value) is DeviceNumber:
        return value.kind in (int, bool) and value.index is None and not value.known
    scalar = isinstance(value, Tracer) and not value.ndim
    return scalar and dtypes.is_integer(value.dtype) and not value.known


def strong_node(number: Any) -> Node:
    """A Python number of any origin, as a bool, i64, f64 or c128."""
    if type(number) is DeviceNumber:
        return number.node
    if isinstance(number, int) and not FULL[0] <= number <= FULL[1]:
        raise undecided()
    node = node_of(number)
    return convert(node, node.type.dtype)


def python_int(value: Any) -> Any:
    """`operator.index(value)`, without asking for the value."""
    if not is_from_data(value):
        is_int = type(value) is DeviceNumber and value.kind is int
        return value if is_int or type(sample_of(value)) is int else _other_int(value)
    if type(value) is DeviceNumber and value.kind is int:
        return value
    if (index := _spelt(value.node, _MAX_DEPTH)) is not None:
        return number_of(index)
    dtype = value.node.type.dtype
    if dtype == U64:
        too_large = (value > FULL[1]).node
        current().fail(too_large, (), OverflowError, "an integer needs over 63 bits", retry=True)
    bounds = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, min(np.iinfo(dtype).max, FULL[1]))
    return DeviceNumber.of_node(convert(value.node, I64), bounds=bounds)


def _spelt(node: Node, depth: int) -> Index | None:
    """The index that an int64 is, as in `for i in np.arange(n): x[i + 1]`."""
    if node.type.dtype != I64 or node.op is None or not depth:
        return None
    if node.op is array.IndexOp or node.op is array.ConstantOp:
        value = node.fields[0][1]
        return value.number if node.op is array.ConstantOp else value  # type: ignore[no-any-return]
    function = (lambda same: same) if node.op is array.CastOp else _SPELT.get(node.op)
    given = [_spelt(current().graph.nodes[n], depth - 1) for n in node.operands if function]
    return function(*given) if function and None not in given else None


def _other_int(value: Any) -> Any:
    if type(value) is HostScalar and isinstance(value.sample, np.integer):
        trace = value.trace
        return HostScalar(trace, trace.tape.record(trace.values, PYTHON_TYPES[I64], value.slot))
    return integer(value, "an extent or a position")


def as_index(value: Any, likely: Index = 0) -> Index:
    """The user's int, for an extent or a position. One that came from a shape is named again."""
    if isinstance(value, Expr):
        return value
    trace, number = current(), python_int(value)
    if type(number) is HostScalar:
        return trace.symbols.resolve(_named(trace, number.slot, _MAX_DEPTH))
    if type(number) is not DeviceNumber:
        return trace.symbols.lift(number, likely)
    if number.index is not None:
        return trace.symbols.resolve(number.index)
    if number.known:
        return trace.symbols.lift(number.forced(), likely)
    low, high = number.bounds
    if high - low > _MAX_BOUND_EXTENT:  # memory is set aside for the most that an extent can be
        raise undecided()
    return bound(number - low if low else number, high - low + 1) + low


def counted(count: Tracer, most: Index) -> Index:
    """An extent for the i64 `count`, which is sure to lie between 0 and `most`.

    The host reads it back only if an array of that extent is needed, and then allocates by it.
    """
    trace = current()
    if (most := trace.symbols.resolve(most)) == 0:
        return 0
    name = bound(DeviceNumber.of_node(count.node), most + 1, sizing=True)
    trace.symbols.memo[COUNT, str(name)] = count.node
    return name


def sized_by(count: Tracer | DeviceNumber) -> Index:
    """An extent for an integer that the sizes do not bound. A negative one counts as 0."""
    number = python_int(count)
    if (most := max(number.bounds[1], 0)) > MOST_FROM_DATA:
        message = f"a length that comes from data can be at most {MOST_FROM_DATA:,}"
        current().check((Tracer(number.node) > MOST_FROM_DATA).node, (), ValueError, message)
    return bound(number, min(most, MOST_FROM_DATA) + 1, sizing=True)


def usually(extent: Index, value: Index) -> Index:
    """Notes what an extent from data will be in most calls, for `as_usual`."""
    current().symbols.memo[_USUAL, str(extent)] = value
    return extent


def as_usual(extent: Index) -> Index:
    """For what needs a bound on `extent`. A call in which it has another value is traced again."""
    trace = current()
    for name in sorted(extents.names(extent)) if trace.may_hope() else ():
        if (value := trace.symbols.memo.get((_USUAL, name))) is not None:
            differs = Condition(extents.symbol(name), "!=", value)
            trace.hope(None, [differs], "a length from data has its usual value")
            extent = trace.symbols.resolve(extents.substitute(extent, {name: value}))
    return extent


def extent_from_data(value: Any) -> Index:
    """Like `sized_by`. A loop first tries a modest bound, with which it can run in one kernel."""
    trace, number = current(), python_int(value)
    if not (trace.in_loop and trace.may_hope()):
        return sized_by(number)
    symbols = trace.symbols
    given = (n for each in trace.inputs.values() for n in trace.dims(each.node))
    most = max([_LEAST_ROOM, *given], key=symbols.value)
    if not symbols.proves(number.bounds[1], "<", most + 1):
        too_long = Tracer(number.node) > Tracer(index_node(trace, most))
        trace.hope(too_long.node, (), "a length from data is at most that of the longest axis")
    return bound(number, most + 1)


def _named(trace: Trace, slot: Any, depth: int) -> Index:
    """An int of the host's becomes a size, so that the kernels serve any. See `guard_named`."""
    symbols = trace.symbols
    if type(slot) is not Slot:
        return symbols.lift(slot)
    if slot not in symbols.given:
        function, operands = trace.tape.origin(slot)
        ints = all(type(trace.values[o] if type(o) is Slot else o) is int for o in operands)
        if function is not None and function in _AFFINE and ints and depth:
            return function(*(_named(trace, each, depth - 1) for each in operands))  # type: ignore[no-any-return]
        value: int = trace.values[slot]
        if len(symbols.given) == _MAX_GIVEN or abs(value) >= ranges.UNBOUNDED:
            return int(trace.guard(slot))
        symbols.given[slot] = symbols.named(abs(value), "k") * (-1 if value < 0 else 1)
    return symbols.given[slot]


def guard_named(trace: Trace) -> dict[str, Slot]:
    """Ends a trace. It gives the names that were only offsets, which a later call may change."""
    symbols, offsets = trace.symbols, {}
    for slot, index in symbols.given.items():
        (name,) = extents.names(index)
        if name in symbols.evaluated:
            trace.guard(slot)
        else:
            offsets[name] = slot
            trace.tape.check(
                "0 <= {} < {}" if extents.is_name(index) else "0 < -{} < {}", slot, ranges.UNBOUNDED
            )
    if offsets:
        asked = [c for c in symbols.conditions() if extents.names(c.left, c.right) & offsets.keys()]
        trace.tape.require(_all_hold, asked, symbols.values, tuple(offsets), *offsets.values())
    return offsets


def _all_hold(
    conditions: list[Condition], sizes: dict[str, int], names: tuple[str, ...], *offsets: int
) -> bool:
    values = sizes | dict(zip(names, map(abs, offsets)))
    return all(each.holds(values) for each in conditions)


def bound(number: DeviceNumber, limit: Index, *, sizing: bool = False) -> Index:
    """A name for `number`, clamped to below `limit`."""
    trace, node = current(), number.node
    key = ("bind", node, trace.symbols.resolve(limit), sizing)
    if key not in trace.symbols.memo:
        trace.symbols.memo[key] = trace.bind(node, limit, sizing=sizing)
    name: Index = trace.symbols.memo[key]
    return name


def fail_if(
    conditions: list[Condition], error: type[Exception], message: str, *, retry: bool = False
) -> None:
    """Makes the call raise at a step where all of `conditions` hold."""
    trace = current()
    answers = {each: trace.symbols.decide(each) for each in conditions}
    if False not in answers.values():
        tested = [each for each, answer in answers.items() if answer is None]
        trace.fail(None, tested, error, message, retry)
        if len(tested) == 1:
            trace.symbols.assume([tested[0].negated()])


def count_of(distance: Index, step: Index) -> Index:
    """How many steps of a positive length begin within `distance`, which may be negative."""
    symbols = current().symbols
    if symbols.proves(distance, "<", 1) and symbols.moves(distance):
        return 0
    return extents.ceil_div(symbols.larger(distance, 0), step)


def range_count(start: Any, stop: Any, step: Any = 1) -> tuple[Index, Callable[[Index], Any]]:
    """A `range`'s length, which is negative for some empty ones, and its item at a position."""
    start, stop, step = map(python_int, (start, stop, step))
    if type(step) is not DeviceNumber and step == 0:
        raise ArgumentError("range() arg 3 must not be zero")
    if not any(map(is_from_data, (start, stop, step))):
        symbols, (first, last) = current().symbols, map(as_index, (start, stop))
        stride = step if type(step) is int else as_index(step)
        for sign in (1, -1):
            if symbols.proves(sign * stride, ">=", 1):
                distance = sign * (last - first)
                count = distance if stride == sign else count_of(distance, sign * stride)
                return count, functools.partial(_index_item, first, stride, last, count)
    return _counted_on_device(start, stop, step), lambda at: _item(start, step, number_of(at))


def _index_item(first: Index, stride: Index, last: Index, count: Index, position: Index) -> Any:
    symbols, item = current().symbols, first + stride * position
    if stride not in (1, -1) and symbols.moves(position):  # the count's rounding hides this fact
        inside = symbols.proves(position, ">=", 0) and symbols.proves(position, "<", count)
        ends = (item, last) if symbols.proves(stride, ">=", 1) else (last, item)
        symbols.assume([Condition(ends[0], "<", ends[1])] * inside)
    return number_of(item)


def _item(start: Any, step: Any, position: Any) -> Any:
    """It lies between the range's ends, and so cannot overflow."""
    item = start + (position if type(step) is int and step == 1 else step * position)
    if type(item) is DeviceNumber:
        item.overflows = ()
    return item


def _counted_on_device(start: Any, stop: Any, step: Any) -> Index:
    if type(step) is not DeviceNumber and step < 0:
        start, stop, step = stop, start, -step
    distance = stop - start if type(start) is not int or start else stop
    if type(step) is DeviceNumber:
        if (zero := step == 0) is not False:
            message = "range() arg 3 must not be zero"
            current().fail(strong_node(zero), (), ValueError, message)
        count = (distance - (2 * (step > 0) - 1)) // step + 1
    else:
        count = distance if step == 1 else (distance - 1) // step + 1
    if type(count) is not DeviceNumber or count.index is not None:
        return as_index(count)
    small = within(bounds_of(count), (FULL[0], ranges.UNBOUNDED - 1))
    return bound(count, max(bounds_of(count)[1], 0) + 1 if small else ranges.UNBOUNDED)
