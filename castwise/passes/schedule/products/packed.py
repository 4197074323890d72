"""The strategy `packed`, for products on a CPU: which tiles and blocks fit, and what each costs."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index
from castwise.ir.op import Op, ops_of
from castwise.ir.schedules import Schedule
from castwise.ir.types import type_of
from castwise.passes.schedule.costs import Work, units_of
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.products.packing import Packer, Plan
from castwise.passes.schedule.products.product import Product, Side, product_of
from castwise.passes.schedule.products.runs import Runs, point_of
from castwise.passes.schedule.products.terms import plain_sums
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.rewriting import analysis

_TINY_SUM = 8
"""So few terms are better written out than packed."""
_CACHE_BYTES = 2**19
"""What a block may take: all of it should stay in a core's own cache."""
_BLOCK_SIDES = (512, 128, 64)
_DEPTH = 128
_PART_CHUNKS = 32
_LONG = 1024
"""From this extent on, the same schedules serve."""
_MOST_TILE_OPS = 200
"""A driver's compile time follows the length of a tile's loop."""
_IN_FLIGHT = 8
"""So many independent totals hide the latency of a processor's two vector units."""
_TERM = "term'"


def _bytes(values: Iterable[SSAValue]) -> int:
    return sum(type_of(value).dtype.itemsize for value in values)


def _within(limit: int) -> int:
    """The largest power of two up to `limit`, and at least 1."""
    return 1 << max(limit, 1).bit_length() - 1


def _streams(side: Side, summed: Bounds) -> list[analysis.Access]:
    """Its loads that move with both its own variables and the sum."""
    found = (access for load in side.loads for access in analysis.accesses(load))
    return [
        a for a in found if all(any(a.moves_with(k) for k, _ in o) for o in (side.over, summed))
    ]


