"""Writes one block of a product as a CPU's thread runs it, on operands packed in its cache.

    for each chunk of the sum:
        pack the right operand's panels, each as wide as a tile
        for each strip of rows, as high as a tile:
            pack the left operand's strip
            for each panel: reduce a tile in vector registers, and join it to the block's totals
            after the last chunk: run the epilogue on the strip

Packing runs an operand's producers, and leaves the tile's loop the same for any strides. A product
that stages nothing is not packed: its tiles read the operands where they are.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor, type_of
from castwise.passes.schedule.products.product import Product, Side
from castwise.passes.schedule.products.runs import Runs, point_of
from castwise.passes.schedule.products.statements import Statements
from castwise.passes.schedule.products.terms import Position, Terms
from castwise.rewriting import analysis
from castwise.rewriting.loops import LoopBuilder, State

Finish: TypeAlias = Callable[[State, Position], None]
"""Takes the totals of one point."""


class Plan(NamedTuple):
    scalars: Side
    """The operand whose elements a tile takes one by one. Its variables are called rows here."""
    vectors: Side
    rows: Runs
    """The strips."""
    columns: Runs
    """The vectors."""
    across: int
    """The vectors of a panel."""
    strips: int = 1
    """The most in a block."""
    panels: int = 1
    depth: int = 0
    """The terms of a chunk. Where nothing is packed, 0 stands for all of them."""
    chunks: int = 1
    """Those of a work-item: 1 if one is enough, and otherwise those of a part, or 0 for all."""
    along_sum: int = 0
    """The width of the vectors in which a strip is packed along the sum, or 0 to go across."""
    by_lines: bool = False
    """Panels are packed term by term, and not vector by vector."""
    swapped: bool = False
    """The scalars are the right operand's."""

    @property
    def all_panels(self) -> Index:
        return extents.ceil_div(self.columns.number, self.across)


class Range(NamedTuple):
    first: Index
    size: Index


