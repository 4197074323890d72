"""Shares out the blocks of a product among a CPU's threads, and the parts of a long sum."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from xdsl.dialects.func import FuncOp

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import flatten
from castwise.ir.types import Tensor
from castwise.passes.schedule.products.blocks import Blocks, Plan, Range
from castwise.passes.schedule.products.product import Product
from castwise.passes.schedule.products.runs import point_of
from castwise.passes.schedule.products.statements import Statements
from castwise.passes.schedule.products.terms import Position, Terms
from castwise.rewriting import analysis
from castwise.rewriting.loops import LoopBuilder, State, traits

_ITEM_TERMS = 2**18
"""A work-item takes as many small products of a batch as have about so many terms."""
_WHY = "a long product runs in parts, which the next kernel joins"


def _even(count: Index, most: int) -> tuple[Index, Callable[[Index], Range]]:
    """How many even blocks of at most that size there are, and the range of each."""
    blocks = extents.ceil_div(count, most)
    size = extents.ceil_div(count, extents.maximum(blocks, 1))
    return blocks, lambda k: Range(k * size, extents.minimum(size, count - k * size))


class BlockLauncher(LoopBuilder):
    def __init__(self, function: FuncOp, product: Product, plan: Plan, strategy: str) -> None:
        super().__init__(function)
        self.product, self.plan, self.strategy = product, plan, strategy
        self.do, self.terms = Statements(self), Terms(self, product)

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        product, plan = self.product, self.plan
        self.location = product.loop.location
        batch, length = analysis.length(product.batch), analysis.length(product.summed)
        terms = extents.maximum(analysis.length((*product.rows, *product.columns)) * length, 1)
        together = extents.maximum(1, _ITEM_TERMS // terms) if product.batch else 1
        down, strips = _even(plan.rows.number, plan.strips)
        along, panels = _even(plan.all_panels, plan.panels)
        parts = extents.ceil_div(length, plan.chunks * plan.depth) if plan.chunks > 1 else 1
        room = (parts * analysis.length(op.over.data),)
        kept = product.loop.types if plan.chunks > 1 else []
        partial = [self.one(kernel.AllocOp, (), Tensor(tensor.dtype, room)) for tensor in kept]

        def body(group: Index, part: Index, row: Index, column: Index) -> None:
            blocks = Blocks(self, product, plan, kernel.LocalOp)

            def finish(totals: State, position: Position) -> None:
                if partial:
                    self.do.write(totals, partial, self._in_parts(part, position))
                else:
                    self.terms.finish(totals, position)

            def one(k: Index) -> None:
                position = point_of(product.batch, group * together + k)
                blocks.block(position, part, strips(row), panels(column), finish)

            left = batch - group * together
            self.for_each(extents.minimum(together, left) if product.batch else 1, one)

        fields = traits(op) | {"group": 1, "strategy": self.strategy, "wide": self._is_wide(op)}
        shape = [extents.ceil_div(batch, together), parts, down, along]
        self.launch(shape, body, **fields | ({"why": _WHY} if partial else {}))
        if partial:
            self._join_parts(op, partial, parts)

    def _is_wide(self, op: kernel.LaunchOp) -> bool:
        """Where a variable is the remainder of a count, an address has all that times a stride."""
        product = self.product
        amounts = [analysis.length(op.over.data), analysis.length(product.summed)]
        for over in (product.batch, product.rows, product.columns, product.summed):
            for (name, _), access in itertools.product(over[1:], analysis.accesses(op)):
                if (stride := extents.coefficient(access.at, name)) is None:
                    return True
                amounts += [sign * stride * analysis.length(over) for sign in (1, -1)]
        if not extents.names(*amounts) <= self.size_names:
            return True
        return op.wide.data or not all(map(self.sizes.fits_int32, dict.fromkeys(amounts)))

    def _in_parts(self, part: Index, position: Position) -> Index:
        over = self.product.launch.over.data
        at = flatten([position[name] for name, _ in over], [extent for _, extent in over])
        return part * analysis.length(over) + at

    def _join_parts(self, op: kernel.LaunchOp, partial: State, parts: Index) -> None:
        def body(*point: Index) -> None:
            position = dict(zip((name for name, _ in op.over.data), point))
            totals = self.loop(
                self.product.loop,
                self.terms.identities(),
                [parts],
                lambda part: self.do.read(partial, self._in_parts(part, position)),
            )
            self.terms.finish(totals, position)

        self.launch(self.extents_of(op.over.data), body, **traits(op) | {"strategy": "join"})
