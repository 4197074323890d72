"""The elementwise ops: one row each, with its type rule and its reference function.

A row's derivative is in `rewriting/derivatives/elementwise.py`. Its spelling is in
`rewriting/spelling.py`, or it has a formula in `rewriting/formulas`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy._core import umath

from castwise.dialects import promotion, special
from castwise.dialects.promotion import Loop, Mode, TypeRule, exact_rule
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, C64, F16, F32, F64, U16
from castwise.ir.types import Tensor


@dataclass(frozen=True)
class Elementwise:
    name: str
    arity: int
    rule: TypeRule
    reference: Callable[..., Any]
    """The op on NumPy arrays that already have the dtypes of its loop."""
    summary: str = ""
    internal: bool = False
    """Made only by passes that run after `differentiate`."""

    @property
    def operands(self) -> tuple[str, ...]:
        """The names of its op's operands."""
        if self.name == "where":
            return "condition", "chosen", "otherwise"
        return (("operand",), ("lhs", "rhs"), ("first", "second", "third"))[self.arity - 1]

    def resolve(self, operands: Sequence[Tensor], mode: Mode) -> Loop:
        return promotion.resolve(self.name, self.rule, operands, mode)

    def evaluate(self, operands: list[Any], dtype: dtypes.DType) -> Any:
        # complex32 is complex64 rounded. ml_dtypes' own loops have C++'s special values.
        operands = [x.astype(C64) if dtypes.is_complex32(x.dtype) else x for x in operands]
        with np.errstate(all="ignore"):
            return dtypes.cast(self.reference(*operands), dtype)


_UFUNCS = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_count
    bitwise_or bitwise_xor cbrt ceil conjugate copysign cos cosh deg2rad divide equal exp exp2 expm1
    fabs floor floor_divide fmax fmin fmod gcd greater greater_equal heaviside hypot
    invert isfinite isinf isnan lcm ldexp left_shift less less_equal log log10 log1p log2 logaddexp
    logaddexp2 logical_and logical_not logical_or logical_xor maximum minimum multiply negative
    nextafter not_equal positive rad2deg remainder right_shift rint sign signbit sin sinh
    spacing sqrt square subtract tan tanh trunc
