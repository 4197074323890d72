"""`cheapen-math`: replaces costly ops by cheaper code that keeps within their error bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, Use

from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp
from castwise.dialects.function import float64_form, options_of, target_of
from castwise.ir import dtypes
from castwise.ir.dtypes import F16, F32, F64
from castwise.ir.op import Op
from castwise.ir.types import type_of
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas import elementary
from castwise.rewriting.formulas.integers import by_squaring
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter, all_ops

_IN_LOG2 = {"log": math.log(2), "log2": 1, "log10": math.log10(2)}
_COSTLY = ("divide", "power", "sin", "cos", "tanh", "exp", *_IN_LOG2)


def _is_costly(op: Op) -> bool:
    return (
        isinstance(op, ElementwiseOp) and op.row.name in _COSTLY and dtypes.is_float(op.type.dtype)
    )


def _rounded_to_half(function: FuncOp) -> set[Operation]:
    """The ops whose result is seen only after it is rounded to float16 or bfloat16."""
    found: set[Operation] = set()

    def hides_digits(use: Use) -> bool:
        user = use.operation
        if isinstance(user, array.CastOp):
            return dtypes.is_half(user.type.dtype)
        passes_on = ("where", "absolute", "negative")
        return isinstance(user, ElementwiseOp) and user.row.name in passes_on and user in found

    for op in reversed(list(all_ops(function))):
        if isinstance(op, ElementwiseOp) and (
            dtypes.is_half(op.type.dtype) or all(map(hides_digits, op.results[0].uses))
        ):
            found.add(op)
    return found


def _is_from_integer(value: Value) -> bool:
    """Then as a float32 it is finite, and neither tiny nor -0.0."""
    op = value.ssa.owner
    from_integer = isinstance(op, array.CastOp) and not dtypes.is_inexact(type_of(op.source).dtype)
    return from_integer and value.dtype == F32


def _is_shared_by_row(value: Value) -> bool:
    """Whether neighbouring elements are the same, so that work on it is done once for them."""
    op = value.ssa.owner
    if not isinstance(op, array.BroadcastOp):
        return False
    return type_of(op.source).shape[-1:] in ((), (1,)) and value.shape[-1] != 1


def _multiplied_out(x: Value, exponent: int) -> Value:
    if exponent == 0:
        return x.like(1)
    return by_squaring(x if exponent > 0 else 1 / x, abs(exponent), fn.multiply)


def _without_negative_infinity(x: Value) -> Value:
    """A fractional power of -inf is that of inf, where a root or a logarithm would be NaN."""
    return fn.where(x == -math.inf, math.inf, x)


def _unless(slow: Value, result: Value, beyond: Value) -> Value:
    return fn.where(fn.unlikely(beyond), slow, result)


class _Cheapener(Rewriter):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.target = target_of(function)
        self.fast_math = options_of(function).fast_math
        self.rounded_to_half = _rounded_to_half(function)
        self.native_double = float64_form(function) == "native"

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, ElementwiseOp) and _is_costly(op):
            dtype = op.type.dtype
            if (cheap := self._cheapen(op, dtype, operands)) is not None:
                return [cheap.astype(dtype)]
        return super().rewrite(op, operands)

    def _cheapen(
        self, op: ElementwiseOp, dtype: dtypes.DType, operands: list[Value]
    ) -> Value | None:
        name, x = op.row.name, operands[0].astype(dtypes.wide(dtype))
        rough = x.dtype == F32 and (self.fast_math or op in self.rounded_to_half)
        if all(operand.constant is not None for operand in operands):
            return None
        if name == "divide":
            return self._divide(*operands)
        if name == "power":
            y = operands[1].constant
            if y == 0.5 and dtype == x.dtype:  # NumPy's own shortcut; it differs at -0.0 and -inf
                return fn.sqrt(x)
            return self._power(x, y, rough) if isinstance(y, float) else None
        if not self.target.fma or (x.dtype == F64 and not self.native_double):
            return None
        if name in ("sin", "cos"):
            if dtype == F16:
                return elementary.sine_or_cosine_of_half(x, name == "cos")
            return _unless(self.apply(name, x), *elementary.sine_or_cosine(x, name == "cos"))
        if name == "tanh":
            return elementary.tanh(x) if self.target.cpu and x.dtype == F32 else None
        if not (rough and self.target.ptx):
            return None
        if name == "exp":
            return fn.exp2(x * math.log2(math.e))
        return elementary.native_log2(x) * _IN_LOG2[name]

    def _power(self, x: Value, y: float, rough: bool) -> Value | None:
        # Each product adds half an ulp, and a division's error is multiplied; pow may have 16.
        if -(4 if self.target.exact_division else 2) <= y <= 8 and (2 * y).is_integer():
            if y.is_integer():
                return _multiplied_out(x, int(y))
            base = _without_negative_infinity(x) + 0.0  # and without -0.0
            whole, root = _multiplied_out(base, int(y)), fn.sqrt(base)
            return whole * root if y > 0 else whole / root
        if x.dtype != F32 or not abs(y) <= 4 or y.is_integer():
            return None
        inline = self.target.cpu and self.target.fma  # there a built-in is a call
        if rough and not inline:
            log2 = fn.native_log2 if self.target.ptx else fn.log2
            return fn.exp2(log2(_without_negative_infinity(x)) * y)
        return _unless(fn.power(x, y), *elementary.constant_power(x, y, inline))

    def _divide(self, a: Value, b: Value) -> Value | None:
        number = b.constant
        moderate = isinstance(number, float) and 2.0**-14 <= abs(number) <= 2.0**14
        if isinstance(number, float) and moderate and abs(math.frexp(number)[0]) == 0.5:
            return a * (1 / number)
        if not (moderate or _is_shared_by_row(b)):
            return None
        exact = dtypes.wide(a.dtype)
        from_integer = _is_from_integer(a)
        a, b = a.astype(exact), b.astype(exact)
        if self.fast_math:
            return a * (1 / b)
        # A processor divides a whole vector in about the time of these few steps.
        if self.target.cpu or exact != F32 or not (self.target.fma and self.target.exact_division):
            return None
        safe = (abs(b) >= 2.0**-30) & (abs(b) <= 2.0**30)
        result = elementary.quotient(a, b, reciprocal := fn.where(safe, 1 / b, math.nan))
        if moderate and from_integer:
            return result
        # An overflow gives NaN, so this one test also finds that, and an unsafe divisor.
        beyond, near = ~(abs(result) >= 2.0**-60), a * reciprocal
        # Zeros are common, as behind a mask, and so are spared the division too.
        return _unless(_unless(a / b, near, beyond & ((a != 0) | (near != 0))), result, beyond)


@dataclass(frozen=True)
class CheapenMath(TargetedPass):
    """Multiplies out constant powers, shares work between divisions and between sin and cos, and
    computes a function only as accurately as a float16 result, or `fast_math`, needs.

    Before: `array.power %x, %three : f32`
    After:  `array.multiply` of `%x * %x` and `%x`
    """

    name = "cheapen-math"

    def has_work(self, function: FuncOp) -> bool:
        return any(map(_is_costly, all_ops(function)))

    def run(self, function: FuncOp) -> None:
        _Cheapener(function).run()
