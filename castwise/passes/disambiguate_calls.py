"""`disambiguate-calls`: leaves only ops that match exactly one overload of the target."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects.array import ElementwiseOp
from castwise.dialects.function import argument_types, target_of
from castwise.dialects.target import Target
from castwise.errors import IRError
from castwise.ir import dtypes
from castwise.ir.dtypes import F16, F64, DType
from castwise.ir.op import place_of
from castwise.rewriting import needs
from castwise.rewriting.builder import Operand, Value
from castwise.rewriting.formulas import formula_of
from castwise.rewriting.formulas.workarounds import EVERY_DRIVERS_FAULTS, WORKAROUNDS
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter, all_ops
from castwise.rewriting.spelling import spelling_of

_SPREAD_NAN = ("add", "subtract", "multiply", "divide", "fmod", "remainder", "floor_divide", "fma")


class _Disambiguator(Rewriter):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.faults = {*EVERY_DRIVERS_FAULTS, *target_of(function).faults.split()}
        if unknown := sorted(self.faults - WORKAROUNDS.keys()):
            raise IRError(
                f"the target's fault {unknown[0]!r} has no workaround; "
                f"there is one for {', '.join(WORKAROUNDS)}"
            )

    def apply(self, name: str, *operands: Operand) -> Value:
        values = self.coerce(name, operands)
        dtype = values[0].dtype
        if dtype == F16 or all(value.constant is not None for value in values):
            return super().apply(name, *values)
        if name in _SPREAD_NAN and any(value.constant != value.constant for value in values):
            # PoCL would find this NaN itself, and its `rint` or `floor` of one is then undefined.
            return values[0].like(math.nan)
        if name == "power" and dtypes.is_float(dtype) and values[0].constant == 2:
            return self.apply("exp2", values[1])  # `pow` need not give a power of two exactly
        if (fault := f"{name}.{dtypes.name_of(dtype)}") in self.faults:
            self.faults.remove(fault)
            result = WORKAROUNDS[fault](*values)
            self.faults.add(fault)
            return result
        if not spelling_of(name, values[-1].dtype) and (formula := formula_of(name, dtype)):
            return formula(*values)
        return super().apply(name, *values)


def _pass_that_removes(dtype: DType, target: Target) -> str | None:
    if dtypes.is_complex(dtype):
        return "legalize-complex"
    if dtype == F64 and not target.double:
        return "legalize-f64"
    return (
        "legalize-half" if dtypes.is_bfloat16(dtype) or (dtype == F16 and not target.half) else None
    )


def _check_types(function: FuncOp) -> None:
    target = target_of(function)
    typed = [(op, op.types) for op in all_ops(function)]
    for op, tensors in (*typed, (function, argument_types(function))):
        for tensor in tensors:
            if needed := _pass_that_removes(tensor.dtype, target):
                raise IRError(
                    f"target {target.name} has no {tensor}; run {needed} before disambiguate-calls",
                    place_of(op),
                )


def _check_spellings(function: FuncOp) -> None:
    for op in all_ops(function):
        if isinstance(op, ElementwiseOp) and not spelling_of(op.row.name, op.inputs[-1].dtype):
            hint = "; run legalize-half first" if op.inputs[0].dtype == F16 else ""
            raise op.error(f"has no overload for {op.inputs[0].dtype.name}{hint}")


@dataclass(frozen=True)
class DisambiguateCalls(TargetedPass):
    """Expands each op that OpenCL C lacks, or defines otherwise than NumPy, into ops that it has.

    Before: `array.maximum %a, %b : f32`
    After:  `array.where` of `%a > %b` or `%a != %a`, because `fmax` would drop a NaN
    """

    name = "disambiguate-calls"
    needs = (needs.BOUND_SCALARS, needs.FOLDS)

    def run(self, function: FuncOp) -> None:
        _check_types(function)
        _Disambiguator(function).run()
        _check_spellings(function)