"""
COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def _ufunc(
    name: str, ufunc: np.ufunc, output: int = 0, reference: Callable[..., Any] | None = None
) -> Elementwise:
    summary = f"`np.{ufunc.__name__}`"
    if ufunc.nout > 1:
        summary = f"Result {output} of {summary}"
        reference = lambda *operands: ufunc(*operands)[output]  # noqa: E731
    rule = promotion.ufunc_rule(ufunc, output)
    return Elementwise(name, ufunc.nin, rule, reference or ufunc, summary)


def _special(name: str, arity: int, function: Callable[..., Any]) -> Elementwise:
    def reference(*operands: Any) -> Any:
        return function(*(np.asarray(operand, F64) for operand in operands))

    return Elementwise(name, arity, promotion.special_rule, reference, f"`scipy.special.{name}`")


def _internal(
    name: str, reference: Callable[..., Any], summary: str, *loops: tuple[dtypes.DType, ...]
) -> Elementwise:
    return Elementwise(name, len(loops[0]) - 1, exact_rule(*loops), reference, summary, True)


def _gammaln(x: float) -> float:
    try:
        return x if x == -math.inf else math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _logit(p: Any) -> Any:
    return np.where(abs(p - 0.5) < 0.25, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p)))


def _power(base: Any, exponent: Any) -> Any:
    # The frontend raises for a negative integer exponent, so the value there is never seen.
    return np.power(base, np.maximum(exponent, 0) if exponent.dtype.kind == "i" else exponent)


def _reciprocal(x: Any) -> Any:
    # NumPy casts 1.0 / x, so for an integer 0 it leaves the answer to the processor.
    return 1 / x if x.dtype.kind in "iu" else np.reciprocal(x)


def _complex(real: Any, imaginary: Any) -> Any:
    parts = np.stack(np.broadcast_arrays(real, imaginary), axis=-1)
    return parts.view(dtypes.complex_of(parts.dtype))[..., 0]


def _bfloat16_bits(x: Any) -> Any:
    return x.astype(dtypes.named("bf16")).view(U16)


def _fma(a: Any, b: Any, c: Any) -> Any:
    if a.dtype == F32:
        product = a.astype(F64) * b
        total = product + c
        kept = total - product
        lost = (product - (total - kept)) + (c - kept)
        # Rounded to odd, so that rounding again to float32 is the only rounding that counts.
        nudge = (abs(lost) > 0) & (np.asarray(total).view(np.int64) % 2 == 0)
        return np.where(nudge, np.nextafter(total, np.copysign(np.inf, lost)), total)

    def halves(x: Any) -> tuple[Any, Any]:
        mantissa, exponent = np.frexp(x.astype(np.longdouble))
        high = np.ldexp(np.rint(mantissa * 2**26), exponent - 26)
        return high, x - high

    # Products of halves are exact, so the digits that survive a cancellation are all there.
    (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
    exact = a_high * b_high + c + (a_high * b_low + a_low * b_high) + a_low * b_low
    return np.where(np.isfinite(exact) & (exact != 0), exact, a.astype(np.longdouble) * b + c)


def _multiply_high(a: Any, b: Any) -> Any:
    (a1, a0), (b1, b0) = divmod(a, 2**32), divmod(b, 2**32)
    middle = a1 * b0 + (a0 * b0 >> 32)
    return a1 * b1 + (middle >> 32) + (a0 * b1 + middle % 2**32 >> 32)


def _truncated_quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


_INTEGERS = [(dtype,) * 3 for dtype in dtypes.NUMPY_DTYPES if dtypes.is_integer(dtype)]
_FLOATS = (F32, F64)

OPS: dict[str, Elementwise] = {
    row.name: row
    for row in (
        *(_ufunc(name, getattr(np, name)) for name in _UFUNCS.split()),
        _ufunc("power", np.power, reference=_power),
        _ufunc("float_power", np.float_power, reference=np.power),
        _ufunc("reciprocal", np.reciprocal, reference=_reciprocal),
        _ufunc("clip", umath.clip),  # type: ignore[attr-defined]
        _ufunc("modf_fraction", np.modf, 0),
        _ufunc("modf_whole", np.modf, 1),
        _ufunc("frexp_mantissa", np.frexp, 0),
        _ufunc("frexp_exponent", np.frexp, 1),
        Elementwise("where", 3, promotion.where_rule, np.where, "`np.where`"),
        Elementwise("real", 1, promotion.part_rule, np.real, "The real part"),
        Elementwise("imag", 1, promotion.part_rule, np.imag, "The imaginary part"),
        Elementwise(
            "complex", 2, promotion.complex_rule, _complex, "A complex number from its parts"
        ),
        _special("erf", 1, special.each(math.erf)),
        _special("erfc", 1, special.each(math.erfc)),
        _special("gammaln", 1, special.each(_gammaln)),
        _special("expit", 1, lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))),
        _special("logit", 1, _logit),
        _special("xlogy", 2, lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y))),
        *(_special(name, 1, function) for name, function in special.FUNCTIONS.items()),
        _internal("fma", _fma, "`a * b + c`, rounded once", *((t,) * 4 for t in _FLOATS)),
        _internal("c_divide", _truncated_quotient, "C's `/`, where it is defined", *_INTEGERS),
        _internal("multiply_high", _multiply_high, "The high word of a product", (dtypes.U64,) * 3),
        _internal("c_shift_left", np.left_shift, "`<<` by less than the width", *_INTEGERS),
        _internal("c_shift_right", np.right_shift, "`>>` by less than the width", *_INTEGERS),
        _internal(
            "unlikely", np.copy, "Its operand, with a hint that it is seldom true", (BOOL,) * 2
        ),
        _internal("native_log2", np.log2, "`log2`, to the device's own accuracy", (F32, F32)),
        _internal("encode_f16", lambda x: x.astype(F16).view(U16), "float16 bits", (F32, U16)),
        _internal("encode_bf16", _bfloat16_bits, "bfloat16 bits, on NVIDIA alone", (F32, U16)),
        _internal("decode_f16", lambda x: x.view(F16), "The value of float16 bits", (U16, F32)),
    )
}
