"""The standard's elementwise functions. All but the last few are NumPy's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.array_api.data_types import result_type
from castwise.array_api.operands import AnyArray, array, fused, is_scalar, is_tracing, pair
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.tracebacks import entry


def _named(
    function: Callable[..., Any], numpys: Callable[..., Any], name: str
) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name or numpys.__name__
    function.__doc__ = f"`np.{numpys.__name__}`, on the device."
    return entry(function)


def _unary(numpys: Callable[..., Any], name: str = "") -> Callable[[AnyArray], AnyArray]:
    def function(x: AnyArray, /) -> AnyArray:
        return numpys(array(x))

    return _named(function, numpys, name)


def _binary(numpys: np.ufunc, name: str = "") -> Callable[[Any, Any], AnyArray]:
    def function(x1: Any, x2: Any, /) -> AnyArray:
        return numpys(*pair(x1, x2))

    return _named(function, numpys, name)


abs = _unary(np.abs, "abs")
acos = _unary(np.acos, "acos")
acosh = _unary(np.acosh, "acosh")
asin = _unary(np.asin, "asin")
asinh = _unary(np.asinh, "asinh")
atan = _unary(np.atan, "atan")
atanh = _unary(np.atanh, "atanh")
bitwise_invert = _unary(np.bitwise_invert, "bitwise_invert")
ceil = _unary(np.ceil)
conj = _unary(np.conj, "conj")
cos = _unary(np.cos)
cosh = _unary(np.cosh)
exp = _unary(np.exp)
floor = _unary(np.floor)
imag = _unary(np.imag)
isfinite = _unary(np.isfinite)
isinf = _unary(np.isinf)
isnan = _unary(np.isnan)
log = _unary(np.log)
log1p = _unary(np.log1p)
log2 = _unary(np.log2)
log10 = _unary(np.log10)
logical_not = _unary(np.logical_not)
negative = _unary(np.negative)
positive = _unary(np.positive)
reciprocal = _unary(np.reciprocal)
round = _unary(np.round)
sign = _unary(np.sign)
signbit = _unary(np.signbit)
sin = _unary(np.sin)
sinh = _unary(np.sinh)
sqrt = _unary(np.sqrt)
square = _unary(np.square)
tan = _unary(np.tan)
trunc = _unary(np.trunc)

add = _binary(np.add)
atan2 = _binary(np.atan2, "atan2")
bitwise_and = _binary(np.bitwise_and)
bitwise_left_shift = _binary(np.bitwise_left_shift, "bitwise_left_shift")
bitwise_or = _binary(np.bitwise_or)
bitwise_right_shift = _binary(np.bitwise_right_shift, "bitwise_right_shift")
bitwise_xor = _binary(np.bitwise_xor)
copysign = _binary(np.copysign)
divide = _binary(np.divide)
equal = _binary(np.equal)
greater = _binary(np.greater)
greater_equal = _binary(np.greater_equal)
hypot = _binary(np.hypot)
less = _binary(np.less)
less_equal = _binary(np.less_equal)
logaddexp = _binary(np.logaddexp)
logical_and = _binary(np.logical_and)
logical_or = _binary(np.logical_or)
logical_xor = _binary(np.logical_xor)
maximum = _binary(np.maximum)
minimum = _binary(np.minimum)
multiply = _binary(np.multiply)
nextafter = _binary(np.nextafter)
not_equal = _binary(np.not_equal)
remainder = _binary(np.remainder)
subtract = _binary(np.subtract)


@entry
def real(x: AnyArray, /) -> AnyArray:
    """A real array is returned itself."""
    source = array(x)
    return np.real(source) if dtypes.is_complex(source.dtype) else source


def _floor_of_quotient(x1: Any, x2: Any) -> Any:
    infinite = np.isinf(x1) | np.isinf(x2)
    return np.where(infinite, np.divide(x1, x2), np.floor_divide(x1, x2))


@entry
def floor_divide(x1: Any, x2: Any, /) -> AnyArray:
    """If an operand is infinite it is `x1 / x2`, where `//` gives NumPy's NaN or -1."""
    operands = pair(x1, x2)
    if not dtypes.is_float(dtype := result_type(*operands)):
        return np.floor_divide(*operands)
    return fused(_converted, _floor_of_quotient, dtype, *operands)


def _converted(function: Callable[..., Any], dtype: Any, *operands: Any) -> Any:
    return function(*(primitives.asarray(each, dtype) for each in operands))


def _single_power(base: Tracer, exponent: Any) -> Any:
    found = np.power(base, exponent)
    at_edge = np.equal(exponent, 0.5) & ((base == -np.inf) | (base == 0))
    return np.where(at_edge, np.abs(base), found)[()]


@entry
def pow(x1: Any, x2: Any, /) -> AnyArray:
    """For a single exponent of 0.5 NumPy takes a root, which differs at -0.0 and -inf."""
    base, exponent = pair(x1, x2)
    if type(exponent) in (bool, int, float, complex):
        may_be_half = exponent == 0.5
    else:
        may_be_half = is_scalar(exponent) or not (exponent.ndim or is_scalar(base))
    if may_be_half and dtypes.is_float(result_type(base, exponent)):
        return fused(_single_power, base, exponent)
    return np.power(base, exponent)


def _complex_expm1(z: Tracer) -> Any:
    near = np.expm1(z)
    unsigned = primitives.elementwise("complex", near.real + 0.0, near.imag)
    return np.where(np.isfinite(z), unsigned, np.exp(z) - 1)


@entry
def expm1(x: AnyArray, /) -> AnyArray:
    """Of an infinite or NaN complex number it is `exp(x) - 1`, where NumPy's is mostly NaN."""
    source = array(x)
    return fused(_complex_expm1, source) if dtypes.is_complex(source.dtype) else np.expm1(source)


def _complex_tanh(z: Tracer) -> Any:
    found = np.tanh(z)
    imaginary = np.where(np.isinf(z.real), np.copysign(found.imag, z.imag), found.imag)
    return primitives.elementwise("complex", found.real, imaginary)


@entry
def tanh(x: AnyArray, /) -> AnyArray:
    """At an infinite real part, the imaginary zero has the sign of the operand's imaginary part."""
    source = array(x)
    return fused(_complex_tanh, source) if dtypes.is_complex(source.dtype) else np.tanh(source)


def _clipped(x: Tracer, low: Any, high: Any) -> Any:
    above = x if low is None else np.maximum(x, low)
    return (above if high is None else np.minimum(above, high)).astype(x.dtype)


def _bound(limit: Any, x: AnyArray) -> Any:
    if limit is None:
        return None
    if not is_scalar(limit):
        return array(limit, [x])
    if type(limit) is not int or not dtypes.is_integer(x.dtype):
        return limit if is_tracing() else float(limit)
    limits = np.iinfo(x.dtype)
    return x.dtype.type(sorted((limits.min, limit, limits.max))[1])


@entry
def clip(x: AnyArray, /, min: Any = None, max: Any = None) -> AnyArray:
    """The result has the dtype of `x`, whatever those of the bounds are."""
    source = array(x)
    return fused(_clipped, source, _bound(min, source), _bound(max, source))
