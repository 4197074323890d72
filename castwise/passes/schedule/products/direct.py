"""Products on a CPU whose operands are read where they are, because packing would not pay.

A matrix times a vector reads each element once, a convolution's windows are contiguous as they are,
and a small product stays in the cache. The strategy `direct` has the tiles of `packed`, and `dots`
runs its vectors along the sum. A thread that runs a whole loop uses both for its products.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from xdsl.traits import MemoryEffectKind

from castwise.dialects import kernel
from castwise.dialects.target import Target
from castwise.ir import extents
from castwise.ir.extents import Index, power_of_two_within
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Sizes
from castwise.ir.traits import affected
from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.products import registers
from castwise.passes.schedule.products.block_launch import BlockLauncher
from castwise.passes.schedule.products.blocks import Blocks, Plan, Range
from castwise.passes.schedule.products.dots import ITEM_TERMS, DotLauncher, Dots
from castwise.passes.schedule.products.product import Product, unstaged_product
from castwise.passes.schedule.products.registers import IN_FLIGHT, TINY_SUM, filled, shared_out
from castwise.passes.schedule.products.runs import Runs
from castwise.passes.schedule.products.statements import Statements
from castwise.passes.schedule.products.terms import Position
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.rewriting import analysis
from castwise.rewriting.loops import LoopBuilder, State

_ROWS = 4
_IN_ORDER = 256
"""So many terms are added one after the other."""
_CACHED = 2**14
"""The elements of an operand that each strip of rows may read again."""
_STREAMED_ROWS = 16
"""A prefetcher follows so many rows of a matrix at once."""
_BAND_BYTES = 2**14
_BLOCK_TERMS = (2**18, 2**14)
_LITTLE_WORK = 2**11
_MOST_TERM_OPS = 12


class _Forms:
    """Which ways of running a product's tiles its strides allow."""

    def __init__(
        self, product: Product, target: Target, sizes: Sizes, do: Statements | None
    ) -> None:
        self.product, self.sizes = product, sizes
        self.term = registers.term_of(product, target)
        bounds = product.rows, product.columns, product.summed
        self.rows, self.columns, self.summed = map(do.renamed, bounds) if do else bounds
        self.loads = [access for op in product.pair for access in analysis.accesses(op)]

    def moving(self, name: str) -> list[analysis.Access]:
        return [access for access in self.loads if access.moves_with(name)]

    def _is_contiguous(self, name: str) -> bool:
        moving = self.moving(name)
        return bool(moving) and all(access.stride(name) in (1, 2) for access in moving)

    def across(self) -> Plan | None:
        """With vectors along the columns, and for blocks of one tile."""
        ((name, extent),), product = self.columns, self.product
        lanes = filled(self.sizes, extent, self.term.lanes)
        if lanes < min(4, self.term.lanes) or not self._is_contiguous(name):
            return None
        height = filled(self.sizes, analysis.length(self.rows), _ROWS)
        most = max(1, min(IN_FLIGHT, self.term.most_cells) // height)
        vectors = filled(self.sizes, extents.ceil_div(extent, lanes), power_of_two_within(most))
        rows, columns = Runs(self.rows, height, straight=False), Runs(self.columns, lanes, True)
        return Plan(product.left, product.right, rows, columns, vectors)

    def along(self) -> int:
        """The lanes of vectors along the sum, or 0."""
        (name, extent), *others = self.summed
        lanes = filled(self.sizes, extent, self.term.lanes)
        suits = not others and lanes >= min(4, self.term.lanes) and self._is_contiguous(name)
        return lanes if suits else 0


def _forms(
    root: kernel.LaunchOp | kernel.LoopOp,
    target: Target,
    sizes: Sizes,
    do: Statements | None = None,
) -> _Forms | None:
    if (product := unstaged_product(root)) is None or len(product.pair) > _MOST_TERM_OPS:
        return None
    forms = _Forms(product, target, sizes, do)
    shares = len(forms.moving(product.columns[0][0])) < len(forms.loads)
    if not (shares or product.loop.contracts.data) or not forms.term.most_cells >= _ROWS:
        return None
    return forms if sizes.exceeds(analysis.length(forms.summed), TINY_SUM) else None


def run_in_thread(out: LoopBuilder, root: kernel.LoopOp) -> bool:
    """Writes `root` in tiles if it is a product, and tells whether it did."""
    do, sizes, stored = Statements(out), out.sizes, affected(root, MemoryEffectKind.WRITE)
    if root.results or not all(map(kernel.is_buffer, stored)):
        return False
    if not any(isinstance(op, kernel.LoopOp) for op in root.block().ops):
        return False
    if not sizes.exceeds(out.renamed(analysis.work(root)), _LITTLE_WORK):
        return False
    if (forms := _forms(root, out.target, sizes, do)) is None:
        return False
    product = forms.product
    if lanes := forms.along():
        out.location = product.loop.location
        dots = Dots(out, product, _ROWS, lanes)

        def one(batch: Position, state: State) -> State:
            dots.strips(batch, 0, dots.rows.number)
            return state

        do.nested(do.renamed((*product.batch, *product.rows)), [], one)
        return True
    if (plan := forms.across()) is None:
        return False
    if not sizes.at_most(analysis.length(forms.summed), _IN_ORDER):
        if forms.summed[1:]:
            return False
        plan = plan._replace(depth=_IN_ORDER, chunks=0)
    out.location = product.loop.location
    blocks = Blocks(out, product, plan, kernel.PrivateOp)

    def tiles(batch: Position, state: State) -> State:
        def tile(strip: Index, panel: Index) -> None:
            blocks.block(batch, 0, Range(strip, 1), Range(panel, 1), blocks.terms.finish)

        out.for_each(
            plan.rows.number, lambda k: out.for_each(plan.all_panels, lambda p: tile(k, p))
        )
        return state

    do.nested(do.renamed(product.batch), [], tiles)
    return True


class _Lister:
    def __init__(self, nest: Nest, forms: _Forms) -> None:
        self.nest, self.forms, self.product, self.term = nest, forms, forms.product, forms.term
        self.summed = analysis.length(forms.summed)
        self.length = nest.count(self.summed)
        name, strides = forms.columns[0][0], set[Index | None]()
        strides.update(
            extents.coefficient(a.at, k) for a in forms.moving(name) for k, _ in forms.summed
        )
        self.slides = not strides.isdisjoint((1, -1))
        """Neighbouring columns read the same elements, as windows do."""
        outer = [name for name, _ in nest.launch.over.data]
        fresh = [a for a in forms.loads if all(map(a.moves_with, outer))]
        self.bytes = nest.points * sum(a.itemsize for a in fresh)

    def _rereads_much(self, rows: Index, columns: Index, height: int) -> bool:
        sizes = self.nest.sizes
        return not sizes.at_most(rows, 2 * height) and not sizes.at_most(
            columns * self.summed, _CACHED
        )

    def dots(self) -> Iterator[Candidate]:
        nest, forms, term = self.nest, self.forms, self.term
        if not (lanes := forms.along()):
            return
        if forms.rows and self._rereads_much(forms.rows[0][1], forms.columns[0][1], 1):
            return
        steps, rows = math.ceil(self.length / lanes), nest.about(forms.columns[0][1], 4, 256, 4)
        ending = (math.log2(lanes) + 2) * (term.join + 1) + len(self.product.epilogue)
        for height in (_ROWS, 2 * _ROWS)[: 1 + (term.most_cells >= 4 * _ROWS and rows > 4 * _ROWS)]:
            shared = len(forms.loads) - len(forms.moving(forms.columns[0][0]))
            each = steps * (term.cost + len(forms.loads) - shared + shared / height) + ending
            items = max(
                nest.points / rows if nest.shape[1:] else 1, nest.points * self.length / ITEM_TERMS
            )
            items = min(items, max(1.0, nest.points / height))
            work = shared_out(
                nest, items, self.bytes * self.length, nest.points * (each + 20 / rows)
            )
            yield Candidate(Schedule.of("dots", rows=height, lanes=lanes), [work], ("dots", lanes))

    def plans(self) -> Iterator[Plan]:
        forms, nest, sizes = self.forms, self.nest, self.nest.sizes
        if (plan := forms.across()) is None:
            return
        rows, ((_, columns),) = analysis.length(forms.rows), forms.columns
        height, width = plan.rows.width, plan.across * plan.columns.width
        if not self.slides and self._rereads_much(rows, columns, height):
            return
        most = -(-nest.about(columns, 16, 4096, 4) // width)
        room = min(_BAND_BYTES, nest.target.local_bytes // 2) // (height * width * self.term.bytes)
        sides = []
        for terms in _BLOCK_TERMS:
            tiles = max(1, terms // (height * width * min(self.length, 2**10)))
            panels = max(1, min(most, room, tiles))
            sides.append((panels, max(1, tiles // panels) if forms.rows else 1))
        if sizes.at_most(self.summed, 4 * _IN_ORDER if forms.summed[1:] else _IN_ORDER):
            yield from (plan._replace(panels=p, strips=s) for p, s in dict.fromkeys(sides))
        elif not forms.summed[1:]:
            widths = dict.fromkeys(panels for panels, _ in sides)
            yield from (plan._replace(panels=p, depth=_IN_ORDER, chunks=0) for p in widths)
        if self.slides or forms.summed[1:] or not sizes.exceeds(self.summed * columns, _CACHED):
            return
        band = plan._replace(panels=max(1, min(most, room)), depth=_STREAMED_ROWS, chunks=0)
        if most * width <= 64:  # such short rows follow each other closely
            band = band._replace(depth=_IN_ORDER // 4)
        if sizes.at_most(self.summed, _IN_ORDER // 4 * band.depth):
            yield band
        if not sizes.moves(self.summed, *nest.shape):
            for chunks in (8, 64):
                if self.length >= 2 * chunks * band.depth:
                    yield band._replace(chunks=chunks)

    def works(self, plan: Plan) -> list[Work]:
        nest, term, length = self.nest, self.term, self.length
        height, lanes, name = plan.rows.width, plan.columns.width, plan.columns.over[0][0]
        cells, columns = height * plan.across, nest.about(plan.columns.over[0][1], 16, 4096, 4)
        vectors = len(self.forms.moving(name))
        loads = (cells if self.slides else plan.across) * vectors * (1 + self.slides)
        loads += height * (len(self.forms.loads) - vectors)
        depth = plan.depth or length
        step = max(cells * term.cost + loads / 2, IN_FLIGHT) + (3 * cells + 20) / min(depth, length)
        parts = math.ceil(length / depth / plan.chunks) if plan.chunks > 1 else 1
        tiles = nest.points / (cells * lanes) * (1 + min(1, plan.across * lanes / columns) / 4)
        ends = nest.points * parts * (len(self.product.epilogue) + 4) / lanes
        block = height * plan.strips * min(columns, plan.panels * plan.across * lanes)
        moved: float = (
            self.bytes * (1 if self.slides else length) + nest.points * parts * term.bytes
        )
        if not self.slides and min(depth, length) > 2 * _STREAMED_ROWS and columns > 64:
            moved *= 1.1  # not every prefetcher can follow so many rows
        items = max(1.0, nest.points / block) * parts
        works = [shared_out(nest, items, moved, tiles * length * step + ends)]
        return works + [registers.joining(nest, term, parts)] * (plan.chunks > 1)


def _lister(nest: Nest) -> _Lister | None:
    if not nest.only_merged or len(nest.loops) != 1 or not nest.large:
        return None
    forms = _forms(nest.launch, nest.target, nest.sizes)
    return None if forms is None else _Lister(nest, forms)


def _candidates(nest: Nest) -> Iterator[Candidate]:
    if lister := _lister(nest):
        yield from lister.dots()
        for plan in lister.plans():
            order = registers.order_of(plan)
            yield Candidate(registers.schedule_of("direct", plan), lister.works(plan), order)


def _apply(nest: Nest, schedule: Schedule) -> None:
    lister = _lister(nest)
    assert lister is not None
    if schedule.strategy == "dots":
        return DotLauncher(nest.func, lister.product, schedule["rows"], schedule["lanes"]).run()
    plan = registers.plan_for(schedule, lister.plans())
    return BlockLauncher(nest.func, lister.product, plan, "direct").run()


STRATEGIES = (Strategy(_candidates, _apply),)
