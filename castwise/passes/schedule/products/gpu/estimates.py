"""Estimates the `Work` of each launch of a tiled product."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from castwise.dialects import array, kernel
from castwise.dialects.target import WARP
from castwise.ir.extents import Index
from castwise.ir.op import Op, ops_of
from castwise.passes.schedule.costs import Work
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.products.gpu.plan import Plan
from castwise.passes.schedule.products.gpu.problem import Operand, Problem
from castwise.passes.schedule.products.gpu.tile import Tile

_SECTOR = 32
_SETUP, _STEP, _FETCH, _DIVISION, _LEAVING = 120, 12, 4, 12, 22
"""Instructions: for a team's position, a turn of its loop, an address, a quotient in an index, and
the place of one vector of results."""
_COSTLY = frozenset(("divide", "sqrt", "exp", "exp2", "log", "log2", "sin", "cos", "tanh", "power"))


class Amounts(NamedTuple):
    """The rough lengths of the axes, and the instructions for one element of each part."""

    matrices: float
    lengths: tuple[float, float]
    terms: float
    producers: tuple[float, float]
    term: float
    epilogue: float
    read: tuple[int, int]
    """The bytes that are loaded for one element of each operand."""
    finished: int
    """Those that the epilogue moves for one result."""


def _roughly(nest: Nest, extent: Index, most: int) -> float:
    """To within a fifth where it is small, since a tile that is half empty takes just as long."""
    bound = nest.about(extent, least=8, most=most)
    if bound > 2**11:
        return 0.75 * bound
    return 0.7 * bound if nest.sizes.at_most(extent, 3 * bound // 4) else bound


def _instructions(ops: Iterable[Op]) -> float:
    def of(op: Op) -> float:
        if isinstance(op, array.ElementwiseOp):
            return (10 if op.row.name in _COSTLY else 1) * (1 + (op.type.dtype.itemsize == 8))
        times = op.times.data if isinstance(op, array.RepeatOp) else 8
        inner = sum(_instructions(ops_of(region.block)) for region in op.regions)
        return times * inner + 3 * isinstance(op, kernel.TestOp | array.IndexOp)

    return sum(map(of, ops))


def _bytes_read(operand: Operand) -> int:
    sizes = {(op.buffer, op.at.data): op.type.dtype.itemsize for op in operand.side.loads}
    return _SECTOR if operand.scattered else min(sum(sizes.values()), 2 * max([0, *sizes.values()]))


def amounts_of(nest: Nest, problem: Problem) -> Amounts:
    product, (left, right) = problem.product, problem.operands
    shape = [_roughly(nest, operand.own.length, 2**24) for operand in (left, right)]
    matrices: float = nest.about(problem.batch.length, ratio=2) if problem.batch.over else 1
    # Other strategies stop counting at `nest.points`, and costs must compare.
    matrices = min(matrices, nest.points / math.prod(shape))
    if matrices < 1:
        shape[shape.index(max(shape))] *= matrices
    wide = max(tensor.dtype.itemsize for tensor in product.loop.types) == 8
    stores = [op for op in product.epilogue if isinstance(op, kernel.StoreOp)]
    return Amounts(
        max(matrices, 1),
        (shape[0], shape[1]),
        _roughly(nest, problem.summed.length, 2**32),
        (_instructions(left.side.ops), _instructions(right.side.ops)),
        max(problem.term_ops * (1 + wide), _instructions(product.pair)),
        _instructions(product.epilogue),
        (_bytes_read(left), _bytes_read(right)),
        sum(op.inputs[0].dtype.itemsize for op in stores) * (8 if problem.scatters else 1),
    )


def _plain(points: float, moved: float, instructions: float, waits: float = 1) -> Work:
    return Work(points, 256, moved, instructions, waits)


def _fetching(plan: Plan, amounts: Amounts, number: int) -> tuple[float, float]:
    """A work-item's instructions for one slice of an operand, and the bytes for one element."""
    operand, lanes, packed = (
        plan.problem.operands[number],
        plan.lanes(number),
        plan.is_packed(number),
    )
    staged = sum(dtype.itemsize for dtype in operand.dtypes)
    run = (plan.tile.depth if operand.along_sum else plan.length(number)) * staged
    each: float = _FETCH * max(1, len(operand.dtypes if packed else operand.side.loads))
    if not packed:
        each += amounts.producers[number] * lanes + _DIVISION * (len(plan.problem.summed.over) - 1)
        each += WARP * operand.scattered
    if not plan.is_direct(number):
        each += 2 * len(operand.dtypes) * (lanes if plan.turns(number) else 2)
    moved = staged if packed else amounts.read[number]
    aligned = packed or operand.lanes > 1
    return each * plan.fetches(number), moved * (1 + (_SECTOR / 4 if aligned else _SECTOR) / run)


def tiles_of(tile: Tile, amounts: Amounts) -> int:
    """How many of one matrix are computed."""
    down, across = (math.ceil(n / side) for n, side in zip(amounts.lengths, tile))
    return math.ceil((down * across + max(down, across)) / 2) if tile.mirrored else down * across


def works_of(plan: Plan, amounts: Amounts) -> list[Work]:
    tile, problem, engine = plan.tile, plan.problem, plan.engine
    matrices, (rows, columns), terms = amounts[:3]
    teams = matrices * tiles_of(tile, amounts) * tile.parts
    steps, results = math.ceil(terms / tile.parts / tile.depth), matrices * rows * columns
    state = sum(tensor.dtype.itemsize for tensor in problem.product.loop.types)
    multiplying = engine.instructions(amounts.term)
    unused = 0 if engine.whole_slices else 0.7 * (steps - terms / tile.parts / tile.depth)
    step, works = _STEP + multiplying, []
    moved, cached = results * (state * tile.parts if tile.is_joined else amounts.finished), 0.0
    for number, operand in enumerate(problem.operands):
        instructions, size = _fetching(plan, amounts, number)
        elements = matrices * amounts.lengths[number] * terms
        step, moved = step + instructions, moved + elements * size
        cached += teams * steps * plan.length(number) * tile.depth * size
        if plan.is_packed(number):
            both = amounts.read[number] + sum(dtype.itemsize for dtype in operand.dtypes)
            works.append(_plain(elements / 4, elements * both, 60 + 4 * amounts.producers[number]))
    cells = tile.rows * tile.columns / engine.size
    ending = _LEAVING / problem.store_lanes + 2 + amounts.epilogue * (not tile.is_joined)
    works.append(
        Work(
            math.ceil(teams / tile.matrices) * plan.group,
            plan.group,
            moved,
            _SETUP + steps * step - unused * multiplying + cells * ending,
            2 + steps / (tile.stages - 1) * max(0.0, 1 - step / 400) / 2,
            steps + 2 * engine.bands / plan.leaving,
            cached,
            plan.registers,
            plan.local_bytes,
        )
    )
    if tile.is_joined:
        size = tile.parts * state * (1 + 2 * tile.mirrored) + amounts.finished
        each = 40 + 3 * tile.parts + amounts.epilogue
        works.append(_plain(results, results * size, each, 1 + min(tile.parts, 32) / 8))
    return works
