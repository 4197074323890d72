"""NumPy's integer ops, from C's, which truncate and leave some operands undefined."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from castwise.ir import dtypes
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.floats import has_other_sign

T = TypeVar("T")


def _width(x: Value) -> int:
    return 8 * x.dtype.itemsize


def _is_signed(x: Value) -> bool:
    return dtypes.kind(x.dtype) == "i"


def _unsigned(x: Value) -> Value:
    return x.bitcast(dtypes.unsigned(x.dtype))


def magnitude(x: Value) -> Value:
    """Unsigned, so that the most negative integer has one."""
    return _unsigned(abs(x))


def ones_up_to(x: Value) -> Value:
    """Sets each bit below the highest one of an unsigned integer."""
    for power in range((_width(x) - 1).bit_length()):
        x = x | (x >> 2**power)
    return x


def _as_shift(divisor: Value) -> int | None:
    number = divisor.constant
    if isinstance(number, int) and number > 0 and number.bit_count() == 1:
        return number.bit_length() - 1
    return None


def _safe(divisor: Value) -> Value:
    """1 in place of the divisors on which a processor may trap: 0, and -1."""
    traps = _unsigned(divisor + 1) <= 1 if _is_signed(divisor) else divisor == 0
    return fn.where(traps, 1, divisor)


def fmod(a: Value, b: Value) -> Value:
    # From the quotient, so that `a // b` and `a % b` share one division.
    return a - fn.c_divide(a, _safe(b)) * _safe(b)


def floor_divide(a: Value, b: Value) -> Value:
    if (shift := _as_shift(b)) is not None:
        return a >> shift
    quotient = fn.c_divide(a, _safe(b))
    if _is_signed(a):
        quotient = fn.where(has_other_sign(fmod(a, b), b), quotient - 1, quotient)
        quotient = fn.where(b == -1, -a, quotient)
    return fn.where(b == 0, 0, quotient)


def remainder(a: Value, b: Value) -> Value:
    if _as_shift(b) is not None:
        return a & (b - 1)
    rest = fmod(a, b)
    return fn.where(has_other_sign(rest, b), rest + b, rest) if _is_signed(a) else rest


def reciprocal(x: Value) -> Value:
    """NumPy divides in floating point and casts, so 0 gives a saturated infinity."""
    return fn.where(x == 0, int(np.iinfo(x.dtype).max), fn.where(magnitude(x) == 1, x, 0))


def left_shift(x: Value, count: Value) -> Value:
    return fn.where(_unsigned(count) < _width(x), x << (count & (_width(x) - 1)), 0)


def right_shift(x: Value, count: Value) -> Value:
    shifted = x >> fn.minimum(_unsigned(count), _width(x) - 1).bitcast(x.dtype)
    return shifted if _is_signed(x) else fn.where(count < _width(x), shifted, 0)


def by_squaring(base: T, exponent: int, multiply: Callable[[T, T], T]) -> T:
    """`base` to a positive power that is known now."""
    result = base
    for bit in bin(exponent)[3:]:
        result = multiply(result, result)
        if bit == "1":
            result = multiply(result, base)
    return result


def power(base: Value, exponent: Value) -> Value:
    if isinstance(number := exponent.constant, int):
        return by_squaring(base, number, fn.multiply) if number > 0 else base.like(1)

    def step(_: Value, result: Value, square: Value, bits: Value) -> list[Value]:
        return [fn.where((bits & 1) == 1, result * square, result), square * square, bits >> 1]

    state = [base.like(1), base, fn.maximum(exponent, 0)]
    return base.builder.repeat(_width(base) - _is_signed(base), state, step)[0]


def _trailing_zeros(x: Value) -> Value:
    """Of an unsigned integer; 0 for 0, so that it is always a valid shift."""
    return fn.bitwise_count(~x & (x - 1)).astype(x.dtype) & (_width(x) - 1)


def gcd(a: Value, b: Value) -> Value:
    """Stein's algorithm. Each step at least halves the sum of two odd numbers, until they meet."""

    def odd(x: Value) -> Value:
        return x >> _trailing_zeros(x)

    def step(_: Value, p: Value, q: Value) -> list[Value]:
        low = fn.minimum(p, q)
        return [low, fn.where(p == q, low, odd(fn.maximum(p, q) - low))]

    x, y = magnitude(a), magnitude(b)
    common = a.builder.repeat(_width(a), [odd(x), odd(y)], step)[0] << _trailing_zeros(x | y)
    return fn.where(fn.minimum(x, y) == 0, x | y, common).bitcast(a.dtype)


def lcm(a: Value, b: Value) -> Value:
    divisor = _safe(_unsigned(fn.gcd(a, b)))
    return (fn.c_divide(magnitude(a), divisor) * magnitude(b)).bitcast(a.dtype)
