"""What each elementwise op may give for complex numbers.

Sums and products are bounded part by part. A function's error is relative to its modulus, and an
error in its operand grows by at most the largest slope within the disc that holds the operand.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects.elementwise import OPS
from castwise.ir.dtypes import BOOL, F64
from castwise.testing import real
from castwise.testing.intervals import (
    ZEROS,
    Box,
    Enclosure,
    Interval,
    as_complex,
    by_parts,
    image,
    select,
)
from castwise.testing.numpy_formulas import including_numpys
from castwise.testing.rounding import Rounding

_FUNCTION_ULPS = 16
_DIVISION_ULPS = 8
_PARTWISE = ("add", "subtract", "negative", "positive", "rint")
_ORDERS = ("less", "less_equal", "greater", "greater_equal")


def _clearance(z: Any, radius: Any, *points: complex) -> Any:
    """The least product of the distances from `points` within the disc."""
    return functools.reduce(np.multiply, (np.maximum(abs(z - p) - radius, 0) for p in points))


def _tanh_slope(z: Any, radius: Any) -> Any:
    near = abs(np.cosh(z)) - radius * np.cosh(abs(z.real) + radius)
    return np.fmax(np.fmax(near, np.sinh(abs(z.real) - radius)), 0) ** -2


_SLOPES: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("exp", "expm1"), lambda z, r: np.exp(z.real + r)),
    "exp2": lambda z, r: np.exp2(z.real + r),
    **dict.fromkeys(("log", "log10", "sign"), lambda z, r: 1 / _clearance(z, r, 0)),
    "log2": lambda z, r: 1.5 / _clearance(z, r, 0),
    "log1p": lambda z, r: 1 / _clearance(z, r, -1),
    "sqrt": lambda z, r: np.fmin(0.5 / np.sqrt(_clearance(z, r, 0)), 2 * np.sqrt(abs(z) + r) / r),
    "reciprocal": lambda z, r: 1 / _clearance(z, r, 0, 0),
    **dict.fromkeys(("sin", "cos"), lambda z, r: np.cosh(abs(z.imag) + r)),
    **dict.fromkeys(("sinh", "cosh"), lambda z, r: np.cosh(abs(z.real) + r)),
    "tan": lambda z, r: _tanh_slope(1j * z, r),
    "tanh": _tanh_slope,
    **dict.fromkeys(("arcsin", "arccos", "arccosh"), lambda z, r: _clearance(z, r, 1, -1) ** -0.5),
    "arcsinh": lambda z, r: _clearance(z, r, 1j, -1j) ** -0.5,
    "arctan": lambda z, r: 1 / _clearance(z, r, 1j, -1j),
    "arctanh": lambda z, r: 1 / _clearance(z, r, 1, -1),
}
"""A limit on the modulus of each function's derivative within `r` of `z`."""


def apply(name: str, operands: list[Any], rounding: Rounding) -> Enclosure:
    z: Box = operands[0]

    def on_parts(name: str, *parts: Interval) -> Interval:
        return real.apply(name, list(parts), F64, rounding)

    if name in _PARTWISE:
        return Box(*(on_parts(name, *parts) for parts in zip(*operands)))
    match name:
        case "complex":
            return Box(*operands)
        case "real" | "imag":
            return z.real if name == "real" else z.imag
        case "where":
            chosen: Box = select(*operands)
            return chosen
        case "conjugate":
            return Box(z.real, on_parts("negative", z.imag))
        case "absolute":
            return on_parts("hypot", *z)
        case "multiply" | "square":
            (a, b), (c, d), times = z, operands[-1], functools.partial(on_parts, "multiply")
            product = Box(
                on_parts("subtract", times(a, c), times(b, d)),
                on_parts("add", times(a, d), times(b, c)),
            )
            # C turns two NaN parts back into an infinity if an operand has one; NumPy does not.
            infinite = _may_be_infinite(z) | _may_be_infinite(operands[-1])
            return unknown(product, product.real.nan & product.imag.nan & infinite)
        case "clip":  # NumPy's loop takes a NaN operand in an order of its own
            clipped = apply(
                "minimum", [apply("maximum", operands[:2], rounding), operands[2]], rounding
            )
            return unknown(clipped, z.nan | operands[1].nan | operands[2].nan)
    flushed: list[Box] = [by_parts(rounding.flush, operand) for operand in operands]
    if name in _SLOPES:
        return including_numpys(name, _function(name, flushed[0], rounding), flushed, rounding)
    if name in ("divide", "power"):
        accurate = (_divide if name == "divide" else _power)(flushed[0], flushed[1], rounding)
        return including_numpys(name, accurate, flushed, rounding)
    if name in ("maximum", "minimum", "fmax", "fmin"):
        left, right = flushed
        first = _test("greater_equal" if "max" in name else "less_equal", flushed)
        by_nan = _test("isnan", [right if name.startswith("f") else left])
        return select(image(np.logical_or, first, by_nan), left, right)
    return _test(name, flushed)


