"""The elementary functions of a complex number, with C99's branch cuts and special values.

The inverse functions follow Kahan, "Branch cuts for complex elementary functions", 1987.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.complex_arithmetic import (
    LARGE,
    Complex,
    absolute,
    by_size,
    divide,
    is_finite,
    is_infinite,
    is_large,
    is_nan,
    is_true,
    moderated,
    reciprocal,
    where,
)

_LN2 = math.log(2)
_STEEP = 80
"""Past this `exp` may overflow although its product with a sine does not."""
_WHOLE_POWERS = 100
"""NumPy multiplies out whole powers below this."""


def _cis(angle: Value) -> Complex:
    return Complex(fn.cos(angle), fn.sin(angle))


def _times_i(z: Complex) -> Complex:
    return Complex(-z.im, z.re)


def sqrt(z: Complex) -> Complex:
    w = moderated(z)
    major = fn.sqrt((abs(w.re) + absolute(w)) * 0.5) * by_size(z, 2, LARGE**-0.5, 1)
    major = fn.where(fn.isinf(z.im), math.inf, major)
    minor = fn.where(fn.isinf(z.im) | (major == 0), abs(z.im), abs(z.im) / (major + major))
    root = where(z.re < 0, Complex(minor, major), Complex(major, minor))
    return Complex(root.re, fn.copysign(root.im, z.im))


def _exponential(x: Value, y: Value, grow: Callable[[Value], Value]) -> Complex:
    unit, steep = _cis(y), ~(x < _STEEP)
    root = grow(x * 0.5)
    edge = unit.scaled(root).scaled(root)
    limit = where(x < 0, Complex(root, fn.copysign(root, y)), Complex(root, unit.im))
    edge = where(fn.isinf(x) & ~fn.isfinite(y), limit, edge)
    edge = where(y == 0, Complex(grow(x), y), edge)
    return where(fn.unlikely(steep | ~fn.isfinite(y)), edge, unit.scaled(grow(x)))


def exp(z: Complex) -> Complex:
    return _exponential(z.re, z.im, fn.exp)


def exp2(z: Complex) -> Complex:
    return _exponential(z.re, z.im * _LN2, fn.exp2)


def expm1(z: Complex) -> Complex:
    half_sine = fn.sin(z.im * 0.5)
    re = fn.expm1(z.re) * fn.cos(z.im) - 2 * half_sine * half_sine
    steep = fn.unlikely((z.re > _STEEP) & is_finite(z))
    return where(steep, exp(z), Complex(re, fn.exp(z.re) * fn.sin(z.im)))


def _log_absolute(z: Complex) -> Value:
    offset = by_size(z, math.log(4), -math.log(LARGE), 0)
    return fn.log(absolute(moderated(z))) + offset


def _norm_less_one(z: Complex) -> Value:
    """`|z|**2 - 1`, which cancels near the unit circle, from exact squares."""
    a, b = fn.fmax(abs(z.re), abs(z.im)), fn.fmin(abs(z.re), abs(z.im))
    p, q = a * a, b * b
    rounded = fn.where(p < 0.5, (p - 0.5) + (q - 0.5), (p - 1) + q)
    return rounded + fn.fma(a, a, -p) + fn.fma(b, b, -q)


def log(z: Complex) -> Complex:
    near_circle = abs(z.re * z.re + z.im * z.im - 1.25) < 0.75
    re = fn.where(near_circle, fn.log1p(_norm_less_one(z)) * 0.5, _log_absolute(z))
    return Complex(re, fn.arctan2(z.im, z.re))


def log1p(z: Complex) -> Complex:
    x, y = z.re, z.im
    plain = log(Complex(x + 1, y))
    small = (abs(x) < 0.5) & (abs(y) < 1)
    return Complex(fn.where(small, fn.log1p(x * (2 + x) + y * y) * 0.5, plain.re), plain.im)


def _hyperbolic(z: Complex, odd: bool) -> Complex:
    """`sinh` if `odd`, else `cosh`."""
    x, y, unit = z.re, z.im, _cis(z.im)
    sign, root = fn.copysign(1, fn.where(fn.isnan(x), 0, x)), fn.exp(abs(x) * 0.5)
    factors = Complex(fn.sinh(x), fn.cosh(x))
    signs = Complex(sign, x.like(1))
    if not odd:
        factors, signs = factors.swapped(), signs.swapped()
    plain = Complex(factors.re * unit.re, factors.im * unit.im)
    edge = Complex(signs.re * unit.re, signs.im * unit.im).scaled(root * 0.5).scaled(root)
    edge = where(y == 0, Complex(factors.re, signs.im * y), edge)
    # Where the angle is unknown, a factor of zero or infinity still decides one part.
    zero = Complex(x, unit.im) if odd else Complex(unit.re, x.like(0))
    unknown = where(x == 0, zero, Complex(fn.where(fn.isinf(x), math.inf, unit.re), unit.im))
    edge = where(fn.isfinite(y), edge, unknown)
    return where(fn.unlikely(~(abs(x) < _STEEP) | ~fn.isfinite(y)), edge, plain)


def sinh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=True)


def cosh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=False)


def tanh(z: Complex) -> Complex:
    x, y, unit = z.re, z.im, _cis(z.im)
    s, cross, decay = fn.sinh(x), unit.re * unit.im, fn.exp(-abs(x))
    size = s * s + unit.re * unit.re
    flat = Complex(fn.copysign(1, x), 4 * cross * decay * decay)
    is_flat = fn.isinf(x) | ((abs(x) > 20) & fn.isfinite(y))
    result = where(is_flat, flat, Complex(s * fn.cosh(x) / size, cross / size))
    vanishes = (y == 0) | (fn.isinf(x) & ~fn.isfinite(y))
    return Complex(fn.where(x == 0, x, result.re), fn.where(vanishes, fn.copysign(0, y), result.im))


def sin(z: Complex) -> Complex:
    return sinh(z.swapped()).swapped()


def cos(z: Complex) -> Complex:
    return cosh(_times_i(z))


def tan(z: Complex) -> Complex:
    return tanh(z.swapped()).swapped()


def _roots(z: Complex) -> tuple[Complex, Complex]:
    return sqrt(Complex(1 - z.re, -z.im)), sqrt(Complex(1 + z.re, z.im))


def arcsin(z: Complex) -> Complex:
    (below, above), large = _roots(z), is_large(z)
    re = fn.arctan2(z.re, fn.where(large, abs(z.im), (below * above).re))
    im = fn.arcsinh(below.re * above.im - below.im * above.re)
    im = fn.where(fn.unlikely(large), _log_absolute(z) + _LN2, im)
    return Complex(fn.where(z.re == 0, z.re, re), fn.copysign(im, z.im))


def arccos(z: Complex) -> Complex:
    below, above = _roots(z)
    re = 2 * fn.arctan2(below.re, above.re)
    re = fn.where(fn.unlikely(is_large(z)), fn.arctan2(abs(z.im), z.re), re)
    return Complex(fn.where(z.re == 0, math.pi / 2, re), -arcsin(z).im)


def arcsinh(z: Complex) -> Complex:
    return arcsin(z.swapped()).swapped()


def arccosh(z: Complex) -> Complex:
    angle = arccos(z)
    return Complex(abs(angle.im), fn.copysign(angle.re, z.im))


def arctanh(z: Complex) -> Complex:
    x, y, large = abs(z.re), z.im, is_large(z)
    re = fn.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) * 0.25
    at_pole = (x == 1) & (abs(y) < LARGE**-0.5)
    edge = fn.where(is_infinite(z), 0, reciprocal(z).re)
    edge = fn.where(at_pole, (_LN2 - fn.log(abs(y))) * 0.5, edge)
    re = fn.where(x == 0, x, fn.where(fn.unlikely(large | at_pole), edge, re))
    im = fn.arctan2(y + y, (1 - x) * (1 + x) - y * y) * 0.5
    im = fn.where(fn.isinf(y) | (large & ~is_nan(z)), fn.copysign(math.pi / 2, y), im)
    return Complex(fn.copysign(re, z.re), im)


def arctan(z: Complex) -> Complex:
    return arctanh(z.swapped()).swapped()


def _whole_power(z: Complex, n: Value) -> Complex:
    """In NumPy's order of multiplication, which decides where infinities become NaN."""
    product, square, count = z.like(1), z, abs(n)
    for _ in range(_WHOLE_POWERS.bit_length()):
        half = fn.floor(count * 0.5)
        product = where(half + half != count, product * square, product)
        square, count = square * square, half
    product = where(n < 0, divide(z.like(1), product), product)
    return where(n == 1, z, where(n == 2, z * z, where(n == 3, z * (z * z), product)))


def _c99_product(a: Complex, b: Complex) -> Complex:
    """Infinite, and not NaN in both parts, if a factor is infinite. NumPy's own product is not."""

    def direction(z: Complex) -> Complex:
        def part(x: Value) -> Value:
            size = fn.where(is_infinite(z), fn.isinf(x).astype(x.dtype), fn.fmax(abs(x), 0))
            return fn.copysign(size, x)

        return Complex(part(z.re), part(z.im))

    plain = a * b
    lost = fn.isnan(plain.re) & fn.isnan(plain.im) & (is_infinite(a) | is_infinite(b))
    return where(fn.unlikely(lost), (direction(a) * direction(b)).scaled(math.inf), plain)


def power(z: Complex, w: Complex) -> Complex:
    whole = (w.im == 0) & (abs(w.re) < _WHOLE_POWERS) & (fn.floor(w.re) == w.re)
    result = where(whole, _whole_power(z, w.re), exp(_c99_product(w, log(z))))
    of_zero = where(w.re > 0, z.like(0), z.like(math.nan, math.nan))
    return where(is_true(w), where(is_true(z), result, of_zero), z.like(1))
