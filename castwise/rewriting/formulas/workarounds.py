"""Replacements for built-ins that some driver gets wrong. docs/types.md says which."""

from __future__ import annotations

import math

from castwise.ir import dtypes
from castwise.ir.dtypes import F32, U16, U32, U64
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas import Formula, elementary, floats


def _with_lanes_apart(function: Formula) -> Formula:
    """For a built-in that gets the small lanes of a vector wrong when another lane is large."""

    def formula(x: Value) -> Value:
        large = ~(abs(x) < 2.0**16)
        return fn.where(fn.unlikely(large), function(x), function(fn.where(large, 0, x)))

    return formula


def _power_of_normals(x: Value, y: Value) -> Value:
    """For a `pow` in which a base that is not a normal number spoils other lanes."""
    special = ~fn.isfinite(x) | (x == 0)
    subnormal = abs(x) < float(dtypes.finfo(x.dtype).smallest_normal)
    result = fn.power(fn.where(special, 1, fn.where(subnormal, x * 2.0**64, x)), y)
    rare = fn.power(fn.where(special, x, 0), y)
    rare = fn.where(special, rare, result * fn.power(2.0**-64, y))
    return fn.where(fn.unlikely(special | subnormal), rare, result)


def _exp_to_the_end(x: Value) -> Value:
    """For a float64 `exp` that overflows a little early."""
    return fn.exp(fn.where(x > 709, x - 1, x)) * fn.where(x > 709, math.e, x.like(1))


def _exact_hypot(x: Value, y: Value) -> Value:
    """For a `hypot` that can fall short of a whole number, which `astype(int)` then loses."""
    larger = fn.fmax(abs(x), abs(y))
    extreme = (larger > 2.0**400) | ((larger < 2.0**-400) & (larger != 0))
    return fn.where(fn.unlikely(extreme), fn.hypot(x, y), fn.sqrt(x * x + y * y))


def _exact_log2(x: Value) -> Value:
    """For a `log2` that does the same at a power of two."""
    result = fn.log2(x)
    return fn.where(x.bitcast(U64) << 12 == 0, fn.rint(result), result)


def _gammaln(x: Value) -> Value:
    """C's is inf at -inf, where SciPy's is -inf. Rusticl's is also inf just below zero."""
    result = fn.where(fn.unlikely(abs(x) < 2.0**-55), -fn.log(abs(x)), fn.gammaln(x))
    return fn.where(x == -math.inf, x, result)


# These four are for a driver that simplifies `x * 0`, `x + 0`, `0 / x` and even `x / 0` as if there
# were no NaN, infinity or negative zero. They work on the bits, which it leaves alone.
_SIGN = 0x80000000


def _signed_zero(x: Value, y: Value) -> Value:
    return ((x.bitcast(U32) ^ y.bitcast(U32)) & _SIGN).bitcast(F32)


def _is_positive_zero(x: Value) -> bool:
    return x.constant == 0 and math.copysign(1, x.constant.real) > 0


def _add(x: Value, y: Value) -> Value:
    if not (_is_positive_zero(x) or _is_positive_zero(y)):
        return x + y
    bits = (y if _is_positive_zero(x) else x).bitcast(U32)
    return fn.where(bits == _SIGN, 0, bits).bitcast(F32)


def _subtract(x: Value, y: Value) -> Value:
    return x + -y if 0 in (x.constant, y.constant) else x - y


def _multiply(x: Value, y: Value) -> Value:
    if 0 not in (x.constant, y.constant):
        return x * y
    return fn.where(fn.isfinite(y if x.constant == 0 else x), _signed_zero(x, y), math.nan)


def _divide(x: Value, y: Value) -> Value:
    if y.constant == 0:
        return x * math.copysign(math.inf, y.constant.real)
    return fn.where(abs(y) > 0, _signed_zero(x, y), math.nan) if x.constant == 0 else x / y


_REBIAS = (127 - 15) << 23


def _decode_f16(stored: Value) -> Value:
    bits = stored.astype(U32)
    size = bits & 0x7FFF
    wide = fn.where(size < 0x7C00, (size << 13) + _REBIAS, (size << 13) | 0x7F800000)
    wide = fn.where(size < 0x400, (size.astype(F32) * 2.0**-24).bitcast(U32), wide)
    return (wide | ((bits ^ size) << 16)).bitcast(F32)


def _encode_f16(x: Value) -> Value:
    size = abs(x).bitcast(U32)
    normal = fn.minimum((size - _REBIAS + 0xFFF + ((size >> 13) & 1)) >> 13, 0x7C00)
    subnormal = (abs(x) + 0.5).bitcast(U32) & 0x7FF  # an ulp of 0.5 is the least float16
    narrow = fn.where(x != x, 0x7E00, fn.where(abs(x) < 2.0**-14, subnormal, normal))
    return (narrow | ((x.bitcast(U32) >> 16) & 0x8000)).astype(U16)


EVERY_DRIVERS_FAULTS = ("gammaln.f32", "gammaln.f64")

WORKAROUNDS: dict[str, Formula] = {
    **dict.fromkeys(EVERY_DRIVERS_FAULTS, _gammaln),
    **{f"{name}.f32": _with_lanes_apart(getattr(fn, name)) for name in ("sin", "cos", "tan")},
    "add.f32": _add,
    "subtract.f32": _subtract,
    "multiply.f32": _multiply,
    "divide.f32": _divide,
    "decode_f16.u16": _decode_f16,
    "encode_f16.f32": _encode_f16,
    "exp.f32": elementary.exp,
    "exp.f64": _exp_to_the_end,
    "fmod.f32": floats.fmod,
    "fmod.f64": floats.fmod,
    "hypot.f64": _exact_hypot,
    "log2.f64": _exact_log2,
    "nextafter.f32": floats.nextafter,
    "power.f64": _power_of_normals,
}
"""By the words of `Target.faults`. Within one of these, its op is the driver's own."""
