"""The strategy `packed`, for products on a CPU: which tiles and blocks fit, and what each costs."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import power_of_two_within
from castwise.ir.schedules import Schedule
from castwise.ir.types import bytes_of
from castwise.passes.schedule.bodies import instructions_of
from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.products import registers
from castwise.passes.schedule.products.block_launch import BlockLauncher
from castwise.passes.schedule.products.blocks import Plan
from castwise.passes.schedule.products.product import Product, Side, product_of
from castwise.passes.schedule.products.registers import IN_FLIGHT, TINY_SUM, filled
from castwise.passes.schedule.products.runs import Runs, point_of
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.rewriting import analysis

_CACHE_BYTES = 2**19
"""What a block may take: all of it should stay in a core's own cache."""
_BLOCK_SIDES = (512, 128, 64, 32)
_MOST_ROWS = 8
_DEPTH = 128
_PART = 4096
_FEW_RESULTS = 2**17
"""So few blocks may leave threads idle, unless the sum is cut into parts too."""
_LONG = 1024
"""From this extent on, the same schedules serve."""
_TERM = "term'"


def _streams(side: Side, summed: Bounds) -> list[analysis.Access]:
    """Its loads that move with both its own variables and the sum."""
    found = (access for load in side.loads for access in analysis.accesses(load))
    return [
        a for a in found if all(any(a.moves_with(k) for k, _ in o) for o in (side.over, summed))
    ]


