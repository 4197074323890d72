"""`hoist-gathers`: picks a few elements first, and then computes only those."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.dialects.function import set_sizes, sizes_of
from castwise.ir import extents
from castwise.ir.interfaces import Pointwise
from castwise.ir.op import Op
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.builder import Value
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.rewriter import Rewriter, all_ops

_FEWER = 4
"""A table is computed whole, unless it has this many times more elements than are picked."""
_MOST_OPS = 24


def _behind_views(value: SSAValue) -> tuple[SSAValue, list[array.AliasOp]]:
    """What `value` is a view of, and the views from that on."""
    views: list[array.AliasOp] = []
    while isinstance(op := value.owner, array.AliasOp):
        value, views = op.source, [op, *views]
    return value, views


def _is_of_formula(op: Op) -> bool:
    return isinstance(op, array.GatherOp) and isinstance(
        _behind_views(op.source)[0].owner, Pointwise
    )


class _Hoister(Rewriter):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.sizes = sizes_of(function)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, array.GatherOp) and _is_of_formula(op) and self._gains(op):
            return [self._picked(op, op.source, [])]
        return super().rewrite(op, operands)

    def _is_larger(self, value: SSAValue, gather: array.GatherOp) -> bool:
        have, picked = (extents.product(type_of(each).shape) for each in (value, gather.result))
        if self.sizes.moves(have, picked) or not self.sizes.is_large(have):
            return False
        return self.sizes.exceeds(have - _FEWER * picked, 0)

    def _formula(self, value: SSAValue, gather: array.GatherOp) -> Op | None:
        """The op that gives `value`, if it is better applied to the picked elements."""
        op = value.owner
        if not isinstance(op, Pointwise) or op.regions or op.parent is not gather.parent:
            return None
        return op if self._is_larger(value, gather) else None

    def _gains(self, gather: array.GatherOp) -> bool:
        """Not if the formula is long, or more than one large table would still be stored."""
        pending, ops, stored = [gather.source], 0, set[SSAValue]()
        while pending and ops <= _MOST_OPS:
            value, views = _behind_views(pending.pop())
            if op := self._formula(value, gather):
                if op.operands[1:] and any(isinstance(view, array.ReshapeOp) for view in views):
                    return False  # an operand that is broadcast has no address there
                pending, ops = [*pending, *op.operands], ops + 1
            elif isinstance(value.owner, Op) and value.owner.parent is gather.parent:
                large = array.constant_of(value) is None and self._is_larger(value, gather)
                stored.update([value] * large)
        return 0 < ops <= _MOST_OPS and len(stored) <= 1

    def _picked(self, gather: array.GatherOp, old: SSAValue, later: list[array.AliasOp]) -> Value:
        """The elements that `gather` would take, if its table were the views `later` of `old`."""
        (old, views), shape = _behind_views(old), gather.type.shape
        if op := self._formula(old, gather):
            operands = [self._picked(gather, each, [*views, *later]) for each in op.operands]
            return super().rewrite(op, operands)[0]
        table = self.values[old]
        if table.constant is not None:
            return self.constant(table.constant, table.dtype, shape)
        for view in (*views, *later):
            table = self.one(
                type(view), [table], Tensor(table.dtype, view.type.shape), **view.settings
            )
        operands = [table, self.values[gather.indices]]
        return self.one(array.GatherOp, operands, Tensor(table.dtype, shape), **gather.settings)


@dataclass(frozen=True)
class HoistGathers(FunctionPass):
    """Moves a gather of few elements above the elementwise ops that make its table, which then need
    not be stored.

    Before: `array.gather` from `array.log %p`
    After:  `array.log` of an `array.gather` from `%p`
    """

    name = "hoist-gathers"

    def has_work(self, function: FuncOp) -> bool:
        return any(map(_is_of_formula, all_ops(function)))

    def run(self, function: FuncOp) -> None:
        hoister = _Hoister(function)
        hoister.run()
        set_sizes(function, hoister.sizes)
