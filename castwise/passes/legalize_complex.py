"""`legalize-complex`: leaves only real arithmetic, in the precision of the complex operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects.array import ElementwiseOp
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, DType, Number
from castwise.rewriting import needs
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.conversion import Conversion, Parts, uses_dtype
from castwise.rewriting.formulas import complex_arithmetic as arithmetic
from castwise.rewriting.formulas import complex_functions as functions
from castwise.rewriting.formulas.complex_arithmetic import (
    Complex,
    is_nan,
    is_true,
    less_equal,
    where,
)
from castwise.rewriting.function_pass import FunctionPass

_ON_PARTS: dict[str, Callable[..., Complex | Value]] = {
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "positive": lambda z: z,
    "negative": lambda z: -z,
    "conjugate": lambda z: Complex(z.re, -z.im),
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "rint": lambda z: Complex(fn.rint(z.re), fn.rint(z.im)),
}
"""These round each part at most once, so complex32 need not be widened for them."""

COMPLEX_FORMULAS: dict[str, Callable[..., Complex | Value]] = {
    **_ON_PARTS,
    "multiply": lambda a, b: a * b,
    "square": lambda z: z * z,
    "divide": arithmetic.divide,
    "reciprocal": arithmetic.reciprocal,
    "absolute": arithmetic.absolute,
    "sign": arithmetic.sign,
    "isnan": is_nan,
    "isinf": arithmetic.is_infinite,
    "isfinite": arithmetic.is_finite,
    "logical_and": lambda a, b: is_true(a) & is_true(b),
    "logical_or": lambda a, b: is_true(a) | is_true(b),
    "logical_xor": lambda a, b: is_true(a) ^ is_true(b),
    "logical_not": lambda z: ~is_true(z),
    "equal": arithmetic.equal,
    "not_equal": lambda a, b: ~arithmetic.equal(a, b),
    "less": arithmetic.less,
    "less_equal": less_equal,
    "greater": lambda a, b: arithmetic.less(b, a),
    "greater_equal": lambda a, b: less_equal(b, a),
    "maximum": lambda a, b: where(is_nan(a) | less_equal(b, a), a, b),
    "minimum": lambda a, b: where(is_nan(a) | less_equal(a, b), a, b),
    "fmax": lambda a, b: where(is_nan(b) | less_equal(b, a), a, b),
    "fmin": lambda a, b: where(is_nan(b) | less_equal(a, b), a, b),
    "clip": arithmetic.clip,
    "power": functions.power,
    "float_power": functions.power,
    "sqrt": functions.sqrt,
    "exp": functions.exp,
    "exp2": functions.exp2,
    "expm1": functions.expm1,
    "log": functions.log,
    "log1p": functions.log1p,
    "log2": lambda z: functions.log(z).scaled(math.log2(math.e)),
    "log10": lambda z: functions.log(z).scaled(math.log10(math.e)),
    **{
        name: getattr(functions, name)
        for circular in ("sin", "cos", "tan")
        for name in (circular, f"{circular}h", f"arc{circular}", f"arc{circular}h")
    },
}


class _Splitter(Conversion):
    def is_illegal(self, dtype: DType) -> bool:
        return dtypes.is_complex(dtype)

    def part_types(self, dtype: DType) -> Sequence[DType]:
        return [dtypes.real_of(dtype)] * 2

    def split(self, number: Number, dtype: DType) -> Sequence[Number]:
        return [number.real, number.imag]

    def compute(self, op: ElementwiseOp, operands: list[Parts]) -> Parts:
        name = op.row.name
        if name == "complex":
            return [parts[0] for parts in operands]
        dtype = operands[0][0].dtype
        dtype = dtype if name in _ON_PARTS else dtypes.wide(dtype)
        numbers = [Complex(re.astype(dtype), im.astype(dtype)) for re, im in operands]
        result = COMPLEX_FORMULAS[name](*numbers)
        parts = [result.re, result.im] if isinstance(result, Complex) else [result]
        return [part.astype(dtypes.real_of(op.type.dtype)) for part in parts]

    def convert(self, value: Parts, source: DType, result: DType) -> Parts:
        if result == BOOL:
            return [is_true(Complex(*value))]
        re = value[0].astype(dtypes.real_of(result))
        if not dtypes.is_complex(result):
            return [re]
        return [re, value[1].astype(re.dtype) if dtypes.is_complex(source) else re.like(0)]


@dataclass(frozen=True)
class LegalizeComplex(FunctionPass):
    """Splits each complex value into its two parts. complex32 is computed in float32.

    Before: `array.exp %z : c64[n]`
    After:  `exp(x) * cos(y)` and `exp(x) * sin(y)` in f32, on two views of `%z : f32[n, 2]`
    """

    name = "legalize-complex"
    needs = (needs.ONE_WAY, needs.BUTTERFLIES, needs.FOLDS, needs.PUTS)

    def has_work(self, function: FuncOp) -> bool:
        return uses_dtype(function, dtypes.is_complex) is not None

    def run(self, function: FuncOp) -> None:
        _Splitter(function).run()
