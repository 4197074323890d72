"""Python's ints on the device. They stay index expressions where they can, and never wrap."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from castwise.frontend.numbers.nodes import fail_where, node_as, op
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import as_index, is_from_data, strong_node
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import (
    FULL,
    ROOMY,
    Bounds,
    DeviceNumber,
    Overflow,
    bounds_of,
    number_of,
    within,
)
from castwise.frontend.tracing.operands import convert
from castwise.frontend.tracing.scalars import HostScalar
from castwise.ir import extents
from castwise.ir.dtypes import F32, I64
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition

_SAFE: Bounds = (-(2**62 + 2**61), 2**62 + 2**61)
"""A result within these needs no check, even if its operands have crept out of `ROOMY`."""
_SMALL: Bounds = (-(2**10), 2**10)
_MODEST = 2**30
"""Kernels may compute an index expression in 32 bits."""
_NEARLY_TOO_LARGE = 2.0**63 * (1 - 2.0**-16)
_MAX_MULTIPLIED_POWER = 4
_RELATIONS = {"less": "<", "greater_equal": ">=", "equal": "==", "not_equal": "!="}
_SWAPPED = {"greater": "less", "less_equal": "greater_equal"}


def _indices(*numbers: Any) -> list[Index] | None:
    """The operands as index expressions, if they all have one."""
    return [as_index(each) for each in numbers] if all(map(_has_index, numbers)) else None


def _has_index(number: Any) -> bool:
    if type(number) is DeviceNumber:
        return number.index is not None
    if type(number) is HostScalar and not number.trace.tape.follows_from_arguments(number.slot):
        return False  # state, which as a name would cost a trace in every call
    return bool(abs(number) < _MODEST)


def _is_modest(index: Index) -> bool:
    terms = extents.terms(index).items()
    if all(abs(f) < _MODEST if not m else len(m) == abs(f) == 1 for m, f in terms):
        return True
    proves = current().symbols.proves
    return proves(index, "<", _MODEST) and proves(index, ">=", -_MODEST)


def _low_bits(number: Any) -> Node:
    if type(number) is DeviceNumber:
        return convert(number.low_bits, I64)
    return convert(strong_node(number), I64)


def _node(number: Any) -> Node:
    return convert(strong_node(number), I64)


def _pending(numbers: Sequence[Any]) -> tuple[Overflow, ...]:
    found = (o for each in numbers if type(each) is DeviceNumber for o in each.overflows)
    return tuple(each for each in dict.fromkeys(found) if each not in current().symbols.memo)


def _made(
    node: Node, bounds: Bounds, operands: Sequence[Any] = (), flag: Callable[[], Node] | None = None
) -> DeviceNumber:
    """`node` has the right low bits, even if `operands` have overflowed. `flag` says if it has."""
    number = DeviceNumber.of_node(node, bounds=(max(bounds[0], FULL[0]), min(bounds[1], FULL[1])))
    number.overflows = _pending(operands)
    if flag is not None and not within(bounds, _SAFE):
        number.overflows += (Overflow(flag(), current().here()),)
    return number


def _corners(function: Callable[[int, int], int], left: Bounds, right: Bounds) -> Bounds:
    values = [function(a, b) for a in left for b in right]
    return min(values), max(values)


def _signs_differ(first: tuple[Node, Node], second: tuple[Node, Node]) -> Node:
    both = op("bitwise_and", op("bitwise_xor", *first), op("bitwise_xor", *second))
    return op("less", both, 0)


def _sum(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if (indices := _indices(left, right)) and _is_modest(index := function(*indices)):
        return number_of(index)
    a, b, sides = _low_bits(left), _low_bits(right), (bounds_of(left), bounds_of(right))
    bounds = _corners(function, *sides)
    if all(within(each, ROOMY) for each in sides) and any(within(each, _SMALL) for each in sides):
        bounds = max(bounds[0], ROOMY[0]), min(bounds[1], ROOMY[1])
    if function is operator.add:
        total = op("add", a, b)
        return _made(total, bounds, (left, right), lambda: _signs_differ((a, total), (b, total)))
    total = op("subtract", a, b)
    return _made(total, bounds, (left, right), lambda: _signs_differ((a, b), (a, total)))


add, subtract = functools.partial(_sum, operator.add), functools.partial(_sum, operator.sub)


def _too_large(name: str, a: Node, b: Node) -> Node:
    """Judged in float32, which every device has. It errs on the safe side."""
    size = op(name, op("absolute", convert(a, F32)), op("absolute", convert(b, F32)))
    return op("greater_equal", size, _NEARLY_TOO_LARGE)


def multiply(left: Any, right: Any) -> Any:
    if (indices := _indices(left, right)) and _is_modest(index := indices[0] * indices[1]):
        return number_of(index)
    a, b = _low_bits(left), _low_bits(right)
    bounds = _corners(operator.mul, bounds_of(left), bounds_of(right))
    return _made(op("multiply", a, b), bounds, (left, right), lambda: _too_large("multiply", a, b))


def _index_quotient(left: Any, right: Any) -> tuple[Index, Index] | None:
    """The quotient and the remainder, if a dividend can be found that is never negative."""
    proves = current().symbols.proves
    if not (indices := _indices(left, right)):
        return None
    dividend, divisor = indices[0], right if type(right) is int and right <= 16 else indices[1]
    for added in (0, 1, 2) if proves(divisor, ">=", 1) else ():
        if proves(shifted := dividend + added * divisor, ">=", 0):
            return shifted // divisor - added, shifted % divisor
    return None


def _refuse_zero(divisor: Any) -> None:
    if bounds_of(divisor)[0] <= 0 <= bounds_of(divisor)[1]:
        fail_where(divisor == 0, ZeroDivisionError, "integer division or modulo by zero")


def _power_of_two(number: Any) -> int | None:
    is_one = type(number) is int and number > 0 and number.bit_count() == 1
    return number.bit_length() - 1 if is_one else None


def floor_divide(left: Any, right: Any) -> Any:
    _refuse_zero(right)
    if found := _index_quotient(left, right):
        return number_of(found[0])
    if (bits := _power_of_two(right)) is not None:
        return right_shift(left, bits)
    (a, b), (low, high) = map(_node, (left, right)), bounds_of(left)
    quotient = op("floor_divide", a, b)
    if (least := bounds_of(right)[0]) >= 0:
        return _made(quotient, (min(low // max(least, 1), 0), max(high // max(least, 1), 0)))
    return _made(
        quotient,
        (min(low, -high), max(high, -low)),
        flag=lambda: op("logical_and", op("equal", a, FULL[0]), op("equal", b, -1)),
    )


def remainder(left: Any, right: Any) -> Any:
    _refuse_zero(right)
    if found := _index_quotient(left, right):
        return number_of(found[1])
    if _power_of_two(right) is not None:
        return bitwise_and(left, right - 1)
    low, high = bounds_of(right)
    return _made(op("remainder", _node(left), _node(right)), (min(low + 1, 0), max(high - 1, 0)))


def power(base: Any, exponent: Any) -> Any:
    """For an exponent that is not known to be negative."""
    if type(exponent) is int and exponent <= _MAX_MULTIPLIED_POWER:
        return functools.reduce(operator.mul, [base] * exponent, 1)
    if bounds_of(exponent)[0] < 0:
        if bounds_of(exponent)[1] <= 0:
            raise undecided()
        message = "an int to a negative power is a float; make the base a float"
        fail_where(exponent < 0, ValueError, message, retry=True)
    a, b = _low_bits(base), _node(exponent)
    largest = max(*map(abs, bounds_of(base)), 1) ** min(bounds_of(exponent)[1], 64)
    bounds = (0 if bounds_of(base)[0] >= 0 else -largest, largest)
    return _made(op("power", a, b), bounds, [base], lambda: _too_large("power", a, b))


def _shift_count(count: Any) -> tuple[Node, Bounds]:
    low, high = bounds_of(count)
    if low < 0:
        fail_where(count < 0, ValueError, "negative shift count")
    return _node(count), (min(max(low, 0), 64), min(max(high, 0), 64))


def left_shift(left: Any, right: Any) -> Any:
    if type(right) is int and 0 <= right < 30 and _indices(left):
        return multiply(left, 1 << right)
    a, (b, counts) = _low_bits(left), _shift_count(right)
    shifted, bounds = op("left_shift", a, b), _corners(operator.lshift, bounds_of(left), counts)
    return _made(shifted, bounds, [left], lambda: op("not_equal", op("right_shift", shifted, b), a))


def right_shift(left: Any, right: Any) -> Any:
    if type(right) is int and 0 <= right < 30 and (found := _index_quotient(left, 1 << right)):
        return number_of(found[0])
    count, counts = _shift_count(right)
    bounds = _corners(operator.rshift, bounds_of(left), counts)
    return _made(op("right_shift", _node(left), count), bounds)


def _bitwise(name: str, left: Any, right: Any) -> Any:
    lows, highs = zip(bounds_of(left), bounds_of(right))
    top = 1 << max(max(highs), -min(lows) - 1, 0).bit_length()
    bounds = (0 if min(lows) >= 0 else -top, top - 1)
    return _made(op(name, _low_bits(left), _low_bits(right)), bounds, (left, right))


bitwise_or = functools.partial(_bitwise, "bitwise_or")
bitwise_xor = functools.partial(_bitwise, "bitwise_xor")


def bitwise_and(left: Any, right: Any) -> Any:
    small = type(right) is int and right < _MODEST and _power_of_two(right + 1) is not None
    if small and (found := _index_quotient(left, right + 1)):
        return number_of(found[1])
    masks = [each for each in (left, right) if bounds_of(each)[0] >= 0 and not _pending([each])]
    if not masks:
        return _bitwise("bitwise_and", left, right)
    node = op("bitwise_and", _low_bits(left), _low_bits(right))
    return _made(node, (0, min(bounds_of(each)[1] for each in masks)))


def compare(name: str, left: Any, right: Any) -> Any:
    for number, sign in ((right, 1), (left, -1)):
        if type(number) is not DeviceNumber and not FULL[0] <= number <= FULL[1]:
            _node(left if number is right else right)  # it may have overflowed
            gap = -sign if number > 0 else sign
            return _BY_GAP[name](gap, 0)
    if name in _SWAPPED:
        name, left, right = _SWAPPED[name], right, left
    if indices := _indices(left, right):
        return DeviceNumber.of_conditions(Condition(indices[0], _RELATIONS[name], indices[1]))
    return DeviceNumber.of_node(op(name, _node(left), _node(right)))


_BY_GAP = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def extreme(choose: Callable[..., Any], left: Any, right: Any) -> Any:
    """`choose` is `min` or `max`."""
    symbols = current().symbols
    if indices := _indices(left, right):
        a, b = indices
        ordered = symbols.decide(Condition(a, "<", b + 1), by_sizes=False)
        if ordered is None:
            ordered = symbols.decide(Condition(a, "<", b), by_sizes=False)
        if ordered is None:
            return number_of((extents.minimum if choose is min else extents.maximum)(a, b))
        return left if ordered == (choose is min) else right
    node = op("minimum" if choose is min else "maximum", _node(left), _node(right))
    return _made(node, _corners(choose, bounds_of(left), bounds_of(right)))


def absolute(number: DeviceNumber) -> Any:
    if not is_from_data(number):
        return extreme(max, number, -number)
    low, high = number.bounds
    node = node_as(number, I64)
    bounds = (0, max(high, -low))
    return _made(op("absolute", node), bounds, flag=lambda: op("equal", node, FULL[0]))


def bits_of(number: DeviceNumber, *, only_set: bool) -> DeviceNumber:
    """`bit_count`, or else `bit_length`: the count once all bits below the highest are set."""
    node = _node(abs(number))
    for shift in () if only_set else (1, 2, 4, 8, 16, 32):
        node = op("bitwise_or", node, op("right_shift", node, shift))
    return _made(convert(op("bitwise_count", node), I64), (0, 64))
