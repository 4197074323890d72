"""Python's floats and complex numbers on the device: doubles that raise where Python's do."""

from __future__ import annotations

import functools
import math
from typing import Any

from castwise.frontend.numbers.nodes import fail_where, kind_of, node_as, op
from castwise.frontend.tracing.indices import strong_node
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import DeviceNumber, bounds_of, within
from castwise.frontend.tracing.operands import convert
from castwise.frontend.tracing.precision import is_narrowed
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import C128, F32, F64, I64

_EXACT_INTS = (-(2**53), 2**53)


def _nodes(*numbers: Any) -> list[Node]:
    dtype = C128 if complex in map(kind_of, numbers) else F64
    return [node_as(each, dtype) for each in numbers]


def arithmetic(name: str, *numbers: Any) -> DeviceNumber:
    return DeviceNumber.of_node(op(name, *_nodes(*numbers)))


def division(name: str, left: Any, right: Any) -> DeviceNumber:
    fail_where(right == 0, ZeroDivisionError, "division by zero")
    return arithmetic(name, left, right)


def refuse_overflow(result: Node, *operands: Node) -> None:
    tests = [op("isinf", result), *(op("isfinite", each) for each in operands)]
    overflows = functools.reduce(functools.partial(op, "logical_and"), tests)
    fail_where(overflows, OverflowError, "the result is too large for a float")


def power(base: Any, exponent: Any, *, of_math: bool = False) -> DeviceNumber:
    """`math.pow` raises ValueError where the operator divides by zero or turns complex."""
    a, b = _nodes(base, exponent)
    if a.type.dtype == F64:
        message = "math domain error" if of_math else "zero cannot be raised to a negative power"
        pole = (base == 0) & (exponent < 0) & (exponent != -math.inf)
        fail_where(pole, ValueError if of_math else ZeroDivisionError, message)
        fraction = kind_of(exponent) is float and exponent % 1 > 0
        if fraction is not False:
            message = message if of_math else "a negative float to this power is complex"
            is_complex = fraction & (base < 0) & (base != -math.inf)
            fail_where(is_complex, ValueError, message, retry=not of_math)
            a = op("where", strong_node(fraction), op("absolute", a), a)  # it may be -inf
    else:
        pole = (base == 0) & ((exponent.real < 0) | (exponent.imag != 0))
        fail_where(pole, ZeroDivisionError, "zero cannot be raised to a negative or complex power")
    plain = type(exponent) in (int, float)
    result = op("multiply", a, a) if plain and exponent == 2 else op("power", a, b)
    if not (plain and 0 <= exponent <= 1):
        refuse_overflow(result, a, b)
    return DeviceNumber.of_node(result)


def compare(name: str, left: Any, right: Any) -> DeviceNumber:
    """Python compares an int with a float exactly."""
    result = op(name, *(nodes := _nodes(left, right)))
    for whole, other in ((left, right), (right, left)):
        near = type(other) is not DeviceNumber and not 2.0**53 <= abs(other) < math.inf
        if kind_of(whole) is int and not near and not within(bounds_of(whole), _EXACT_INTS):
            if kind_of(other) is complex:
                raise undecided()
            # The float that a large int rounds to is itself an int, unless it is 2**63.
            fits = op("less", node_as(other, F64), 2.0**63)
            ints = [
                op("where", fits, node_as(each, I64), int(each is other)) for each in (left, right)
            ]
            result = op("where", op("equal", *nodes), op(name, *ints), result)
    return DeviceNumber.of_node(result)


def to_int(rounding: str, number: Any) -> DeviceNumber:
    """`number` is a float, Python's or NumPy's. `rounding` names the op that makes it whole."""
    narrow = isinstance(number, Tracer) and number.dtype != F64 and not is_narrowed(number.node)
    node = node_as(number, F32 if narrow else F64)
    fail_where(op("isnan", node), ValueError, "cannot convert float NaN to integer")
    too_large = op("greater_equal", op("absolute", node), 2.0**63)
    message = "this float is infinite, or needs more than the 64 bits that the device holds"
    fail_where(too_large, OverflowError, message, retry=True)
    return DeviceNumber.of_node(convert(node if rounding == "trunc" else op(rounding, node), I64))
