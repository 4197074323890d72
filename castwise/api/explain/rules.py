"""Says in words which rule is behind a conversion that the user did not write."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp
from castwise.dialects.promotion import Mode, common_rule, describe
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, F16, DType
from castwise.ir.op import Op
from castwise.ir.types import Tensor, type_of

_TAGGED = {
    "wide": "the steps of a reduction stay wide, and its result is rounded once",
    "assignment": "a value takes the dtype of the array that it is stored in",
    "scipy": "SciPy picks this loop for these operands",
}


class ExplainedCast(NamedTuple):
    source: Tensor
    result: DType
    rule: str

    def __str__(self) -> str:
        return f"{describe(self.source)} -> {self.result.name}: {self.rule}"


def conversions(op: Op, mode: Mode) -> Iterator[ExplainedCast]:
    if isinstance(op, array.CastOp) and op.why.data:
        yield ExplainedCast(type_of(op.source), op.type.dtype, _tagged_rule(op, mode))
    elif isinstance(op, ElementwiseOp):
        wanted, by_numpy = (op.row.resolve(op.inputs, each).inputs for each in (mode, Mode()))
        for operand, dtype, numpy in zip(op.inputs, wanted, by_numpy):
            if operand.weak or operand.dtype != dtype:
                yield ExplainedCast(operand, dtype, _promotion_rule(op, operand, dtype, numpy))
    elif isinstance(op, array.ReduceOp | array.ScanOp) and op.kind.data in array.REORDERABLE:
        source, result = type_of(op.source), op.type.dtype
        if source.dtype != result:
            yield ExplainedCast(source, result, "elements are converted to the reduction's dtype")
        if dtypes.wide(result) != result:
            yield ExplainedCast(Tensor(result), dtypes.wide(result), _TAGGED["wide"])


def _tagged_rule(op: array.CastOp, mode: Mode) -> str:
    """The rule behind a cast: one that its dtypes show, or else the vaguer text of its `why`."""
    if op.why.data in _TAGGED:
        return _TAGGED[op.why.data]
    source, result = type_of(op.source).dtype, op.type.dtype
    if op.why.data == array.CARRIED:
        if dtypes.is_double(result):
            return 'promotion="stable" narrows types, not information'
        return "a value that was carried wide is rounded once, to its own type"
    if dtypes.is_integer(result) and result.itemsize == 8 and not dtypes.is_inexact(source):
        return "NumPy widens small integers and bool in a sum, a product or an index"
    if result == mode.working and not dtypes.is_inexact(source):
        name = "NumPy's default float" if mode.name == "numpy" else "the working float"
        return f"the function computes with floats, and takes {name}"
    return op.why.data


def _promotion_rule(op: ElementwiseOp, operand: Tensor, dtype: DType, numpy: DType) -> str:
    name = op.row.name
    if dtype == BOOL:
        return f"{name} takes any number but zero as true"
    if dtype != numpy:
        kept = "float32 for 8-bit operands" if numpy == F16 else "the working float"
        return f'promotion="stable" uses {kept}, and does not invent {numpy.name}'
    peers = op.inputs[1:] if name == "where" else op.inputs
    given = " and ".join(dict.fromkeys(map(describe, peers)))
    try:
        common = common_rule(peers).output
    except TypeError:  # float16 with bfloat16 has a loop, but no common type
        common = dtype
    if common != dtype:
        return f"{name} does not compute in {common.name}, so NumPy's rule widens it"
    if operand.weak and any(peer.dtype == dtype and not peer.weak for peer in peers):
        return "a Python number takes the dtype of the array that it meets"
    return f"NumPy's common dtype of {given}"
