"""Turns the namespace's operands into arrays of its own: traced ones in a trace, else `cw.Array`.

NumPy's functions then find the same implementations for both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from castwise.api import eager
from castwise.api.array import Array, asarray
from castwise.errors import ArgumentError, AxisError, DTypeError, Error, RangeError
from castwise.frontend.numpy import makers
from castwise.frontend.python import trees
from castwise.frontend.tracing.context import THREAD
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F64, DType

AnyArray: TypeAlias = Any
"""A `cw.Array`, or inside a compiled function a traced array."""
Axes: TypeAlias = int | tuple[int, ...] | None


def is_tracing() -> bool:
    return THREAD.trace is not None


def is_scalar(value: Any) -> bool:
    """Whether it is a number, which takes its precision from the array beside it."""
    return is_number(value) or type(value) is DeviceNumber


def default_float() -> DType:
    """In a trace it is the working float, as for `np.zeros`."""
    trace = THREAD.trace
    return F64 if trace is None or trace.mode.name == "numpy" else trace.mode.working


def array(value: Any, beside: Iterable[Any] = ()) -> AnyArray:
    """Data from the host goes to the device of the first `cw.Array` `beside` it."""
    if THREAD.trace is not None:
        return value if type(value) is Tracer else makers.asarray(value)
    if isinstance(value, Array):
        return value
    return asarray(value, next((each.device for each in beside if isinstance(each, Array)), None))


def as_arrays(values: Iterable[Any]) -> list[AnyArray]:
    given = list(values)
    return [array(each, given) for each in given]


def pair(x1: Any, x2: Any) -> tuple[Any, Any]:
    """Either may stay a number, but not both."""
    if isinstance(x1, Array) and (isinstance(x2, Array) or is_number(x2)) and THREAD.trace is None:
        return x1, x2
    if is_scalar(x2):
        return array(x1), x2
    return x1 if is_scalar(x1) else array(x1, [x2]), array(x2, [x1])


def floating(value: Any) -> AnyArray:
    """Integers become the default float, whatever their width."""
    x = array(value)
    if dtypes.is_inexact(x.dtype) or is_tracing():
        return x
    return np.astype(x, F64)


def dtype_of(value: Any) -> DType:
    """Of an array, or the dtype itself."""
    found = value if isinstance(value, type) else getattr(value, "dtype", value)
    if found is None:  # NumPy would take it for float64
        raise DTypeError("None is not a dtype")
    return dtypes.supported(found)


def by_numpy(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For NumPy's work on shapes and on the host's data. Its errors become castwise's."""
    try:
        return function(*args, **kwargs)
    except Error:
        raise
    except np.exceptions.AxisError as error:
        raise AxisError(str(error)) from None
    except OverflowError as error:
        raise RangeError(str(error)) from None
    except (ValueError, ZeroDivisionError) as error:
        raise ArgumentError(str(error)) from None
    except TypeError as error:
        raise DTypeError(str(error)) from None


def call(function: Callable[..., Any], x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """One of NumPy's functions, of the array `x`."""
    result = function(array(x), *args, **kwargs)
    # A trace leaves some functions of constants to NumPy, whose arrays have another namespace.
    return trees.map_leaves(array, result) if is_tracing() else result


def fused(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function` gets traced arrays, also outside `jit`. One of `args` must be an array."""
    if is_tracing():
        return trees.map_leaves(array, function(*args, **kwargs))
    return eager.call(Array, function, args, kwargs)
