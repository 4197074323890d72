"""Writes a product as a CPU's thread runs it: block by block, on operands packed in its cache.

    for each chunk of the sum:
        pack the right operand's panels, each as wide as a tile
        for each strip of rows, as high as a tile:
            pack the left operand's strip
            for each panel: reduce a tile in vector registers, and join it to the block's totals
            after the last chunk: run the epilogue on the strip

Packing runs an operand's producers, and leaves the tile's loop the same for any strides.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import flatten
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor, type_of
from castwise.passes.schedule.products.product import Product, Side
from castwise.passes.schedule.products.runs import Runs, point_of
from castwise.passes.schedule.products.terms import Position, Terms
from castwise.rewriting import analysis
from castwise.rewriting.loops import LoopBuilder, State, traits

_ITEM_TERMS = 2**18
"""A work-item takes as many small products of a batch as have about so many terms."""
_WHY = "a long product runs in parts, which the next kernel joins"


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
    strips: int
    """The most in a block."""
    panels: int
    depth: int
    """The terms of a chunk."""
    chunks: int
    """Those of a work-item: 1 if one is enough, and otherwise those of a part, or 0 for all."""
    along_sum: int
    """The width of the vectors in which a strip is packed along the sum, or 0 to go across."""
    by_lines: bool
    """Panels are packed term by term, and not vector by vector."""


class _Range(NamedTuple):
    first: Index
    size: Index


def _blocks(count: Index, most: int) -> tuple[Index, Callable[[Index], _Range]]:
    """How many even blocks of at most that size there are, and the range of each."""
    blocks = extents.ceil_div(count, most)
    size = extents.ceil_div(count, extents.maximum(blocks, 1))
    return blocks, lambda k: _Range(k * size, extents.minimum(size, count - k * size))


class Packer(LoopBuilder):
    def __init__(self, function: FuncOp, product: Product, plan: Plan) -> None:
        super().__init__(function)
        self.product, self.plan, self.terms = product, plan, Terms(self, product)
        self.length = analysis.length(product.summed)
        self.lanes, self.height = plan.columns.width, plan.rows.width
        self.panel = plan.across * self.lanes
        self.strip: State = []
        self.panels: State = []
        self.totals: State = []
        self.parts: State = []

    def _each(self, count: Index, body: Callable[[Index], object]) -> None:
        def step(k: Index, state: State) -> State:
            body(k)
            return state

        self.count(count, [], step)

    def _in_lanes(self, width: int, body: Callable[[Index], object]) -> None:
        if width == 1:
            body(0)
            return
        with self.points([width], "j") as (over, (lane,)):
            block = self.statements(lambda: body(lane))
        self.emit(kernel.LoopOp, (), (), (block,), over=over, lanes=True)

    def _local(self, values: Sequence[SSAValue], count: int) -> State:
        return [self.one(kernel.LocalOp, (), Tensor(type_of(v).dtype, (count,))) for v in values]

    def _read(self, buffers: State, at: Index) -> State:
        return [self.one(kernel.LoadOp, (each,), Tensor(each.dtype), at=at) for each in buffers]

    def _write(self, values: State, buffers: State, at: Index) -> None:
        for value, buffer in zip(values, buffers, strict=True):
            self.store(value, buffer, at)

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        product, plan = self.product, self.plan
        batch, points = analysis.length(product.batch), analysis.length(op.over.data)
        terms = analysis.length((*product.rows, *product.columns, *product.summed))
        together = (
            extents.maximum(1, _ITEM_TERMS // extents.maximum(terms, 1)) if product.batch else 1
        )
        down, strips = _blocks(plan.rows.number, plan.strips)
        along, panels = _blocks(extents.ceil_div(plan.columns.number, plan.across), plan.panels)
        parts = extents.ceil_div(self.length, plan.chunks * plan.depth) if plan.chunks > 1 else 1
        if plan.chunks > 1:
            room = (parts * points,)
            self.parts = [
                self.one(kernel.AllocOp, (), Tensor(t.dtype, room)) for t in product.loop.types
            ]

        def body(group: Index, part: Index, row: Index, column: Index) -> None:
            held = self.height * (1 if plan.chunks == 1 else plan.strips)
            self.strip = self._local(
                plan.scalars.staged, self.height * (plan.depth + plan.along_sum)
            )
            self.panels = self._local(plan.vectors.staged, plan.depth * plan.panels * self.panel)
            self.totals = self._local(product.loop.results, held * plan.panels * self.panel)
            self._each(
                extents.minimum(together, batch - group * together) if product.batch else 1,
                lambda k: self._block(
                    point_of(product.batch, group * together + k), part, strips(row), panels(column)
                ),
            )

        fields = traits(op) | {"group": 1, "strategy": "packed", "wide": self._is_wide(op)}
        if self.parts:
            fields["why"] = _WHY
        self.launch([extents.ceil_div(batch, together), parts, down, along], body, **fields)
        if self.parts:
            self._join_parts(op, parts)

    def _is_wide(self, op: kernel.LaunchOp) -> bool:
        """Where a variable is the remainder of a count, an address has all that times a stride."""
        product = self.product
        amounts = [analysis.length(op.over.data), self.length]
        for over in (product.batch, product.rows, product.columns, product.summed):
            for (name, _), access in itertools.product(over[1:], analysis.accesses(op)):
                if (stride := extents.coefficient(access.at, name)) is None:
                    return True
                amounts += [sign * stride * analysis.length(over) for sign in (1, -1)]
        variables = {name for name, _ in (*op.over.data, *product.summed)}
        if extents.names(*amounts) & variables:
            return True
        return op.wide.data or not all(map(self.sizes.fits_int32, dict.fromkeys(amounts)))

    def _block(self, batch: Position, part: Index, strips: _Range, panels: _Range) -> None:
        plan, length = self.plan, self.length
        before, count = part * plan.chunks, extents.ceil_div(length, plan.depth)
        if plan.chunks == 1:
            count = 1
        else:  # an empty sum has one chunk, for its epilogue
            count = extents.maximum(count - before, 1)
            count = extents.minimum(count, plan.chunks) if plan.chunks else count
            self._clear(strips.size * self.height * plan.panels * plan.across)

        def chunk(number: Index) -> None:
            first = (before + number) * plan.depth
            span = _Range(
                first, length if count == 1 else extents.minimum(plan.depth, length - first)
            )

            def strip(k: Index) -> None:
                run, held = strips.first + k, 0 if plan.chunks == 1 else k * self.height
                self._pack_strip(batch, run, span)
                self._each(panels.size, lambda p: self._tile(batch, run, held, panels, p, span))
                self.branch(
                    [Condition(number, "==", count - 1)],
                    lambda: self._finish(batch, part, run, held, panels),
                )

            self._pack_panels(batch, panels, span)
            self._each(strips.size, strip)

        self._each(count, chunk)

    def _clear(self, vectors: Index) -> None:
        def clear(k: Index) -> None:
            starts, first = self.terms.identities(), k * self.lanes
            self._in_lanes(self.lanes, lambda lane: self._write(starts, self.totals, first + lane))

        self._each(vectors, clear)

    def _operand(self, side: Side, position: Position, term: Index) -> State:
        return self.terms.operand(side, {**position, **point_of(self.product.summed, term)})

    def _vector(self, number: Index) -> Index:
        """The last vector fills the last panel."""
        return extents.minimum(number, self.plan.columns.number - 1)

    def _pack_panels(self, batch: Position, panels: _Range, span: _Range) -> None:
        plan = self.plan

        def pack(panel: Index, within: Index, k: Index) -> None:
            vector = self._vector((panels.first + panel) * plan.across + within)
            at = (panel * plan.depth + k) * self.panel + within * self.lanes

            def one(lane: Index) -> None:
                position = {**batch, **plan.columns.point(vector, lane)}
                self._write(
                    self._operand(plan.vectors, position, span.first + k), self.panels, at + lane
                )

            self._in_lanes(self.lanes, one)

        def vectors(body: Callable[[Index, Index], None]) -> None:
            self._each(panels.size, lambda p: self._each(plan.across, lambda v: body(p, v)))

        if plan.by_lines:
            self._each(span.size, lambda k: vectors(lambda p, v: pack(p, v, k)))
        else:
            vectors(lambda p, v: self._each(span.size, lambda k: pack(p, v, k)))

    def _in_strip(self, row: Index, k: Index) -> Index:
        """Along the sum, the last vector may start before its chunk, and so a row has a margin."""
        margin = self.plan.along_sum
        return row * (self.plan.depth + margin) + margin + k if margin else k * self.height + row

    def _pack_strip(self, batch: Position, run: Index, span: _Range) -> None:
        plan, width = self.plan, self.plan.along_sum

        def one(row: Index, k: Index) -> None:
            values = self._operand(
                plan.scalars, {**batch, **plan.rows.point(run, row)}, span.first + k
            )
            self._write(values, self.strip, self._in_strip(row, k))

        def vector(row: Index, number: Index) -> None:
            first = extents.minimum(number * width, span.size - width)
            self._in_lanes(width, lambda lane: one(row, first + lane))

        if width:
            count = extents.ceil_div(span.size, width)
            self._each(self.height, lambda row: self._each(count, lambda k: vector(row, k)))
        else:
            self._each(span.size, lambda k: self._in_lanes(self.height, lambda row: one(row, k)))

    def _tile(
        self, batch: Position, run: Index, held: Index, panels: _Range, panel: Index, span: _Range
    ) -> None:
        plan, product, width = self.plan, self.product, len(self.totals)
        cells = list(itertools.product(range(self.height), range(plan.across)))
        first = (panels.first + panel) * plan.across

        def reduce(lane: Index) -> None:
            rows = [{**batch, **plan.rows.point(run, row)} for row in range(self.height)]
            columns = [
                plan.columns.point(self._vector(first + v), lane) for v in range(plan.across)
            ]

            def step(k: Index, state: State) -> State:
                line, term = (
                    (panel * plan.depth + k) * self.panel,
                    point_of(product.summed, span.first + k),
                )
                vectors = [
                    self._read(self.panels, line + v * self.lanes + lane)
                    for v in range(plan.across)
                ]
                after: State = []
                for row, position in enumerate(rows):
                    scalars = self._read(self.strip, self._in_strip(row, k))
                    for vector, column in zip(vectors, columns):
                        left, right = (
                            (scalars, vector) if plan.scalars is product.left else (vector, scalars)
                        )
                        total = state[len(after) : len(after) + width]
                        after += self.terms.add(total, left, right, position | column | term)
                return after

            found = self.count(span.size, self.terms.identities() * len(cells), step)
            for number, (row, v) in enumerate(cells):
                at = ((held + row) * plan.panels + panel) * self.panel + v * self.lanes + lane
                total = found[number * width : (number + 1) * width]
                if plan.chunks != 1:
                    total = self.join(product.loop, self._read(self.totals, at), total)
                self._write(total, self.totals, at)

        self._in_lanes(self.lanes, reduce)

    def _finish(
        self, batch: Position, part: Index, run: Index, held: Index, panels: _Range
    ) -> None:
        plan, launch = self.plan, self.product.launch
        first = panels.first * plan.across
        count = extents.minimum(panels.size * plan.across, plan.columns.number - first)
        skipped, rows = plan.rows.new(run)
        in_place = not self.parts and analysis.depends_on_order(launch.block())

        def vector(row: Index, number: Index) -> None:
            def one(lane: Index) -> None:
                at = (held + row) * plan.panels * self.panel + number * self.lanes + lane
                totals = self._read(self.totals, at)
                position = {
                    **batch,
                    **plan.rows.point(run, row),
                    **plan.columns.point(first + number, lane),
                }
                if self.parts:
                    self._write(totals, self.parts, self._in_parts(part, position))
                else:
                    self.terms.finish(totals, position)

            repeats, new = plan.columns.new(first + number)

            def whole() -> None:
                self._in_lanes(self.lanes, one)

            def singly() -> None:
                self._each(new, lambda k: one(repeats + k))

            if not plan.columns.straight:
                singly()
            elif in_place:  # a point must then run only once
                self.branch([Condition(repeats, "==", 0)], whole, singly)
            else:
                whole()

        self._each(rows, lambda row: self._each(count, lambda k: vector(skipped + row, k)))

    def _in_parts(self, part: Index, position: Position) -> Index:
        over = self.product.launch.over.data
        at = flatten([position[name] for name, _ in over], [extent for _, extent in over])
        return part * analysis.length(over) + at

    def _join_parts(self, op: kernel.LaunchOp, parts: Index) -> None:
        def body(*point: Index) -> None:
            position = dict(zip((name for name, _ in op.over.data), point))
            totals = self.loop(
                self.product.loop,
                self.terms.identities(),
                [parts],
                lambda part: self._read(self.parts, self._in_parts(part, position)),
            )
            self.terms.finish(totals, position)

        self.launch(self.extents_of(op.over.data), body, **traits(op) | {"strategy": "join"})
