"""IEEE double arithmetic in integers. Each function takes and gives a double's bits, as int64."""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable

from castwise.ir.dtypes import F32, I32, I64, U64
from castwise.rewriting.builder import Value, fn

_HIDDEN_BIT = 1 << 52
_SIGN, _SIZE = -(1 << 63), (1 << 63) - 1
_INFINITY = 0x7FF << 52
_NAN = _INFINITY | _HIDDEN_BIT >> 1
_LEAST, _GREATEST = -1074, 971
"""The exponents that a mantissa's last bit can have."""
_DIGIT = 10
"""A long division gains this many bits in a step."""
_REMAINDER_STEPS = 28


def _bits(number: float, like: Value) -> Value:
    return like.like(struct.unpack("=q", struct.pack("=d", number))[0])


def _size(x: Value) -> Value:
    return x & _SIZE


def _is_nan(x: Value) -> Value:
    return _size(x) > _INFINITY


def _is_finite(x: Value) -> Value:
    return _size(x) < _INFINITY


def _top_bit(whole: Value) -> Value:
    """The position of the highest bit that is set, or 0."""
    whole = whole | 1
    rounded = ((whole.astype(F32).bitcast(I32) >> 23) - 127).astype(I64)
    return rounded - ((whole >> rounded) == 0).astype(I64)


def _parts(x: Value) -> tuple[Value, Value]:
    """`abs(x)` is `mantissa * 2**exponent`."""
    field = fn.maximum(_size(x) >> 52, 1) - 1
    return _size(x) - (field << 52), field + _LEAST


def _normal_parts(x: Value) -> tuple[Value, Value]:
    """The mantissa has 53 bits, even if `x` is subnormal."""
    mantissa, exponent = _parts(x)
    shift = 52 - _top_bit(mantissa)
    return mantissa << shift, exponent - shift


def _rounded(mantissa: Value, exponent: Value) -> Value:
    """The nearest double. The mantissa is below 2**62, and is odd if it has lost any bit."""
    shift = 61 - _top_bit(mantissa)
    full, exponent = mantissa << shift, exponent - shift
    last = fn.maximum(exponent + 9, _LEAST)
    drop = fn.minimum(last - exponent, 63)
    kept = (full + (full.like(1) << (drop - 1)) - 1 + ((full >> drop) & 1)) >> drop
    size = fn.where(last > _GREATEST, _INFINITY, ((last - _LEAST) << 52) + kept)
    return fn.where(mantissa == 0, 0, size)


def _shifted(mantissa: Value, places: Value) -> Value:
    kept = mantissa >> places
    return kept | ((kept << places) != mantissa).astype(kept.dtype)


def add(x: Value, y: Value) -> Value:
    swaps = _size(x) < _size(y)
    x, y = fn.where(swaps, y, x), fn.where(swaps, x, y)
    (a, exponent), (b, lower) = _parts(x), _parts(y)
    b = _shifted(b << 8, fn.minimum(exponent - lower, 62))
    total = (a << 8) + fn.where((x ^ y) < 0, -b, b)
    finite = _rounded(total, exponent - 8) | (fn.where(total == 0, x & y, x) & _SIGN)
    return fn.where(_is_finite(x), finite, fn.where((x ^ y) == _SIGN, _NAN, x))


def subtract(x: Value, y: Value) -> Value:
    return add(x, y ^ _SIGN)


def multiply(x: Value, y: Value) -> Value:
    (a, first), (b, second) = _normal_parts(x), _normal_parts(y)
    (a1, a0), (b1, b0) = ((each >> 26, each & (2**26 - 1)) for each in (a, b))
    middle = a1 * b0 + a0 * b1
    low = a0 * b0 + ((middle & (2**22 - 1)) << 26)
    product = ((a1 * b1 << 4) + (middle >> 22) + (low >> 48)) | ((low << 16) != 0).astype(I64)
    least, most = fn.minimum(_size(x), _size(y)), fn.maximum(_size(x), _size(y))
    special = fn.where(least == 0, _NAN, most)
    size = fn.where(most < _INFINITY, _rounded(product, first + second + 48), special)
    return size | ((x ^ y) & _SIGN)


def divide(x: Value, y: Value) -> Value:
    (rest, first), (divisor, second) = _normal_parts(x), _normal_parts(y)
    quotient, divisor = x.like(0), divisor | _HIDDEN_BIT
    for _ in range(6):
        digit = fn.c_divide(rest << _DIGIT, divisor)
        quotient, rest = (quotient << _DIGIT) + digit, (rest << _DIGIT) - digit * divisor
    size = _rounded(quotient | (rest != 0).astype(I64), first - second - 6 * _DIGIT)
    a, b = _size(x), _size(y)
    size = fn.where(b == _INFINITY, 0, fn.where((a == _INFINITY) | (b == 0), _INFINITY, size))
    undefined = _is_nan(x) | _is_nan(y) | ((a == b) & ((a == 0) | (a == _INFINITY)))
    return fn.where(undefined, _NAN, size | ((x ^ y) & _SIGN))


