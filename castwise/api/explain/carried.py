"""Finds the float64 in which `"stable"` carries values whose type is float32."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.dialects.function import float64_form, options_of, target_of
from castwise.ir import dtypes
from castwise.ir.op import ops_of
from castwise.ir.types import type_of


def is_double(value: SSAValue) -> bool:
    return dtypes.is_double(type_of(value).dtype) and not type_of(value).weak


def carried_values(func: FuncOp) -> set[SSAValue]:
    block = func.body.block
    if options_of(func).carried:
        return set(filter(is_double, [*block.args, *(r for op in block.ops for r in op.results)]))
    found: set[SSAValue] = set()
    for op in ops_of(block):
        if isinstance(op, array.CastOp):
            carries = op.why.data == array.CARRIED
        else:
            doubles = {v for v in op.operands if is_double(v) and array.constant_of(v) is None}
            carries = bool(doubles) and doubles <= found
        if carries:
            found.update(filter(is_double, op.results))
    return found


def carrier(func: FuncOp) -> str:
    """What holds a carried value on the function's target."""
    form, mode = float64_form(func), options_of(func).fp64
    if form == "native":
        return "float64"
    cause = f'fp64="{mode}"' if target_of(func).double else f"{target_of(func).name} has no double"
    if form == "emulate":
        return f"pairs of float32 ({cause})"
    return f"float32 only, like the function's own float64 ({cause})"
