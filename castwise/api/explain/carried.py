"""Finds the float64 in which `"stable"` carries values whose type is float32."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.dialects.function import float64_form, options_of, target_of
from castwise.ir import dtypes
from castwise.ir.interfaces import Control
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import type_of


def is_double(value: SSAValue) -> bool:
    return dtypes.is_double(type_of(value).dtype) and not type_of(value).weak


def dataflow(func: FuncOp) -> Iterator[tuple[Op, list[SSAValue], list[SSAValue]]]:
    """Each op with values that it makes and those that they come from, sources first.

    A loop or a branch comes once for each value that it hands on.
    """

    def through(block: Block) -> Iterator[tuple[Op, list[SSAValue], list[SSAValue]]]:
        for op in ops_of(block):
            if not isinstance(op, Control):
                yield op, list(op.operands), list(op.results)
                continue
            blocks = [region.block for region in op.regions]
            for inner in blocks:
                for start, argument in zip(op.operands, inner.args):
                    yield op, [start], [argument]
                yield from through(inner)
            for result, *ends in zip(op.results, *map(yielded, blocks)):
                yield op, ends, [result]

    return through(func.body.block)


def carried_values(func: FuncOp) -> set[SSAValue]:
    block = func.body.block
    if options_of(func).carried:
        return set(
            filter(is_double, [*block.args, *(v for _, _, made in dataflow(func) for v in made)])
        )
    found: set[SSAValue] = set()
    for op, sources, made in dataflow(func):
        if isinstance(op, array.CastOp):
            carries = op.why.data == array.CARRIED
        else:
            doubles = {v for v in sources if is_double(v) and array.constant_of(v) is None}
            carries = bool(doubles) and doubles <= found
        if carries:
            found.update(filter(is_double, made))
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
