"""Takes tangents forward through an `array.custom_vjp`, by the transpose of its rule."""

from __future__ import annotations

import collections
import functools

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.errors import DTypeError
from castwise.ir import dtypes
from castwise.ir.interfaces import Control, Copying, host_ops
from castwise.ir.op import Op, place_of
from castwise.passes.push_forward.pushes import Tangents, transposed
from castwise.rewriting.builder import Value
from castwise.rewriting.derivatives.paths import defined_by
from castwise.rewriting.graphs import closure
from castwise.rewriting.liveness import origins
from castwise.rewriting.renaming import Copier
from castwise.rewriting.steps import StepBuilder

_LINEAR = (
    "add",
    "subtract",
    "negative",
    "positive",
    "real",
    "imag",
    "complex",
    "conjugate",
    "where",
)
_HANDING_ON = (Control, Copying, array.FftOp, array.WatchOp, array.AttachOp, array.ShortcutOp)


def _is_linear_in(op: Op, moving: list[bool]) -> bool:
    if isinstance(op, array.ElementwiseOp):
        name = op.row.name
        scales = (name == "multiply" and sum(moving) == 1) or (name == "divide" and not moving[1])
        return scales or name in _LINEAR
    if isinstance(op, array.ContractOp | array.SparseProductOp):
        return sum(moving) == 1
    if isinstance(op, array.CombiningOp | array.ScatterOp):
        return op.kind.data in ("add", array.REPLACE)
    if isinstance(op, array.CastOp):
        return dtypes.is_inexact(op.type.dtype)
    return isinstance(op, _HANDING_ON)


def _has_linear_rule(op: array.CustomVjpOp) -> bool:
    users = collections.defaultdict[SSAValue, list[SSAValue]](list)
    for value in defined_by(op):
        for origin in origins(value):
            users[origin].append(value)
    moving = closure(list[SSAValue](op.block().args), users.__getitem__)
    uses = ((each, [v in moving for v in each.operands]) for each in host_ops(op.block()))
    return all(_is_linear_in(*use) for use in uses if any(use[1]))


def push_custom(builder: StepBuilder, op: array.CustomVjpOp, tangents: Tangents) -> list[Value]:
    """`tangents` are those of its arguments."""
    if not _has_linear_rule(op):
        raise DTypeError(
            "the backward rule of this custom_vjp function is not linear in its cotangent, so it "
            "has no forward mode; use cw.vjp, cw.jacobian or cw.hessian",
            place_of(op),
        )
    rule = functools.partial(Copier(builder, builder.fresh).inline, op.block())
    return transposed(builder, rule, op.types, tangents)
