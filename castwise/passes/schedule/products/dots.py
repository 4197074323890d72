"""Writes the sums of several rows at once, in vectors along the sum: a matrix times a vector."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.schedule.products.product import Product
from castwise.passes.schedule.products.runs import Runs
from castwise.passes.schedule.products.statements import Statements
from castwise.passes.schedule.products.terms import Position, Terms
from castwise.rewriting import analysis
from castwise.rewriting.builder import fn
from castwise.rewriting.loops import LoopBuilder, State, traits

_CHUNK = 64
"""So many vectors are added in order, and then such chunks."""
ITEM_TERMS = 2**14


class Dots:
    """For a product that stages nothing, and sums over one variable that fills a vector.

    Its columns are the rows that are summed side by side.
    """

    def __init__(self, out: LoopBuilder, product: Product, height: int, lanes: int) -> None:
        self.out, self.product, self.lanes = out, product, lanes
        self.do, self.terms = Statements(out), Terms(out, product)
        self.rows = Runs(self.do.renamed(product.columns), height, straight=False)

    def strips(self, batch: Position, first: Index, count: Index) -> None:
        shape, types = (self.rows.width * self.lanes,), self.product.loop.types
        totals = [self.out.one(kernel.PrivateOp, (), Tensor(t.dtype, shape)) for t in types]
        self.out.for_each(count, lambda k: self._strip(batch, first + k, totals))

    def _strip(self, batch: Position, run: Index, totals: State) -> None:
        out, do, lanes, loop = self.out, self.do, self.lanes, self.product.loop

        def reduce(lane: Index) -> None:
            for row, total in enumerate(self._sums(batch, run, lane)):
                do.write(total, totals, row * lanes + lane)

        def finish(row: Index) -> None:
            starts = self.terms.identities()
            total = out.loop(
                loop, starts, [lanes], lambda k: do.read(totals, row * lanes + k), True
            )
            self.terms.finish(total, {**batch, **self.rows.point(run, row)})

        self.out.in_lanes(lanes, reduce)
        self.out.for_each(self.rows.new(run)[1], finish)

    def _sums(self, batch: Position, run: Index, lane: Index) -> list[State]:
        """What one lane adds up of each row."""
        out, lanes, loop = self.out, self.lanes, self.product.loop
        ((name, length),), width = self.do.renamed(self.product.summed), len(loop.results)
        rows = [{**batch, **self.rows.point(run, row)} for row in range(self.rows.width)]
        starts, whole = self.terms.identities() * len(rows), (length - 1) // lanes

        def by_row(state: State) -> list[State]:
            return [state[k * width : (k + 1) * width] for k in range(len(rows))]

        def add(first: Index, state: State) -> State:
            pairs = zip(by_row(state), ({**row, name: first + lane} for row in rows))
            return [value for total, at in pairs for value in self.terms.add(total, [], [], at)]

        def chunk(number: Index, state: State) -> State:
            first = number * _CHUNK
            count = extents.minimum(_CHUNK, whole - first)
            found = out.count(count, starts, lambda k, s: add((first + k) * lanes, s))
            pairs = zip(by_row(state), by_row(found))
            return [value for before, more in pairs for value in out.join(loop, before, more)]

        state = out.count(extents.ceil_div(whole, _CHUNK), starts, chunk)
        # The last vector ends with the row, and its first lanes may have been added already.
        new = out.test([Condition(length - lanes + lane, ">=", whole * lanes)])
        return by_row([fn.where(new, *pair) for pair in zip(add(length - lanes, state), state)])


class DotLauncher(LoopBuilder):
    def __init__(self, function: FuncOp, product: Product, height: int, lanes: int) -> None:
        super().__init__(function)
        self.product, self.dots = product, Dots(self, product, height, lanes)

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        self.location = self.product.loop.location
        batch, rows = (*self.product.batch, *self.product.rows), self.dots.rows
        terms = rows.width * analysis.length(self.product.summed)
        taken = extents.maximum(1, ITEM_TERMS // terms)

        def body(*point: Index) -> None:
            first, position = point[-1] * taken, dict(zip((name for name, _ in batch), point))
            self.dots.strips(position, first, extents.minimum(taken, rows.number - first))

        shape = [*self.extents_of(batch), extents.ceil_div(rows.number, taken)]
        self.launch(shape, body, **traits(op) | {"group": 1, "strategy": "dots"})
