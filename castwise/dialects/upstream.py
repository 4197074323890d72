"""MLIR's own dialects, as xDSL has them: which functions are written in them."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp, ReturnOp

from castwise.ir.attributes import TensorType
from castwise.ir.op import Op


def is_upstream(function: FuncOp) -> bool:
    """Whether nothing in its signature or its outermost ops is castwise's, and something is not."""
    if "array.level" in function.attributes:
        return False
    types = [*function.function_type.inputs, *function.function_type.outputs]
    if any(isinstance(each, TensorType) for each in types):
        return False
    ops = [op for block in function.body.blocks for op in block.ops]
    foreign = bool(types) or not ops or not all(isinstance(op, ReturnOp) for op in ops)
    return foreign and not any(isinstance(op, Op) for op in ops)