class Blocks:
    """It allocates its arrays where it is made, as ops of the kind `memory`."""

    def __init__(
        self,
        out: LoopBuilder,
        product: Product,
        plan: Plan,
        memory: type[kernel.LocalOp | kernel.PrivateOp],
    ) -> None:
        self.out, self.product, self.plan = out, product, plan
        self.do, self.terms = Statements(out), Terms(out, product)
        self.summed = self.do.renamed(product.summed)
        self.lanes, self.height = plan.columns.width, plan.rows.width
        self.panel = plan.across * self.lanes

        def arrays(values: Sequence[SSAValue], count: int) -> State:
            return [out.one(memory, (), Tensor(type_of(v).dtype, (count,))) for v in values]

        held = self.height * (1 if plan.chunks == 1 else plan.strips)
        self.strip = arrays(plan.scalars.staged, self.height * (plan.depth + plan.along_sum))
        self.panels = arrays(plan.vectors.staged, plan.depth * plan.panels * self.panel)
        self.totals = arrays(product.loop.results, held * plan.panels * self.panel)

    def block(
        self, batch: Position, part: Index, strips: Range, panels: Range, finish: Finish
    ) -> None:
        plan, length = self.plan, analysis.length(self.summed)
        before = part * plan.chunks
        count: Index = 1
        if plan.chunks != 1:  # an empty sum has one chunk, for its epilogue
            count = extents.maximum(extents.ceil_div(length, plan.depth) - before, 1)
            count = extents.minimum(count, plan.chunks) if plan.chunks else count
            self.out.for_each(strips.size * self.height * plan.panels * plan.across, self._clear)

        def chunk(number: Index) -> None:
            first = (before + number) * plan.depth
            size = length if plan.chunks == 1 else extents.minimum(plan.depth, length - first)
            span = Range(first, size)

            def strip(k: Index) -> None:
                run, held = strips.first + k, 0 if plan.chunks == 1 else k * self.height
                if self.strip:
                    self._pack_strip(batch, run, span)
                self.out.for_each(
                    panels.size, lambda p: self._tile(batch, run, held, panels, p, span)
                )
                self.out.branch(
                    [Condition(number, "==", count - 1)],
                    lambda: self._finish(batch, run, held, panels, finish),
                )

            if self.panels:
                self._pack_panels(batch, panels, span)
            self.out.for_each(strips.size, strip)

        self.out.for_each(count, chunk)

    def _clear(self, vector: Index) -> None:
        starts, first = self.terms.identities(), vector * self.lanes
        self.out.in_lanes(self.lanes, lambda lane: self.do.write(starts, self.totals, first + lane))

    def _operand(self, side: Side, position: Position, term: Index) -> State:
        return self.terms.operand(side, {**position, **point_of(self.summed, term)})

    def _vector(self, number: Index) -> Index:
        """The last vector fills the last panel."""
        if self.plan.across == 1:
            return number
        return extents.minimum(number, self.plan.columns.number - 1)

    def _pack_panels(self, batch: Position, panels: Range, span: Range) -> None:
        plan, do = self.plan, self.do

        def pack(panel: Index, within: Index, k: Index) -> None:
            vector = self._vector((panels.first + panel) * plan.across + within)
            at = (panel * plan.depth + k) * self.panel + within * self.lanes

            def one(lane: Index) -> None:
                position = {**batch, **plan.columns.point(vector, lane)}
                values = self._operand(plan.vectors, position, span.first + k)
                do.write(values, self.panels, at + lane)

            self.out.in_lanes(self.lanes, one)

        def vectors(body: Callable[[Index, Index], None]) -> None:
            self.out.for_each(
                panels.size, lambda p: self.out.for_each(plan.across, lambda v: body(p, v))
            )

        if plan.by_lines:
            self.out.for_each(span.size, lambda k: vectors(lambda p, v: pack(p, v, k)))
        else:
            vectors(lambda p, v: self.out.for_each(span.size, lambda k: pack(p, v, k)))

    def _in_strip(self, row: Index, k: Index) -> Index:
        """Along the sum, the last vector may start before its chunk, and so a row has a margin."""
        margin = self.plan.along_sum
        return row * (self.plan.depth + margin) + margin + k if margin else k * self.height + row

    def _pack_strip(self, batch: Position, run: Index, span: Range) -> None:
        plan, width, do = self.plan, self.plan.along_sum, self.do

        def one(row: Index, k: Index) -> None:
            position = {**batch, **plan.rows.point(run, row)}
            values = self._operand(plan.scalars, position, span.first + k)
            do.write(values, self.strip, self._in_strip(row, k))

        def vector(row: Index, number: Index) -> None:
            first = extents.minimum(number * width, span.size - width)
            self.out.in_lanes(width, lambda lane: one(row, first + lane))

        if width:
            count = extents.ceil_div(span.size, width)
            self.out.for_each(
                self.height, lambda row: self.out.for_each(count, lambda k: vector(row, k))
            )
        else:
            self.out.for_each(
                span.size, lambda k: self.out.in_lanes(self.height, lambda row: one(row, k))
            )

    def _tile(
        self, batch: Position, run: Index, held: Index, panels: Range, panel: Index, span: Range
    ) -> None:
        plan, product, do, width = self.plan, self.product, self.do, len(self.totals)
        cells = list(itertools.product(range(self.height), range(plan.across)))
        numbers = [(panels.first + panel) * plan.across + v for v in range(plan.across)]

        def reduce(lane: Index) -> None:
            rows = [{**batch, **plan.rows.point(run, row)} for row in range(self.height)]
            columns = [plan.columns.point(self._vector(number), lane) for number in numbers]

            def step(k: Index, term: Position, state: State) -> State:
                line = (panel * plan.depth + k) * self.panel + lane
                vectors = [do.read(self.panels, line + v * self.lanes) for v in range(plan.across)]
                after: State = []
                for row, position in enumerate(rows):
                    scalars = do.read(self.strip, self._in_strip(row, k))
                    for vector, column in zip(vectors, columns):
                        left, right = (vector, scalars) if plan.swapped else (scalars, vector)
                        total = state[len(after) : len(after) + width]
                        after += self.terms.add(total, left, right, {**position, **column, **term})
                return after

            starts = self.terms.identities() * len(cells)
            if plan.depth:
                found = self.out.count(
                    span.size,
                    starts,
                    lambda k, s: step(k, point_of(self.summed, span.first + k), s),
                )
            else:
                found = do.nested(self.summed, starts, lambda term, s: step(0, term, s))
            for number, (row, v) in enumerate(cells):
                at = ((held + row) * plan.panels + panel) * self.panel + v * self.lanes + lane
                total = found[number * width : (number + 1) * width]
                if plan.chunks != 1:
                    total = self.out.join(product.loop, do.read(self.totals, at), total)
                do.write(total, self.totals, at)

        self.out.in_lanes(self.lanes, reduce)

    def _finish(
        self, batch: Position, run: Index, held: Index, panels: Range, finish: Finish
    ) -> None:
        plan, do = self.plan, self.do
        first = panels.first * plan.across
        count = extents.minimum(panels.size * plan.across, plan.columns.number - first)
        skipped, rows = plan.rows.new(run)

        def vector(row: Index, number: Index) -> None:
            repeats, new = plan.columns.new(first + number)

            def one(lane: Index) -> None:
                at = (held + row) * plan.panels * self.panel + number * self.lanes + lane
                column = plan.columns.point(first + number, lane)
                finish(do.read(self.totals, at), {**batch, **plan.rows.point(run, row), **column})

            def whole() -> None:
                self.out.in_lanes(self.lanes, one)

            def singly() -> None:
                self.out.for_each(new, lambda k: one(repeats + k))

            if not plan.columns.straight:
                singly()
            elif analysis.depends_on_order(self.product.launch.block()):  # it must run only once
                self.out.branch([Condition(repeats, "==", 0)], whole, singly)
            else:
                whole()

        self.out.for_each(
            rows, lambda row: self.out.for_each(count, lambda k: vector(skipped + row, k))
        )
