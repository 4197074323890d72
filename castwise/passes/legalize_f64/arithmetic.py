"""The operations that IEEE 754 defines exactly, on pairs: infinities, NaN and signed zeros too.

Where the high word is zero or not finite, the low word is zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from castwise.ir.dtypes import I32
from castwise.passes.legalize_f64.pair import Pair, choose, ordered_sum
from castwise.rewriting.builder import Value, fn

_DIVISION_STEPS = 14
"""Each gives `fmod` 21 bits of a quotient that can have 277."""


def add(x: Pair, y: Pair) -> Pair:
    return (x + y).settled(x.high + y.high)


def _shrinking_power_of_two(x: Pair, *, inverted: bool = False) -> float | None:
    number = x.high.constant
    if not (x.is_single and isinstance(number, float) and abs(math.frexp(number)[0]) == 0.5):
        return None
    factor = 1 / number if inverted else number
    return factor if 2.0**-126 <= abs(factor) <= 1 else None


def multiply(x: Pair, y: Pair) -> Pair:
    for a, b in ((x, y), (y, x)):
        if factor := _shrinking_power_of_two(b):
            return a.scaled(factor)
    return (x * y).settled(x.high * y.high)


def divide(x: Pair, y: Pair) -> Pair:
    if factor := _shrinking_power_of_two(y, inverted=True):
        return x.scaled(factor)
    return (x / y).settled(x.high / y.high)


def equal(x: Pair, y: Pair) -> Value:
    return (x.high == y.high) & (x.low == y.low)


def copysign(x: Pair, y: Pair) -> Pair:
    flipped = fn.signbit(x.high) ^ fn.signbit(y.high)
    return Pair(fn.copysign(x.high, y.high), fn.where(flipped, -x.low, x.low))


def _tidied(high: Value, low: Value) -> Pair:
    return Pair(high, fn.where(fn.isfinite(high), low, 0))


def _rounded(x: Pair, high: Value, low: Value) -> Pair:
    """The low word has a say only where the high one is already whole."""
    total = ordered_sum(high, fn.where(high == x.high, low, 0))
    return _tidied(fn.copysign(total.high, x.high), total.low)


def floor(x: Pair) -> Pair:
    return _rounded(x, fn.floor(x.high), fn.floor(x.low))


def trunc(x: Pair) -> Pair:
    return _rounded(x, fn.trunc(x.high), fn.where(x.high < 0, fn.ceil(x.low), fn.floor(x.low)))


def rint(x: Pair) -> Pair:
    nearest = fn.rint(x.high)
    false_tie = (abs(x.high - nearest) == 0.5) & (x.low != 0)
    high = fn.where(false_tie, x.high + fn.copysign(0.5, x.low), nearest)
    return _rounded(x, high, fn.rint(x.low))


def ldexp(x: Pair, exponent: Value) -> Pair:
    return _tidied(fn.ldexp(x.high, exponent), fn.ldexp(x.low, exponent))


def frexp_exponent(x: Pair) -> Value:
    just_below = (abs(fn.frexp_mantissa(x.high)) == 0.5) & (abs(x).low < 0)
    return fn.frexp_exponent(x.high) - just_below.astype(I32)


def _division_step(_: Value, *state: Value) -> list[Value]:
    rest, divisor = Pair(*state[:2]), Pair(*state[2:])
    # A multiple of the divisor serves as well, and keeps the quotient finite.
    unit = divisor
    for _step in range(2):
        unit = choose(abs(rest.high) * 2.0**-100 > unit.high, unit.scaled(2.0**90), unit)
    rest = rest.reduced([unit.high, unit.low], fn.trunc(rest.high / unit.high))
    return [rest.high, rest.low, *state[2:]]


def fmod(x: Pair, y: Pair) -> Pair:
    """Long division, whose digits are float32."""
    size, divisor = abs(x), abs(y)
    state = [size.high, size.low, divisor.high, divisor.low]
    rest = Pair(*x.high.builder.repeat(_DIVISION_STEPS, state, _division_step)[:2])
    rest = rest + choose(rest.high < 0, divisor, choose(divisor <= rest, -divisor, 0.0))
    return choose(size < divisor, x, copysign(rest, x))


ARITHMETIC: dict[str, Callable[..., Pair | Value]] = {
    "add": add,
    "subtract": lambda x, y: add(x, -y),
    "multiply": multiply,
    "divide": divide,
    "sqrt": lambda x: x.sqrt().settled(fn.sqrt(x.high)),
    "fmod": fmod,
    "negative": lambda x: -x,
    "absolute": abs,
    "copysign": copysign,
    "equal": equal,
    "not_equal": lambda x, y: ~equal(x, y),
    "less": lambda x, y: x < y,
    "less_equal": lambda x, y: x <= y,
    "greater": lambda x, y: y < x,
    "greater_equal": lambda x, y: y <= x,
    "isfinite": lambda x: fn.isfinite(x.high),
    "isinf": lambda x: fn.isinf(x.high),
    "isnan": lambda x: fn.isnan(x.high),
    "signbit": lambda x: fn.signbit(x.high),
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "trunc": trunc,
    "rint": rint,
    "ldexp": ldexp,
    "frexp_exponent": frexp_exponent,
    "frexp_mantissa": lambda x: ldexp(x, -frexp_exponent(x)),
}