class _Planner:
    def __init__(self, nest: Nest, product: Product) -> None:
        self.nest, self.product, self.sizes = nest, product, nest.sizes
        self.length = analysis.length(product.summed)
        self.state = _bytes(product.loop.results)
        ops: list[Op] = [*product.pair, *ops_of(product.loop.joining)]
        self.term_ops = len(ops) + len(product.fixed) - len(set(product.loop.identities))
        fused = product.loop.contracts.data and nest.target.fma and all(plain_sums(product))
        self.term_cost = self.term_ops / (1 + fused)
        values = [
            *product.left.staged,
            *product.right.staged,
            *(v for op in ops for v in op.results),
        ]
        widest = max(type_of(value).dtype.itemsize for value in (*values, *product.loop.results))
        self.lanes = min(kernel.VECTOR_WIDTHS[-1], nest.target.register_bytes // widest)
        self.about = functools.cache(lambda extent: nest.about(extent, 4, _LONG, 4))

    def _filled(self, extent: Index, width: int) -> int:
        """The widest vector, up to `width`, that fits in `extent`."""
        while width > 1 and not self.sizes.always_exceeds(extent, width - 1):
            width //= 2
        return width

    def _is_contiguous(self, side: Side) -> bool:
        return all(
            access.stride(side.over[-1][0]) for access in _streams(side, self.product.summed)
        )

    def _follows_the_sum(self, side: Side) -> bool:
        flat = point_of(self.product.summed, extents.symbol(_TERM))
        streams = _streams(side, self.product.summed)
        return all(a._replace(at=extents.substitute(a.at, flat)).stride(_TERM) for a in streams)

    def _columns(self, side: Side) -> Iterator[Runs]:
        width = self._filled(side.over[-1][1], self.lanes)
        if width > 1:
            yield Runs(side.over, width, True)
        if width < self.lanes:
            yield Runs(side.over, self.lanes, False)

    def _tiles(self, scalars: Side, vectors: Side) -> Iterator[tuple[int, int]]:
        """For each number of vectors, the most rows whose totals and operands fit in registers."""
        totals, rows = len(self.product.loop.results), self.about(analysis.length(scalars.over))
        for across in (3, 2, 1):
            spare = self.nest.target.registers - across * len(vectors.staged) - len(scalars.staged)
            cells = min(spare // totals, _MOST_TILE_OPS // max(self.term_ops, 1))
            if cells >= across or across == 1:
                yield min(_within(cells // across), rows, 8), across

    def _depths(self) -> Iterator[tuple[int, int]]:
        """The terms of a chunk, and the chunks of a work-item."""
        if self.sizes.at_most(self.length, 2 * _DEPTH):
            yield self.nest.about(self.length, _DEPTH // 2, 2 * _DEPTH, 2), 1
            return
        yield _DEPTH, 0
        few = self.sizes.at_most(analysis.length(self.product.launch.over.data), 2**17)
        steady = not self.sizes.moves(self.length, *self.nest.shape)
        if few and steady and self.sizes.exceeds(self.length, 2 * _PART_CHUNKS * _DEPTH):
            yield _DEPTH, _PART_CHUNKS

    def _blocks(self, plan: Plan) -> Iterator[Plan]:
        """The largest that fits, and smaller ones for more threads."""
        height, width = plan.rows.width, plan.across * plan.columns.width
        room = min(self.nest.target.local_bytes, _CACHE_BYTES)
        room -= height * (plan.depth + plan.along_sum) * _bytes(plan.scalars.staged) + 1024

        def fits(strips: int, panels: int) -> bool:
            held = height * (1 if plan.chunks == 1 else strips) * self.state
            return panels * width * (plan.depth * _bytes(plan.vectors.staged) + held) <= room

        rows, columns = (self.about(analysis.length(s.over)) for s in (plan.scalars, plan.vectors))

        def block(side: int) -> tuple[int, int]:
            return -(-min(side, rows) // height), max(1, min(side // width, -(-columns // width)))

        fitting = [side for side in range(_BLOCK_SIDES[0], 0, -8) if fits(*block(side))]
        sides = (min(side, fitting[0]) for side in _BLOCK_SIDES) if fitting else ()
        for strips, panels in dict.fromkeys(map(block, sides)):
            yield plan._replace(strips=strips, panels=panels)

    def plans(self) -> Iterator[tuple[Schedule, Plan]]:
        product, depths = self.product, list(self._depths())
        for swapped in (False, True):
            scalars, vectors = (
                (product.right, product.left) if swapped else (product.left, product.right)
            )
            along = self._filled(self.length, self.lanes) if self._follows_the_sum(scalars) else 0
            contiguous = not along and self._is_contiguous(scalars)
            by_lines = len(vectors.over) == 1 and self._is_contiguous(vectors)
            choices = self._columns(vectors), self._tiles(scalars, vectors), depths
            for columns, (height, across), (depth, chunks) in itertools.product(*choices):
                straight = contiguous and self._filled(scalars.over[-1][1], height) == height
                rows = Runs(scalars.over, height, straight)
                lines = by_lines and columns.straight
                first = Plan(
                    scalars, vectors, rows, columns, across, 1, 1, depth, chunks, along, lines
                )
                for plan in self._blocks(first):
                    schedule = Schedule("packed").with_knobs(
                        rows=height,
                        vectors=across,
                        lanes=columns.width,
                        strips=plan.strips,
                        panels=plan.panels,
                        depth=depth,
                        part=chunks * depth * (chunks > 1),
                        swapped=swapped,
                    )
                    yield schedule, plan

    def _padded_vectors(self, plan: Plan) -> float:
        """About how many vectors the panels of one product hold."""
        runs, across = plan.columns, plan.across
        columns = self.about(analysis.length(runs.over))
        if columns <= 4 * runs.width and (count := self.sizes.exactly(runs.number, 4)):
            return -(-count // across) * across
        even = columns < _LONG and self.sizes.is_multiple(runs.number, across)
        return max(1, columns / runs.width) + (0 if even else across / 2)

    def works(self, plan: Plan) -> list[Work]:
        product, nest = self.product, self.nest
        height, lanes, summed = plan.rows.width, plan.columns.width, product.summed
        # Every strategy counts the same points and terms, so the batch takes up the rounding.
        rows, columns = (self.about(analysis.length(s.over)) for s in (plan.scalars, plan.vectors))
        batch, length = nest.points / (rows * columns), nest.about(self.length, ratio=4)
        strips, vectors = math.ceil(rows / height), self._padded_vectors(plan)
        down, along = (
            math.ceil(strips / plan.strips),
            math.ceil(vectors / plan.across / plan.panels),
        )
        parts = math.ceil(length / plan.depth / plan.chunks) if plan.chunks > 1 else 1

        def moving(side: Side, width: int, in_vectors: bool) -> float:
            """The instructions that pack `width` elements."""
            return (
                len(side.ops) + 4 + (0 if in_vectors else 2 * width * len(_streams(side, summed)))
            )

        cells = height * plan.across
        loads = height * len(plan.scalars.staged) + plan.across * len(plan.vectors.staged)
        step = max(cells * self.term_cost, _IN_FLIGHT) + loads / 8
        tiles = (
            strips
            * vectors
            / plan.across
            * (length * step + 3 * cells * math.ceil(length / plan.depth))
        )
        contiguous = plan.columns.straight and self._is_contiguous(plan.vectors)
        packs = down * vectors * length * moving(plan.vectors, lanes, contiguous)
        run = plan.along_sum or height
        whole = bool(plan.along_sum) or plan.rows.straight
        packs += along * strips * height * length / run * moving(plan.scalars, run, whole)
        name = plan.vectors.over[-1][0]
        stores = [a for op in product.epilogue for a in analysis.accesses(op) if a.moves_with(name)]
        together = plan.columns.straight and all(access.stride(name) for access in stores)
        ends = parts * rows * columns * (len(product.epilogue) + 2) / (lanes if together else 1)
        items = max(1.0, batch * parts * down * along)
        read = rows * _bytes(plan.scalars.staged) + columns * _bytes(plan.vectors.staged)
        moved = batch * (length * read + parts * rows * columns * self.state)
        # Threads take blocks as they come free, so many blocks share out evenly.
        threads = units_of(nest.target) if items >= 2 * units_of(nest.target) else items
        main = Work(threads, 1, moved, batch * (tiles + packs + ends) / threads)
        join = Work(1, 1, nest.points * parts * self.state, nest.points * parts / lanes)
        return [main, join] if plan.chunks > 1 else [main]


def _planner(nest: Nest) -> _Planner | None:
    if not nest.only_merged or len(nest.loops) != 1 or not nest.large:
        return None
    if (product := product_of(nest.launch)) is None:
        return None
    inner = (*product.pair, *product.fixed, *product.left.ops, *product.right.ops)
    if any(isinstance(each, kernel.LoopOp) for op in inner for each in op.walk()):
        return None
    if not nest.sizes.exceeds(analysis.length(product.summed), _TINY_SUM):
        return None
    return _Planner(nest, product)


def _candidates(nest: Nest) -> Iterator[Candidate]:
    if planner := _planner(nest):
        for schedule, plan in planner.plans():
            yield Candidate(schedule, planner.works(plan), ("packed", plan.depth, plan.chunks))


def _apply(nest: Nest, schedule: Schedule) -> None:
    planner = _planner(nest)
    assert planner is not None
    plan = dict(planner.plans())[schedule.with_knobs(rolled=0, most_copies=0, most_lanes=0)]
    Packer(nest.func, planner.product, plan).run()


STRATEGIES = (Strategy("packed", _candidates, _apply),)
