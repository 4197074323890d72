"""Slopes whose textbook formula cancels, overflows, or magnifies a rounding error.

They are written in ops that have derivatives, and are meant to be differentiated again: a choice
is a `where`, never an `abs` or a `maximum`, whose kink would show. Every threshold lies within
float32's range, which is also that of an emulated float64.
"""

from __future__ import annotations

import math

from castwise.ir import dtypes
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.special import polynomial

EXTREMES = ("maximum", "minimum", "fmax", "fmin")
_LARGE = 2.0**60


def nonzero(x: Value) -> Value:
    """`x`, with 1 for 0."""
    return fn.where(x == 0, 1, x)


def times_i(z: Value) -> Value:
    return fn.complex(-fn.imag(z), fn.real(z))


def plus_one(x: Value) -> Value:
    """Adding `1 + 0j` would lose an imaginary -0.0, which picks the side of a branch cut."""
    return x - -1


def arcsin(g: Value, x: Value) -> Value:
    if dtypes.is_complex(x.dtype):
        return g / fn.sqrt(plus_one(-x)) / fn.sqrt(plus_one(x))
    return g / fn.sqrt((1 - x) * (1 + x))


def arctanh(g: Value, x: Value) -> Value:
    return g / (1 - x) / (1 + x) if dtypes.is_complex(x.dtype) else g / ((1 - x) * (1 + x))


def arctan(g: Value, x: Value) -> Value:
    if dtypes.is_complex(x.dtype):
        return arctanh(g, times_i(x))
    return fn.where(abs(x) > _LARGE, g / x / x, g / (1 + x * x))


def tanh(x: Value, r: Value) -> Value:
    """`1 - r**2` has no digits left once `r` rounds to 1."""
    part = fn.real(x) if dtypes.is_complex(x.dtype) else x
    small = fn.exp(fn.where(part < 0, x, -x))
    half = small / (1 + small * small)
    return fn.where(abs(part) < 0.5, 1 - r * r, 4 * half * half)


def sinc(x: Value) -> Value:
    """Of `sin(x) / x`. Near 0 the two terms of the quotient rule cancel, so it is a series."""
    terms = 9 if dtypes.is_double(x.dtype) else 5
    series = [(-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(1, terms + 1)]
    near = x * polynomial(x * x, series)
    return fn.where(abs(x) < 1, near, (fn.cos(x) - fn.sin(x) / x) / x)


def power(x: Value, y: Value, r: Value) -> Value:
    """`y * x**(y - 1)`, for real numbers.

    An error in `y - 1` would be multiplied by `log(x)`, and a large `y` can bring back a power that
    has underflowed. Then it is `y * root / x * root`, where `root` is `abs(x)**(y / 2)`.
    """
    awkward = ((y - 1) + 1 != y) | (abs(y) > 64)
    if awkward.constant is not None and not awkward.constant:
        return y * fn.power(x, y - 1)
    if isinstance(y.constant, float) and abs(y.constant) < 1:  # one cheap power serves both ways
        inside = fn.where(fn.isinf(x), 0, y * fn.power(x, y) / x)
        return fn.where(x == 0, y * math.inf, inside)
    halved = awkward & (x != 0) & fn.isfinite(x) & fn.isfinite(y) & (r == r)
    base = fn.where(halved, abs(x), fn.where((y == 0) & fn.isinf(1 / x), 1, x))
    root = fn.power(base, fn.where(halved, 0.5 * y, y - 1))
    return fn.where(halved, y * root / x * fn.where(fn.signbit(r), -root, root), y * root)


def weight(x: Value, top: Value, base_two: bool) -> Value:
    """`exp(x - top)` or `exp2(x - top)`, corrected by what rounding takes from the difference.

    Two like infinities are 0 apart.
    """
    gap = fn.where((x == top) & fn.isinf(x), 0, x - top)
    kept = gap + top
    lost = fn.where(gap > -2048, (x - kept) - (top + (gap - kept)), 0)
    lost = fn.where(fn.isfinite(lost), lost, 0)
    return fn.exp2(gap) * (1 + lost * math.log(2)) if base_two else fn.exp(gap) * (1 + lost)


def moderated(x: Value, largest: Value) -> Value:
    """A coordinate of a vector that is scaled, so that its length is a normal number.

    `largest` is the size of its largest coordinate. Beside an infinite one, the finite ones are 0.
    """
    scale = fn.where(largest < 1 / _LARGE, _LARGE, x.like(1))
    scale = fn.where(largest > _LARGE, 1 / _LARGE, scale)
    return fn.where(fn.isinf(x), fn.sign(x), x * fn.where(fn.isinf(largest), 0, scale))


def size_in(kind: str, x: Value) -> Value:
    """The elements of a `hypot` or a `logaddexp` are weighed against the largest of this."""
    return abs(x) if kind == "hypot" else x


def weight_in(kind: str, x: Value, top: Value) -> Value:
    """The slope of such a total, up to a common factor.

    The total itself would not serve for `top`: it is rounded, and may be infinite.
    """
    if kind == "hypot":
        return moderated(x, top)
    return weight(x, top, base_two=kind == "logaddexp2")


def direction(x: Value, y: Value) -> tuple[Value, Value]:
    """The unit vector along `(x, y)`, or zeros."""
    largest = fn.maximum(abs(x), abs(y))
    x, y = moderated(x, largest), moderated(y, largest)
    length = nonzero(fn.hypot(x, y))
    return x / length, y / length
