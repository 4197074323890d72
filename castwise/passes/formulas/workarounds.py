"""Replacements for built-ins that some driver gets wrong. docs/types.md says which."""

from __future__ import annotations

import math

from castwise.dialects import dtypes
from castwise.passes.builder import Value, fn
from castwise.passes.formulas import Formula, elementary, floats


def _with_lanes_apart(function: Formula) -> Formula:
    """For a built-in that gets the small lanes of a float32 vector wrong if another is large."""

    def formula(x: Value) -> Value:
        if x.dtype != dtypes.F32:
            return function(x)
        large = ~(abs(x) < 2.0**16)
        return fn.where(fn.unlikely(large), function(x), function(fn.where(large, 0, x)))

    return formula


def _power_of_normals(x: Value, y: Value) -> Value:
    """For a `pow` that is wrong for a subnormal float64 base."""
    if x.dtype != dtypes.F64:
        return fn.power(x, y)
    subnormal = (abs(x) < float(dtypes.finfo(x.dtype).smallest_normal)) & (x != 0)
    result = fn.power(fn.where(subnormal, x * 2.0**64, x), y)
    return fn.where(fn.unlikely(subnormal), result * fn.power(2.0**-64, y), result)


def _exp(x: Value) -> Value:
    """For one that is inaccurate in float32, or overflows a little early in float64."""
    if x.dtype == dtypes.F32:
        return elementary.exp(x)
    return fn.exp(fn.where(x > 709, x - 1, x)) * fn.where(x > 709, math.e, x.like(1))


def _gammaln(x: Value) -> Value:
    """C's is inf at -inf, where SciPy's is -inf. Rusticl's is also inf just below zero."""
    result = fn.where(fn.unlikely(abs(x) < 2.0**-55), -fn.log(abs(x)), fn.gammaln(x))
    return fn.where(x == -math.inf, x, result)


WORKAROUNDS: dict[str, Formula] = {
    "gammaln": _gammaln,
    "nextafter": floats.nextafter,
    "power": _power_of_normals,
    "fmod": lambda a, b: floats.fmod(a, b) if dtypes.is_float(a.dtype) else fn.fmod(a, b),
    "exp": _exp,
    **{name: _with_lanes_apart(getattr(fn, name)) for name in ("sin", "cos", "tan")},
}
"""For an op that `Target.faults` names. Within one of these, that op is the driver's own."""
