"""Python's operators and NumPy's ufuncs, on numbers of which the device computes at least one."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.dialects.promotion import Mode
from castwise.errors import DTypeError
from castwise.frontend.numbers import floats, integers
from castwise.frontend.numbers.nodes import kind_of, node_as, op
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.dispatch import call_function, call_ufunc
from castwise.frontend.tracing.indices import python_int, strong_node
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.numbers import DeviceNumber, carry_wide
from castwise.frontend.tracing.scalars import POINTWISE, is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import C128

LIBRARY = Library()

_COMPARISONS = {
    operator.lt: "less",
    operator.le: "less_equal",
    operator.gt: "greater",
    operator.ge: "greater_equal",
    operator.eq: "equal",
    operator.ne: "not_equal",
}
_UFUNCS: dict[Any, str] = {
    **_COMPARISONS,
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
    operator.and_: "bitwise_and",
    operator.or_: "bitwise_or",
    operator.xor: "bitwise_xor",
    operator.lshift: "left_shift",
    operator.rshift: "right_shift",
    operator.neg: "negative",
    operator.pos: "positive",
    operator.invert: "invert",
    abs: "absolute",
    pow: "power",
    divmod: "divmod",
}
ROUNDINGS: dict[Any, str] = {
    math.floor: "floor",
    math.ceil: "ceil",
    math.trunc: "trunc",
    int: "trunc",
    round: "rint",
}
_OF_INTS: dict[str, Callable[..., Any]] = {
    "add": integers.add,
    "subtract": integers.subtract,
    "multiply": integers.multiply,
    "floor_divide": integers.floor_divide,
    "remainder": integers.remainder,
    "bitwise_and": integers.bitwise_and,
    "bitwise_or": integers.bitwise_or,
    "bitwise_xor": integers.bitwise_xor,
    "left_shift": integers.left_shift,
    "right_shift": integers.right_shift,
    "absolute": integers.absolute,
    "negative": lambda number: 0 - number,
    "positive": lambda number: number,
    "invert": lambda number: -1 - number,
}
_LOGICAL = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "bitwise_xor": "logical_xor"}
_NUMPYS_DOUBLES = (np.float64, np.complex128)


def is_any_number(value: Any) -> bool:
    return type(value) is DeviceNumber or is_number(value)


@LIBRARY.implements(DeviceNumber)
def apply(function: Callable[..., Any], *operands: Any) -> Any:
    """`function` is an operator, or a built-in that calls a special method."""
    if not all(map(is_any_number, operands)):
        if function is operator.mul and any(isinstance(o, list | tuple | str) for o in operands):
            return function(*(o.forced() if type(o) is DeviceNumber else o for o in operands))
        return NotImplemented
    if function in ROUNDINGS:
        return _rounded(function, *operands)
    name, kinds = _UFUNCS[function], set(map(kind_of, operands))
    if len(operands) > 2:
        raise undecided()
    if any(issubclass(kind, np.generic) for kind in kinds):
        return call_ufunc(getattr(np, name), "__call__", operands, {})
    if function is divmod:
        return operands[0] // operands[1], operands[0] % operands[1]
    if kinds == {bool} and name in _LOGICAL:
        return _logical(_LOGICAL[name], *operands)
    if all(issubclass(kind, int) for kind in kinds):
        return _of_ints(name, [python_int(each) for each in operands])
    return _of_floats(function, name, operands)


def _of_ints(name: str, operands: Sequence[Any]) -> Any:
    if name in _COMPARISONS.values():
        return integers.compare(name, *operands)
    if name == "divide":
        return floats.division(name, *operands)
    if name == "power":
        return (floats.power if (operands[1] < 0) is True else integers.power)(*operands)
    return _OF_INTS[name](*operands)


def _of_floats(function: Any, name: str, operands: Sequence[Any]) -> Any:
    try:
        function(*(kind_of(each).__mro__[-2](1) for each in operands))
    except TypeError as error:
        raise DTypeError(str(error)) from None
    if function in _COMPARISONS:
        return floats.compare(name, *operands)
    if name in ("divide", "floor_divide", "remainder"):
        return floats.division(name, *operands)
    return floats.power(*operands) if name == "power" else floats.arithmetic(name, *operands)


def _logical(name: str, left: Any, right: Any) -> Any:
    if type(left) is not DeviceNumber:
        left, right = right, left
    if type(right) is not DeviceNumber:
        if name == "logical_xor":
            return left.negated() if right else left
        return left if bool(right) == (name == "logical_and") else bool(right)
    if name == "logical_and" and left.conditions and right.conditions:
        return DeviceNumber.of_conditions(*left.conditions, *right.conditions)
    return DeviceNumber.of_node(op(name, strong_node(left), strong_node(right)))


def _rounded(function: Any, number: DeviceNumber, digits: Any = None) -> Any:
    if issubclass(number.kind, complex):
        raise DTypeError(f"{function.__name__} is not defined for a complex number")
    if issubclass(number.kind, int) and (digits is None or digits >= 0):
        return python_int(number)
    if digits is None:
        return floats.to_int(ROUNDINGS[function], number)
    if number.kind is np.float64:
        return np.round(number, digits)
    raise undecided()  # Python rounds the exact decimal expansion


@LIBRARY.implements(getattr)
def _attribute(number: DeviceNumber, name: str) -> Any:
    is_complex, of_numpy = issubclass(number.kind, complex), issubclass(number.kind, np.generic)
    if name in ("real", "imag") and is_complex:
        part = op(name, node_as(number, C128))
        return DeviceNumber.of_node(part, np.float64 if of_numpy else float)
    if name in ("real", "imag"):
        return +number if name == "real" else (+number.kind(0))
    if name == "conjugate" and is_complex:
        return lambda: DeviceNumber.of_node(op(name, number.node), number.kind)
    if name == "conjugate":
        return lambda: +number
    if name == "is_integer" and issubclass(number.kind, float):
        return lambda: floats.arithmetic("floor", number) - number == 0
    if name in ("bit_count", "bit_length") and issubclass(number.kind, int):
        return lambda: integers.bits_of(python_int(number), only_set=name == "bit_count")
    if name == "item":
        return lambda: DeviceNumber.of_node(number.node)
    if of_numpy and name in ("dtype", "shape", "ndim", "size"):
        return getattr(number.kind(0), name)
    return getattr(Tracer(number.node) if of_numpy else number.forced(), name)


def keeps_double(operands: Sequence[Any]) -> bool:
    """Whether NumPy's result for these numbers would stay a double if the host computed it."""
    if not all(map(is_any_number, operands)) or DeviceNumber not in map(type, operands):
        return False
    narrow = (kind for kind in map(kind_of, operands) if issubclass(kind, np.generic))
    return all(kind in (*_NUMPYS_DOUBLES, np.int64, np.int32) for kind in narrow)


@LIBRARY.implements(POINTWISE)
def _pointwise(function: Any, operands: Sequence[Any]) -> Any:
    compute = functools.partial(call_function, function, operands, {})
    return in_double(compute) if keeps_double(operands) else compute()


def in_double(compute: Callable[[], Any]) -> Any:
    """NumPy's function of numbers alone. Its float64 is weak, as one of the host's is."""
    trace = current()
    mode, start = trace.mode, len(trace.graph.nodes)
    trace.mode = Mode()
    try:
        result = compute()
    finally:
        trace.mode = mode
    carry_wide(trace, trace.graph.nodes[start:])

    def as_number(value: Tracer) -> Any:
        is_double = dtypes.is_double(value.dtype)
        return DeviceNumber.of_node(value.node, value.dtype.type) if is_double else value

    return tuple(map(as_number, result)) if isinstance(result, tuple) else as_number(result)
