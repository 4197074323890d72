"""Elementwise ops in terms of simpler ones. A formula may use any op that has another."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from castwise.ir import dtypes
from castwise.ir.dtypes import DType
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas import floats, integers, special

Formula: TypeAlias = Callable[..., Value]


def _same(x: Value) -> Value:
    return x


def _truth(value: bool) -> Formula:
    return lambda x: x.builder.constant(value, dtypes.BOOL, x.shape)


def _is_true(x: Value) -> Value:
    return x if x.dtype == dtypes.BOOL else x != 0


FORMULAS: dict[str, dict[str, Formula]] = {
    "positive": {"iuf": _same},
    "conjugate": {"iuf": _same},
    "square": {"iuf": lambda x: x * x},
    "add": {"b": lambda a, b: a | b},
    "multiply": {"b": lambda a, b: a & b},
    "equal": {"b": lambda a, b: ~(a ^ b)},
    "not_equal": {"b": lambda a, b: a ^ b},
    "less": {"b": lambda a, b: ~a & b},
    "less_equal": {"b": lambda a, b: ~a | b},
    "greater": {"b": lambda a, b: a & ~b},
    "greater_equal": {"b": lambda a, b: a | ~b},
    "logical_and": {"biuf": lambda a, b: _is_true(a) & _is_true(b)},
    "logical_or": {"biuf": lambda a, b: _is_true(a) | _is_true(b)},
    "logical_xor": {"biuf": lambda a, b: _is_true(a) ^ _is_true(b)},
    "logical_not": {"biuf": lambda x: ~_is_true(x)},
    "maximum": {"b": lambda a, b: a | b, "f": floats.maximum},
    "minimum": {"b": lambda a, b: a & b, "f": floats.minimum},
    "fmax": {"biu": fn.maximum},
    "fmin": {"biu": fn.minimum},
    "clip": {"biuf": lambda x, low, high: fn.minimum(high, fn.maximum(low, x))},
    "absolute": {"bu": _same, "i": lambda x: fn.where(x < 0, -x, x)},
    "fabs": {"f": abs},
    "sign": {"i": lambda x: fn.clip(x, -1, 1), "u": lambda x: fn.minimum(x, 1), "f": floats.sign},
    **{name: {"biu": _same} for name in ("floor", "ceil", "trunc")},
    "isfinite": {"biu": _truth(True)},
    "isinf": {"biu": _truth(False)},
    "isnan": {"biu": _truth(False)},
    "floor_divide": {"iu": integers.floor_divide, "f": floats.floor_divide},
    "remainder": {"iu": integers.remainder, "f": floats.remainder},
    "fmod": {"iu": integers.fmod},
    "reciprocal": {"iu": integers.reciprocal, "f": lambda x: 1 / x},
    "power": {"iu": integers.power},
    "float_power": {"f": fn.power},
    "left_shift": {"iu": integers.left_shift},
    "right_shift": {"iu": integers.right_shift},
    "bitwise_count": {"i": lambda x: fn.bitwise_count(integers.magnitude(x))},
    "gcd": {"iu": integers.gcd},
    "lcm": {"iu": integers.lcm},
    "deg2rad": {"f": floats.deg2rad},
    "rad2deg": {"f": floats.rad2deg},
    "heaviside": {"f": floats.heaviside},
    "logaddexp": {"f": floats.logaddexp},
    "logaddexp2": {"f": floats.logaddexp2},
    "modf_whole": {"f": fn.trunc},
    "modf_fraction": {"f": floats.modf_fraction},
    "frexp_mantissa": {"f": lambda x: floats.frexp(x)[0]},
    "frexp_exponent": {"f": lambda x: floats.frexp(x)[1]},
    "ldexp": {"f": floats.ldexp_of_int64},
    "spacing": {"f": floats.spacing},
    "expit": {"f": floats.expit},
    "logit": {"f": floats.logit},
    "xlogy": {"f": floats.xlogy},
    **{name: {"f": formula} for name, formula in special.FUNCTIONS.items()},
}
"""For each op that OpenCL C cannot spell, its formula by the kind of its first operand."""


def formula_of(name: str, dtype: DType) -> Formula | None:
    """The formula for the op `name` whose first operand has this real dtype."""
    kind = dtypes.kind(dtype)
    return next((each for kinds, each in FORMULAS.get(name, {}).items() if kind in kinds), None)