def _test(name: str, operands: list[Box]) -> Interval:
    """An op that gives bools."""
    if name in ("equal", "not_equal"):
        each = [real.apply(name, list(parts), BOOL, Rounding()) for parts in zip(*operands)]
        return image(np.logical_and if name == "equal" else np.logical_or, *each)

    def function(*parts: Any) -> Any:
        return OPS[name].reference(*map(as_complex, parts[::2], parts[1::2]))

    return image(function, *itertools.chain(*operands), turns=() if name in _ORDERS else ZEROS)


def disc(centre: Any, radius: Any, rounding: Rounding) -> Box:
    """The numbers within `radius` of `centre`. Where either is not finite, anything."""
    parts = (rounding.off_by(Interval.of(part), radius) for part in (centre.real, centre.imag))
    return unknown(Box(*parts), ~np.isfinite(centre) | ~np.isfinite(radius))


def unknown(z: Any, where: Any) -> Box:
    return Box(z.real.unknown(where), z.imag.unknown(where))


def _may_be_infinite(z: Box) -> Any:
    return np.isinf(z.real.largest) | np.isinf(z.imag.largest)


def _own_error(value: Any, ulps: float, rounding: Rounding) -> Any:
    return rounding.function_ulps(ulps) * (rounding.ulp(abs(value)) + rounding.underflow)


def _log1p(z: Any) -> Any:
    """NumPy's own loses the real part near zero."""
    x, y = z.real, z.imag
    small = as_complex(np.log1p(x * (2 + x) + y * y) / 2, np.arctan2(y, 1 + x))
    return np.where(abs(z) < 0.5, small, np.log1p(z))


def _function(name: str, z: Box, rounding: Rounding) -> Box:
    function = _log1p if name == "log1p" else OPS[name].reference
    exact = np.asarray(function(z.exact))
    result = Box(Interval.of(exact.real), Interval.of(exact.imag))
    # Every branch cut lies on an axis, so a box that crosses one is measured from both its sides.
    sides = []
    for part in z:
        crosses = np.signbit(part.low) & ~np.signbit(part.high)
        zeros = ZEROS if np.any(crosses) else ZEROS[:1]
        sides.append([part._replace(exact=np.where(crosses, zero, part.exact)) for zero in zeros])
    for side in itertools.starmap(Box, itertools.product(*sides)):
        centre, radius = side.exact, side.radius
        if name == "exp2":  # it is exp of a rounded product
            radius = radius + 2 * rounding.unit * abs(centre)
        value = np.asarray(function(centre))
        moved = np.where(radius > 0, radius * _SLOPES[name](centre, radius), 0)
        error = moved + _own_error(abs(value) + moved, _FUNCTION_ULPS, rounding)
        result = by_parts(Interval.union, result, disc(value, error, rounding))
    return _keep_nan(unknown(result, z.nan | ~np.isfinite(z.exact)), z)


def _keep_nan(result: Box, *operands: Box) -> Box:
    """A NaN operand that makes both parts NaN does so on every device."""
    given = functools.reduce(np.logical_or, (np.isnan(part.low) for z in operands for part in z))
    for z in operands:  # to C, a number with one infinite part is infinite whatever the other is
        given = given & ~_may_be_infinite(z)
    certain = Interval.of(given & np.isnan(result.real.exact) & np.isnan(result.imag.exact))
    nan = Interval.of(np.full_like(result.real.exact, np.nan))
    return select(certain, Box(nan, nan), result)


def _divide(a: Box, b: Box, rounding: Rounding) -> Box:
    value = np.asarray(a.exact / b.exact)
    moved = (a.radius + abs(value) * b.radius) / _clearance(b.exact, b.radius, 0)
    # Smith's formula sums products of the operands, which may underflow before it divides.
    lost = 4 * rounding.underflow * (1 + abs(value)) / abs(b.exact)
    error = moved + lost + _own_error(abs(value) + moved, _DIVISION_ULPS, rounding)
    doubtful = a.nan | b.nan | ~np.isfinite(a.exact) | ~np.isfinite(b.exact)
    return _keep_nan(unknown(disc(value, error, rounding), doubtful), a, b)


def _power(base: Box, exponent: Box, rounding: Rounding) -> Box:
    """As `exp(exponent * log(base))`, whose error also covers repeated multiplication."""
    product = apply("multiply", [exponent, _function("log", base, rounding)], rounding)
    assert isinstance(product, Box)
    exact = np.asarray(base.exact**exponent.exact)
    found = _function("exp", product, rounding)
    value = Box(Interval.of(exact.real), Interval.of(exact.imag))
    # Products that overflow meet as inf - inf.
    found = unknown(found, _may_be_infinite(found))
    zero = (base.exact == 0) & (base.radius == 0) & (exponent.real.low > 0)
    zero = zero & ~base.nan & ~exponent.nan & np.isfinite(exponent.exact)
    return Box(*(exact.union(rough, ~zero) for exact, rough in zip(value, found)))
