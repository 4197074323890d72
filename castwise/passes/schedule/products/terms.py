"""Emits the parts of a product at any position: an operand, one term, and the epilogue."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue

from castwise.dialects.array import ElementwiseOp
from castwise.ir.dtypes import F32, F64
from castwise.ir.extents import Index
from castwise.ir.op import yielded
from castwise.ir.sizes import Condition
from castwise.passes.schedule.products.product import Product, Side
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import LoopBuilder, State

Position = Mapping[str, Index]
"""What the variables of the product's launch and loop stand for."""


def operands_of(value: SSAValue, name: str) -> Sequence[SSAValue]:
    """The operands of the elementwise op `name`, if that gives `value`, and otherwise none."""
    op = value.owner
    return op.operands if isinstance(op, ElementwiseOp) and op.row.name == name else ()


def plain_sums(product: Product) -> list[bool]:
    """For each result of the loop, whether its join is one addition."""
    join = product.loop.joining
    width = len(product.loop.results)
    return [
        set(operands_of(total, "add")) == {join.args[k], join.args[width + k]}
        for k, total in enumerate(yielded(join))
    ]


class Terms:
    def __init__(self, out: LoopBuilder, product: Product) -> None:
        self.out, self.product = out, product
        loop = product.loop
        self._fused = [
            loop.contracts.data and out.target.fma and plain and tensor.dtype in (F32, F64)
            for plain, tensor in zip(plain_sums(product), loop.types)
        ]

    def operand(self, side: Side, position: Position) -> State:
        """The values that `side` stages."""
        with self.out.assuming(position):
            self.out.rewrite_all(side.ops)
        return [self.out.values[value] for value in side.staged]

    def identities(self) -> State:
        """They are made anew, since they move with nothing."""
        constants = {identity.owner for identity in self.product.loop.identities}
        for op in reversed(self.product.fixed):
            if op in constants:
                constants.update(value.owner for value in op.operands)
        self.out.rewrite_all(op for op in self.product.fixed if op in constants)
        return [self.out.values[identity] for identity in self.product.loop.identities]

    def add(self, state: State, left: State, right: State, position: Position) -> State:
        """`state`, joined with the term of these staged values.

        Only a product that has `fixed` loads or index arithmetic in its pair looks at `position`.
        """
        out, product = self.out, self.product
        with out.assuming(position):
            out.rewrite_all(product.fixed)
            out.values.update(zip((*product.left.staged, *product.right.staged), left + right))
            out.rewrite_all(product.pair)
        items = yielded(product.loop.block())
        joined = out.join(product.loop, state, [out.values[item] for item in items])
        return [
            self._fma(total, item, negative=False) if fused else plain
            for fused, total, item, plain in zip(self._fused, state, items, joined)
        ]

    def _fma(self, total: Value, item: SSAValue, *, negative: bool) -> Value:
        """Adds a product, or a sum of products such as a part of a complex one, term by term."""
        values = self.out.values
        if item.owner in self.product.pair:
            if factors := operands_of(item, "multiply"):
                first, second = (values[factor] for factor in factors)
                return fn.fma(-first if negative else first, second, total)
            if factors := operands_of(item, "fma"):
                total = self._fma(total, factors[2], negative=negative)
                first, second = values[factors[0]], values[factors[1]]
                return fn.fma(-first if negative else first, second, total)
            if parts := operands_of(item, "negative"):
                return self._fma(total, parts[0], negative=not negative)
            for name, flips in (("add", False), ("subtract", True)):
                if parts := operands_of(item, name):
                    total = self._fma(total, parts[0], negative=negative)
                    return self._fma(total, parts[1], negative=negative != flips)
        return total - values[item] if negative else total + values[item]

    def finish(self, totals: State, position: Position, when: Sequence[Condition] = ()) -> None:
        """The epilogue, whose stores are made only if the conditions hold."""
        self.out.values.update(zip(self.product.loop.results, totals, strict=True))
        with self.out.assuming(position, when=when):
            self.out.rewrite_all(self.product.epilogue)
