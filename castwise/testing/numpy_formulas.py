"""What NumPy's own complex formulas give where they overflow on the way, or cancel.

NumPy takes most complex functions from the C library, which avoids both. It computes those here
itself, in the operands' precision and without scaling.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.ir.dtypes import F32, F64
from castwise.testing import real
from castwise.testing.intervals import Box, Interval
from castwise.testing.rounding import Rounding

_MULTIPLIED_OUT = 100
"""NumPy computes whole powers below this by multiplying."""


class _Steps:
    """Real arithmetic on intervals, which notes where a step may give an infinity."""

    def __init__(self, rounding: Rounding) -> None:
        self.rounding = rounding
        self.overflows: Any = False

    def __call__(self, name: str, *operands: Interval) -> Interval:
        result = real.apply(name, list(operands), F64, self.rounding)
        self.overflows = self.overflows | np.isinf(result.largest)
        return result


def _constant(number: float, like: Interval) -> Interval:
    return Interval.of(np.full_like(like.exact, number))


def _expm1(rounding: Rounding, result: Box, z: Box) -> Box:
    """An infinite `exp(x)` is multiplied by `cos(y)` and `sin(y)`, however small they are."""
    step = _Steps(rounding)
    step("exp", z.real)
    overflows, infinity = step.overflows, _constant(np.inf, z.real)
    parts = (step("multiply", infinity, step(wave, z.imag)) for wave in ("cos", "sin"))
    return Box(*(ours.union(part, overflows) for ours, part in zip(result, parts)))


def _log1p(rounding: Rounding, result: Box, z: Box) -> Box:
    """The real part is `log(hypot(1 + x, y))`, which keeps only the digits that 1 leaves it."""
    step = _Steps(rounding)
    modulus = step("hypot", step("add", _constant(1, z.real), z.real), z.imag)
    return Box(result.real.union(step("log", modulus)), result.imag)


def _sign(rounding: Rounding, result: Box, z: Box) -> Box:
    """It divides by the modulus, however few digits that has. If it overflows, the sign is ±1j."""
    step = _Steps(rounding)
    modulus, one = step("hypot", *z), _constant(1, z.real)
    overflows, coarse = step.overflows, rounding.ulp(modulus.low) <= rounding.smallest
    x, y = (
        ours.union(step("clip", step("divide", part, modulus), step("negative", one), one), coarse)
        for ours, part in zip(result, z)
    )
    return Box(x.including(0.0, 0.0, overflows), y.union(step("copysign", one, z.imag), overflows))


def _divide(rounding: Rounding, result: Box, top: Box, bottom: Box) -> Box:
    """Smith's formula, whose sums and whose reciprocal of the denominator may overflow."""

    def turned(z: Box) -> Box:  # times -i, which leaves the quotient as it is
        return Box(z.imag, real.apply("negative", [z.real], F64, Rounding()))

    for (a, b), (c, d) in ((top, bottom), (turned(top), turned(bottom))):
        step = _Steps(rounding)
        taken = c.largest >= real.apply("absolute", [d], F64, Rounding()).low
        ratio = step("divide", d, c)
        scale = step("reciprocal", step("add", c, step("multiply", d, ratio)))
        sums = (
            step("add", a, step("multiply", b, ratio)),
            step("subtract", b, step("multiply", a, ratio)),
        )
        parts = [step("multiply", each, scale) for each in sums]
        result = Box(*(x.union(y, taken & step.overflows) for x, y in zip(result, parts)))
    return result


def _reciprocal(rounding: Rounding, result: Box, z: Box) -> Box:
    return _divide(rounding, result, Box(_constant(1, z.real), _constant(0, z.real)), z)


def _power(rounding: Rounding, result: Box, base: Box, exponent: Box) -> Box:
    """A negative whole power is the reciprocal of a product, which may overflow."""
    times = np.floor(-exponent.real.low)
    whole = (times >= np.fmax(1, -exponent.real.high)) & (-exponent.real.high < _MULTIPLIED_OUT)
    product = (abs(base.exact) + base.radius) ** np.fmin(times, _MULTIPLIED_OUT)
    lost = whole & exponent.imag.holds(0) & (2 * product > rounding.largest)
    # In `exponent * log(base)`, C lets a partial product that overflows outweigh a NaN.
    logarithm = np.fmax(abs(np.log(abs(base.exact))), np.pi)
    size = np.fmax(exponent.real.largest, exponent.imag.largest)
    outweighed = exponent.nan & (size * logarithm > rounding.largest)
    return Box(*(part.including(0.0, 0.0, lost, nan=True).unknown(outweighed) for part in result))


_FORMULAS: dict[str, Callable[..., Box]] = {
    "divide": _divide,
    "expm1": _expm1,
    "log1p": _log1p,
    "power": _power,
    "reciprocal": _reciprocal,
    "sign": _sign,
}


def including_numpys(name: str, result: Box, operands: list[Box], rounding: Rounding) -> Box:
    """`result`, the values of an accurate `name`, and those of NumPy's formula for it."""
    if not rounding.numpy or name not in _FORMULAS:
        return result
    if rounding.digits < 24:  # complex32 is computed in complex64
        return _FORMULAS[name](Rounding.of(F32, numpy=True), result, *operands)
    return _FORMULAS[name](rounding, result, *operands)
