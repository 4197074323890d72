"""Scalars that the data makes either NumPy's or Python's, as `total = 0.0` is if nothing is added.

The device computes with NumPy's rules. The scalar's cell has a traced bool that says whether it is
Python's, and an operator fails where that would have changed its outcome.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.frontend.flow.variables import GARBAGE
from castwise.frontend.numbers import functions
from castwise.frontend.numbers.nodes import fail_where, kind_of
from castwise.frontend.numbers.operators import is_any_number
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.numbers import DeviceNumber, fits
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes

_DIVIDING = ("truediv", "floordiv", "mod")
_GROWING = ("add", "sub", "mul", "pow", "lshift", "neg", "invert")
_NAMES = {
    getattr(operator, prefix + name): name
    for name in (*_DIVIDING, *_GROWING)
    for prefix in ("", "i")
    if hasattr(operator, prefix + name)
}


def is_python(value: Any) -> Any:
    """A bool, which may be traced."""
    if type(value) is Tracer:
        return value.scalar and value.cell.is_python
    if value is GARBAGE:
        return GARBAGE
    return is_any_number(value) and not issubclass(kind_of(value), np.generic)


def is_loose(dtype: dtypes.DType, given: Sequence[Any]) -> bool:
    """Whether a scalar that is one of `given` needs the traced bool.

    Beside an int32, an index or a small int is not worth the checks.
    """
    flagged = [each for each in given if is_python(each) is not False]
    if dtype != dtypes.I32 or Tracer in map(type, flagged):
        return bool(flagged)
    others = (each for each in flagged if getattr(each, "index", None) is None)
    return not all(fits(each, np.dtype(np.int16)) for each in others)


def _may_wrap(dtype: dtypes.DType) -> bool:
    return dtype.kind in "biu" and dtype != dtypes.I64


def extreme(choose: Any, first: Any, second: Any) -> Any:
    """`min` or `max` of two scalars. The first wins a tie, and the winner keeps its type."""
    result = functions.extreme(choose, pair := (first, second))
    if type(result) is Tracer and _may_wrap(result.dtype) and is_loose(result.dtype, pair):
        wins = _truth(second < first if choose is min else second > first)
        result.cell.is_python = (wins & is_python(second)) | ((wins ^ True) & is_python(first))
    return result


def follow(function: Callable[..., Any], operands: Sequence[Any], result: Any) -> None:
    """The operator `function` has given `result`."""
    if type(result) is not Tracer or not result.scalar:
        return
    flags = list(map(is_python, operands))
    if any(flag is False for flag in flags):
        return
    result.cell.is_python = flag = functools.reduce(operator.and_, flags)
    if (name := _NAMES.get(function)) in _DIVIDING:
        fail_where(flag & _truth(operands[1] == 0), ZeroDivisionError, "division by zero")
    elif name and _may_wrap(result.dtype):
        wide = (primitives.cast(e, dtypes.I64) if type(e) is Tracer else e for e in operands)
        message = (
            f"the data decides whether this is a Python int or a {result.dtype.name}, and it does "
            "not fit the second; give it one type, as with int(value)"
        )
        fail_where(flag & _truth(function(*wide) != result), OverflowError, message, retry=True)


def is_same_bool(left: Any, right: Any) -> Any:
    """`left is right`, if one is a traced bool and the other is True or False. Otherwise None."""
    for value, constant in ((left, right), (right, left)):
        is_bool = is_stand_in(value) and not value.known and value.imitated in (bool, np.bool_)
        if is_bool and type(constant) is bool:
            return is_python(value) & _truth(value == constant)
    return None


def _truth(test: Any) -> Any:
    if type(test) is Tracer:
        return DeviceNumber.of_node(test.node)
    return test if type(test) is DeviceNumber else bool(test)