def fmod(x: Value, y: Value) -> Value:
    """NaN for a quotient of 2**280 or more, which pairs of float32 could not hold either."""
    (rest, first), (divisor, second) = _normal_parts(x), _normal_parts(y)

    def step(_: Value, rest: Value, places: Value, divisor: Value) -> list[Value]:
        now = fn.minimum(places, _DIGIT)
        return [(rest << now) - fn.c_divide(rest << now, divisor) * divisor, places - now, divisor]

    state = [rest, fn.maximum(first - second, 0), divisor | _HIDDEN_BIT]
    rest, places, _ = x.builder.repeat(_REMAINDER_STEPS, state, step)
    found = fn.where(places > 0, _NAN, _rounded(rest, second) | (x & _SIGN))
    undefined = ~_is_finite(x) | _is_nan(y) | (_size(y) == 0)
    return fn.where(undefined, _NAN, fn.where(_size(x) < _size(y), x, found))


def _wraps(rest: Value, y: Value) -> Value:
    return (_size(rest) != 0) & ((rest ^ y) < 0)


def remainder(x: Value, y: Value) -> Value:
    rest = fmod(x, y)
    return fn.where(_size(rest) == 0, y & _SIGN, fn.where(_wraps(rest, y), add(rest, y), rest))


def floor_divide(x: Value, y: Value) -> Value:
    """Python's steps. Their quotient is all but whole, and is rounded to the nearest."""
    rest = fmod(x, y)
    near = divide(fn.where(_size(y) == 0, x, subtract(x, rest)), y)
    near = fn.where(_wraps(rest, y), subtract(near, _bits(1, x)), near)
    whole = floor(near)
    is_short = _compared(operator.gt, subtract(near, whole), _bits(0.5, x))
    whole = fn.where(is_short, add(whole, _bits(1, x)), whole)
    return fn.where(_size(near) == 0, (x ^ y) & _SIGN, whole)


def _to_whole(x: Value, outwards: Callable[[Value, Value], Value]) -> Value:
    """`outwards` takes the fraction and a unit, as bits, and says whether to round away from 0."""
    places = 1075 - (_size(x) >> 52)
    below_one, size = places > 52, _size(x)
    unit = x.like(1) << fn.minimum(fn.maximum(places, 0), 52)
    fraction = fn.where(below_one, size, size & (unit - 1))
    half = fn.where(below_one, _bits(0.5, x), unit >> 1)
    is_odd = ~below_one & (((size | _HIDDEN_BIT) & unit) != 0)
    goes = (fraction != 0) & outwards(fraction + is_odd.astype(I64), half)
    return x - fraction + fn.where(goes, fn.where(below_one, _bits(1, x), unit), 0)


def floor(x: Value) -> Value:
    return _to_whole(x, lambda *_: x < 0)


def _compared(relation: Callable[[Value, Value], Value], x: Value, y: Value) -> Value:
    a, b = (fn.where(each < 0, -_size(each), each) for each in (x, y))
    return relation(a, b) & ~(_is_nan(x) | _is_nan(y))


def from_integer(whole: Value) -> Value:
    """`whole` is int64."""
    size = abs(whole).astype(U64)
    places = (size >= 2**62).astype(U64) * 2
    return _rounded(_shifted(size, places).astype(I64), places.astype(I64)) | (whole & _SIGN)


def to_integer(x: Value) -> Value:
    """As `array.cast` does it: towards 0, with saturation, and 0 for NaN."""
    mantissa, exponent = _parts(x)
    left, right = (fn.minimum(fn.maximum(each, 0), 63) for each in (exponent, -exponent))
    size = (mantissa << left) >> right
    whole = fn.where(exponent > 10, (x >> 63) ^ _SIZE, fn.where(x < 0, -size, size))
    return fn.where(_is_nan(x), 0, whole)


ARITHMETIC: dict[str, Callable[..., Value]] = {
    **{f.__name__: f for f in (add, subtract, multiply, divide, fmod, remainder, floor_divide)},
    "floor": floor,
    "ceil": lambda x: _to_whole(x, lambda *_: x >= 0),
    "trunc": lambda x: _to_whole(x, lambda fraction, _: fraction < 0),
    "rint": lambda x: _to_whole(x, operator.gt),
    "square": lambda x: multiply(x, x),
    "positive": lambda x: x,
    "negative": lambda x: x ^ _SIGN,
    "absolute": _size,
    "fabs": _size,
    "where": fn.where,
}

COMPARISONS: dict[str, Callable[..., Value]] = {
    "less": functools.partial(_compared, operator.lt),
    "less_equal": functools.partial(_compared, operator.le),
    "greater": functools.partial(_compared, operator.gt),
    "greater_equal": functools.partial(_compared, operator.ge),
    "equal": functools.partial(_compared, operator.eq),
    "not_equal": lambda x, y: ~_compared(operator.eq, x, y),
}

TESTS: dict[str, Callable[..., Value]] = {
    "isnan": _is_nan,
    "isfinite": _is_finite,
    "isinf": lambda x: _size(x) == _INFINITY,
}