class _Planner:
    def __init__(self, nest: Nest, product: Product) -> None:
        self.nest, self.product, self.sizes = nest, product, nest.sizes
        self.length, self.term = (
            analysis.length(product.summed),
            registers.term_of(product, nest.target),
        )
        self.about = functools.cache(self._about)
        self.streams = functools.cache(lambda side: _streams(side, product.summed))
        self.vectors = functools.cache(self._padded_vectors)

    def _about(self, side: Side) -> int:
        return self.nest.about(analysis.length(side.over), 4, _LONG, 4)

    def _is_contiguous(self, side: Side) -> bool:
        return all(access.stride(side.over[-1][0]) for access in self.streams(side))

    def _follows_the_sum(self, side: Side) -> bool:
        flat = point_of(self.product.summed, extents.symbol(_TERM))
        moved = (a._replace(at=extents.substitute(a.at, flat)) for a in self.streams(side))
        return all(access.stride(_TERM) for access in moved)

    def _columns(self, side: Side) -> Iterator[Runs]:
        width = filled(self.sizes, side.over[-1][1], self.term.lanes)
        if width > 1:
            yield Runs(side.over, width, straight=True)
        if width < self.term.lanes:
            yield Runs(side.over, self.term.lanes, straight=False)

    def _tiles(self, scalars: Side, vectors: Side) -> Iterator[tuple[int, int]]:
        """For each number of vectors, the most rows whose totals and operands fit in registers."""
        for across in (3, 2, 1):
            spare = self.nest.target.registers - across * len(vectors.staged) - len(scalars.staged)
            cells = min(spare // len(self.product.loop.results), self.term.most_cells)
            if cells >= across or across == 1:
                yield (
                    min(power_of_two_within(cells // across), self.about(scalars), _MOST_ROWS),
                    across,
                )

    def _depths(self) -> Iterator[tuple[int, int]]:
        """The terms of a chunk, and the chunks of a work-item."""
        sizes, shape = self.sizes, self.nest.shape
        if sizes.at_most(self.length, 2 * _DEPTH):
            yield self.nest.about(self.length, _DEPTH // 2, 2 * _DEPTH, 2), 1
            return
        yield _DEPTH, 0
        long = not sizes.moves(self.length, *shape) and sizes.exceeds(self.length, 2 * _PART)
        if long and sizes.at_most(extents.product(shape), _FEW_RESULTS):
            yield _DEPTH, _PART // _DEPTH

    def _blocks(self, plan: Plan) -> Iterator[Plan]:
        """The largest that fits, and smaller ones for more threads."""
        height, width = plan.rows.width, plan.across * plan.columns.width
        rows, columns = self.about(plan.scalars), self.about(plan.vectors)
        room = min(self.nest.target.local_bytes, _CACHE_BYTES) - 1024  # drivers align each array
        room -= height * (plan.depth + plan.along_sum) * bytes_of(plan.scalars.staged)
        column = plan.depth * bytes_of(plan.vectors.staged)

        def block(side: int) -> tuple[int, int]:
            return -(-min(side, rows) // height), max(1, min(side // width, -(-columns // width)))

        def fits(side: int) -> bool:
            strips, panels = block(side)
            held = height * (1 if plan.chunks == 1 else strips) * self.term.bytes
            return panels * width * (column + held) <= room

        if most := next(filter(fits, range(_BLOCK_SIDES[0], 0, -8)), 0):
            for strips, panels in dict.fromkeys(block(min(side, most)) for side in _BLOCK_SIDES):
                yield plan._replace(strips=strips, panels=panels)

    def plans(self) -> Iterator[Plan]:
        sides, depths = (self.product.left, self.product.right), list(self._depths())
        for swapped, (scalars, vectors) in enumerate((sides, sides[::-1])):
            follows = self._follows_the_sum(scalars)
            along = filled(self.sizes, self.length, self.term.lanes) if follows else 0
            contiguous = not along and self._is_contiguous(scalars)
            by_lines = len(vectors.over) == 1 and self._is_contiguous(vectors)
            choices = self._columns(vectors), self._tiles(scalars, vectors), depths
            for columns, (height, across), (depth, chunks) in itertools.product(*choices):
                straight = contiguous and filled(self.sizes, scalars.over[-1][1], height) == height
                tile = Plan(scalars, vectors, Runs(scalars.over, height, straight), columns, across)
                yield from self._blocks(
                    tile._replace(
                        depth=depth,
                        chunks=chunks,
                        along_sum=along,
                        by_lines=by_lines and columns.straight,
                        swapped=bool(swapped),
                    )
                )

    def _padded_vectors(self, side: Side, runs: Runs, across: int) -> float:
        """About how many vectors the panels of one product hold."""
        columns = self.about(side)
        if columns <= 4 * runs.width and (count := self.sizes.exactly(runs.number, 4)):
            return -(-count // across) * across
        even = columns < _LONG and self.sizes.is_multiple(runs.number, across)
        return max(1, columns / runs.width) + (0 if even else across / 2)

    def _packing(self, side: Side, width: int, in_vectors: bool) -> float:
        """The instructions that pack one element."""
        return (len(side.ops) + 4) / width + (0 if in_vectors else 2 * len(self.streams(side)))

    def _ending(self, plan: Plan) -> float:
        """The instructions of the epilogue, for one result."""
        name, ops = plan.vectors.over[-1][0], self.product.epilogue
        moving = (a for op in ops for a in analysis.accesses(op) if a.moves_with(name))
        together = plan.columns.straight and all(access.stride(name) for access in moving)
        return (sum(map(instructions_of, ops)) + 4) / (plan.columns.width if together else 1)

    def works(self, plan: Plan) -> list[Work]:
        nest, term, (scalars, vectors) = self.nest, self.term, plan[:2]
        height, lanes, across = plan.rows.width, plan.columns.width, plan.across
        # Every strategy counts the same points, so the batch takes up the rounding.
        rows, columns = self.about(scalars), self.about(vectors)
        batch, length = nest.points / (rows * columns), nest.count(self.length)
        strips, panels = (
            math.ceil(rows / height),
            self.vectors(vectors, plan.columns, across) / across,
        )
        down, along = math.ceil(strips / plan.strips), math.ceil(panels / plan.panels)
        chunks = math.ceil(length / plan.depth)
        parts = math.ceil(chunks / plan.chunks) if plan.chunks > 1 else 1

        loads = height * len(scalars.staged) + across * len(vectors.staged)
        step = max(height * across * term.cost, IN_FLIGHT) + loads / 8
        total = strips * panels * (length * step + 3 * height * across * chunks)
        each = self._packing(vectors, lanes, plan.columns.straight and self._is_contiguous(vectors))
        total += down * panels * across * lanes * length * each
        each = self._packing(
            scalars, plan.along_sum or height, plan.along_sum > 0 or plan.rows.straight
        )
        total += along * strips * height * length * each
        total += parts * rows * columns * self._ending(plan)

        moved = parts * rows * columns * term.bytes
        items = max(1.0, batch * parts * down * along)
        work = registers.shared_out(nest, items, batch * moved, batch * total)
        return [work, registers.joining(nest, term, parts)] if plan.chunks > 1 else [work]


def _planner(nest: Nest) -> _Planner | None:
    if not nest.only_merged or len(nest.loops) != 1 or not nest.large:
        return None
    if (product := product_of(nest.launch)) is None:
        return None
    inner = (*product.pair, *product.fixed, *product.left.ops, *product.right.ops)
    if any(isinstance(each, kernel.LoopOp) for op in inner for each in op.walk()):
        return None
    if not nest.sizes.exceeds(analysis.length(product.summed), TINY_SUM):
        return None
    return _Planner(nest, product)


def _candidates(nest: Nest) -> Iterator[Candidate]:
    if planner := _planner(nest):
        for plan in planner.plans():
            schedule = registers.schedule_of("packed", plan)
            yield Candidate(schedule, planner.works(plan), registers.order_of(plan))


def _apply(nest: Nest, schedule: Schedule) -> None:
    planner = _planner(nest)
    assert planner is not None
    plan = registers.plan_for(schedule, planner.plans())
    BlockLauncher(nest.func, planner.product, plan, "packed").run()


STRATEGIES = (Strategy(_candidates, _apply),)
