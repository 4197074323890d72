"""Arithmetic and order of complex numbers, on their real and imaginary parts.

Every threshold and scale factor lies within float32's range and is wide enough for float64's
digits, so one formula serves float32, and float64 whether it is native, demoted or emulated.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from castwise.rewriting.builder import Operand, Value, fn

LARGE = 2.0**60
"""Below this a square cannot overflow. Above it, adding 1 changes nothing."""


@dataclass(frozen=True, eq=False)
class Complex:
    re: Value
    im: Value

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other: Complex) -> Complex:
        a, b, c, d = self.re, self.im, other.re, other.im
        return Complex(a * c - b * d, a * d + b * c)

    def __neg__(self) -> Complex:
        return Complex(-self.re, -self.im)

    def scaled(self, factor: Operand) -> Complex:
        return Complex(self.re * factor, self.im * factor)

    def swapped(self) -> Complex:
        return Complex(self.im, self.re)

    def like(self, re: float, im: float = 0.0) -> Complex:
        return Complex(self.re.like(re), self.im.like(im))


def where(condition: Value, a: Complex, b: Complex) -> Complex:
    return Complex(fn.where(condition, a.re, b.re), fn.where(condition, a.im, b.im))


def is_nan(z: Complex) -> Value:
    return fn.isnan(z.re) | fn.isnan(z.im)


def is_infinite(z: Complex) -> Value:
    return fn.isinf(z.re) | fn.isinf(z.im)


def is_finite(z: Complex) -> Value:
    return fn.isfinite(z.re) & fn.isfinite(z.im)


def is_true(z: Complex) -> Value:
    return (z.re != 0) | (z.im != 0)


def is_large(z: Complex) -> Value:
    return (abs(z.re) > LARGE) | (abs(z.im) > LARGE)


def by_size(z: Complex, large: float, small: float, otherwise: float) -> Value:
    is_small = (abs(z.re) < 1 / LARGE) & (abs(z.im) < 1 / LARGE)
    return fn.where(is_large(z), large, fn.where(is_small, small, z.re.like(otherwise)))


def moderated(z: Complex) -> Complex:
    """`z` moved away from the ends of the range. `by_size` chooses what undoes that."""
    return z.scaled(by_size(z, 1 / 4, LARGE, 1))


def absolute(z: Complex) -> Value:
    return fn.hypot(z.re, z.im)


def divide(z: Complex, w: Complex) -> Complex:
    """Smith's algorithm, as in NumPy, whose infinities and signed zeros follow from it."""
    top, bottom, flat = moderated(z), moderated(w), abs(w.re) >= abs(w.im)
    p, q = where(flat, top, top.swapped()), where(flat, bottom, bottom.swapped())
    ratio = q.im / q.re
    size = q.re + q.im * ratio
    cross = p.re * ratio
    numerator = Complex(p.re + p.im * ratio, fn.where(flat, p.im - cross, cross - p.im))
    undo = by_size(z, 4, 1 / LARGE, 1) * by_size(w, 1 / 4, LARGE, 1)
    quotient = Complex(numerator.re / size, numerator.im / size).scaled(undo)
    return where(is_true(w), quotient, z.scaled(math.inf))


def reciprocal(z: Complex) -> Complex:
    flat = abs(z.re) >= abs(z.im)
    q = where(flat, moderated(z), moderated(z).swapped())
    ratio = q.im / q.re
    inverse = by_size(z, 1 / 4, LARGE, 1) / (q.re + q.im * ratio)
    minor = fn.where(ratio == 0, ratio * fn.copysign(1, q.re), ratio * inverse)
    return Complex(fn.where(flat, inverse, minor), -fn.where(flat, minor, inverse))


def sign(z: Complex) -> Complex:
    w = moderated(z)
    unit = Complex(w.re / absolute(w), w.im / absolute(w))
    axis = Complex(*(fn.where(fn.isinf(part), fn.copysign(1, part), 0) for part in (z.re, z.im)))
    unit = where(fn.isinf(z.re) ^ fn.isinf(z.im), axis, unit)
    return where(is_true(z), unit, z.like(0))


def equal(a: Complex, b: Complex) -> Value:
    return (a.re == b.re) & (a.im == b.im)


def less(a: Complex, b: Complex) -> Value:
    """By the real parts, and then by the imaginary. False if any part is NaN."""
    return ((a.re < b.re) & ~fn.isnan(a.im) & ~fn.isnan(b.im)) | ((a.re == b.re) & (a.im < b.im))


def less_equal(a: Complex, b: Complex) -> Value:
    return less(a, b) | equal(a, b)


def clip(z: Complex, low: Complex, high: Complex) -> Complex:
    def before(a: Complex, b: Complex) -> Value:  # NumPy's clip overlooks a bound's imaginary NaN
        return fn.where(a.re == b.re, a.im < b.im, a.re < b.re)

    raised = where(is_nan(z) | before(low, z), z, low)
    return where(is_nan(raised) | before(raised, high), raised, high)
