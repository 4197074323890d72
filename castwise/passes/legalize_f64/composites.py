"""float64 built-ins of OpenCL, in terms of the float64 ops that pairs have."""

from __future__ import annotations

import math
from collections.abc import Callable

from castwise.rewriting.builder import Value, fn


def _hyperbolic(x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """`combine(exp(|x|) - 1, 1 - exp(-|x|))`, or half of `exp(|x|)` just where that overflows."""
    size = abs(x)
    large = size > 64
    grown = fn.expm1(fn.where(large, size - 1, size))
    return fn.where(large, grown * (math.e / 2), combine(grown, grown / (grown + 1)))


def _tanh(x: Value) -> Value:
    shrunk = fn.expm1(abs(x) * -2)
    return fn.copysign(shrunk / (shrunk + 2), x)


def _inverse_hyperbolic(size: Value, excess: Value) -> Value:
    """`log1p(excess)`, or `log(2 * size)` where the square in `excess` may have overflowed."""
    large = size > 2.0**50
    return fn.log1p(fn.where(large, size, excess)) + fn.where(large, size.like(math.log(2)), 0)


def _arcsinh(x: Value) -> Value:
    size, square = abs(x), x * x
    return fn.copysign(_inverse_hyperbolic(size, size + square / (1 + fn.sqrt(1 + square))), x)


def _arccosh(x: Value) -> Value:
    return fn.where(x < 1, math.nan, _inverse_hyperbolic(x, x - 1 + fn.sqrt((x - 1) * (x + 1))))


def _arctan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    # 0 / 0 and inf / inf have an angle too.
    slope = fn.where(rise == run, fn.where(rise == 0, rise, 1), rise / run)
    angle = fn.arctan(slope)
    return fn.copysign(fn.where(fn.signbit(x), math.pi - angle, angle), y)


def _log10(x: Value) -> Value:
    """Whole where it is so to within its error, since it is often floored to count digits."""
    result = fn.log2(x) * math.log10(2)
    return fn.where(abs(result - fn.rint(result)) < abs(result) * 2.0**-45, fn.rint(result), result)


def _power(x: Value, y: Value) -> Value:
    size = fn.where((abs(x) == 1) | (y == 0), 1, fn.exp2(y * fn.log2(abs(x))))
    whole = fn.floor(y) == y
    # So that 10.0 ** 3 is 1000 also after truncation.
    size = fn.where(whole & (y > 0) & (fn.floor(x) == x), fn.rint(size), size)
    odd = whole & (fn.floor(y * 0.5) != y * 0.5)
    unreal = (x < 0) & fn.isfinite(x) & ~whole
    return fn.where(unreal, math.nan, fn.where(odd, fn.copysign(size, x), size))


COMPOSITES: dict[str, Callable[..., Value]] = {
    "fmax": lambda x, y: fn.where((x < y) | fn.isnan(x), y, x),
    "fmin": lambda x, y: fn.where((y < x) | fn.isnan(x), y, x),
    "fma": lambda x, y, z: x * y + z,
    "log10": _log10,
    "power": _power,
    "tan": lambda x: fn.sin(x) / fn.cos(x),
    "arcsin": lambda x: fn.arctan(x / fn.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * fn.arctan(fn.sqrt((1 - x) / (1 + x))),
    "arctan2": _arctan2,
    "sinh": lambda x: fn.copysign(_hyperbolic(x, lambda up, down: (up + down) * 0.5), x),
    "cosh": lambda x: _hyperbolic(x, lambda up, down: 1 + up * down * 0.5),
    "tanh": _tanh,
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": lambda x: fn.copysign(fn.log1p(2 * abs(x) / (1 - abs(x))) * 0.5, x),
}
