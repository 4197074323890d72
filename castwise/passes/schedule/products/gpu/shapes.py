"""The tiles that are worth listing for a product, on a target."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from castwise.dialects.kernel.units import COPY_BYTES
from castwise.ir import extents
from castwise.ir.dtypes import F64
from castwise.passes.schedule.costs import units_of
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.products.gpu.estimates import Amounts, tiles_of
from castwise.passes.schedule.products.gpu.plan import Plan
from castwise.passes.schedule.products.gpu.problem import Problem
from castwise.passes.schedule.products.gpu.tile import Tile
from castwise.rewriting.sweeps import rounds

_Shape: TypeAlias = tuple[int, int, int, int]
"""The rows and columns of a tile, and those of a work-item or a warp. Each is listed turned too."""

_IN_REGISTERS: Sequence[_Shape] = (
    (128, 64, 8, 8),
    (64, 64, 8, 4),
    (64, 64, 4, 4),
    (128, 32, 8, 4),
    (64, 32, 4, 4),
    (32, 32, 4, 4),
    (32, 32, 2, 2),
    (128, 16, 4, 4),
    (64, 16, 2, 4),
    (128, 8, 2, 4),
    (16, 16, 4, 4),
    (16, 16, 2, 2),
    (8, 8, 2, 2),
)
_OF_HALVES: Sequence[_Shape] = (
    (128, 128, 64, 64),
    (128, 64, 64, 32),
    (64, 64, 32, 32),
    (64, 32, 32, 16),
    (32, 32, 16, 16),
    (64, 16, 16, 16),
    (16, 16, 16, 16),
)
_OF_DOUBLES: Sequence[_Shape] = _OF_HALVES[1:]
_LONGEST_PART = 2**14
"""One accumulator adds this many terms with a relative error of about 30 roundings."""
_MANY_RESULTS = 2**24
"""Beyond this the parts would take more memory than the operands, so they are longer."""
_SHORTEST_PART = 128
_SMALLEST_GROUP = 64
_MOST_TERM_OPS = 1200
"""For one term of all the results of a work-item. The driver's time follows it."""
_MOST_STATE_WORDS, _MOST_FETCHED_WORDS = 64, 32


def _shapes(listed: Sequence[_Shape], amounts: Amounts) -> Iterator[_Shape]:
    """Those that the result fills by over half, or as well as any does."""
    turned = [(c, r, w, h) for r, c, h, w in listed if r != c]
    smallest = min(shape[1] for shape in listed)
    for shape in (*listed, *turned):
        if all(n < 2 * length or n == smallest for n, length in zip(shape, amounts.lengths)):
            yield shape


def _parts(nest: Nest, problem: Problem, amounts: Amounts, groups: float) -> list[int]:
    """The fewest that are accurate, and as many as fill the device."""
    length, fewest = problem.summed.length, 1
    if rounds(problem.product.loop) or nest.target.max_iterations:
        results = extents.product(nest.shape)
        many = nest.sizes.exceeds(results, _MANY_RESULTS) and not nest.target.max_iterations
        longest = _LONGEST_PART * (8 if many else 1)
        fewest = nest.about(length, longest, 2**40) // longest
    axes = (problem.batch, problem.summed, problem.left.own, problem.right.own)
    if nest.sizes.moves(*(axis.length for axis in axes)):  # their buffer would have no one size
        return [1] if fewest == 1 else []
    filling = 2 ** math.floor(math.log2(2 * units_of(nest.target) / groups))
    most = 2 ** math.floor(math.log2(amounts.terms / _SHORTEST_PART))
    return sorted({int(max(fewest, min(most, n))) for n in (1, filling, 2 * filling)})


def _fits(nest: Nest, plan: Plan) -> bool:
    target = nest.target
    return plan.group <= target.max_group and plan.local_bytes <= target.local_bytes


def _direct(nest: Nest, plan: Plan, turned: bool) -> int:
    """The operands that can be copied in the background. A `turned` one goes element by element."""
    everything = plan.with_tile(direct=3)

    def can(number: int) -> bool:
        operand, lanes = plan.problem.operands[number], everything.lanes(number)
        sizes = {dtype.itemsize * lanes for dtype in operand.dtypes}
        plain = operand.is_plain or plan.is_packed(number)
        return plain and sizes <= set(COPY_BYTES) and (turned or lanes >= plan.lanes(number))

    return sum(can(number) << number for number in (0, 1)) if nest.target.matrix_units else 0


def _deepest(nest: Nest, plan: Plan, depths: Sequence[int], turned: bool) -> Plan | None:
    """The first of these depths that fits, with as many stages as are of use."""
    for depth in depths:
        direct = _direct(nest, plan.with_tile(depth=depth), turned)
        for stages in (4, 3) if direct == 3 else (2,):
            found = plan.with_tile(depth=depth, direct=direct, stages=stages)
            if _fits(nest, found) and found.fetched_words <= _MOST_FETCHED_WORDS:
                return found
    return None


def _can_mirror(nest: Nest, plan: Plan, amounts: Amounts) -> bool:
    """Its buffer needs one size, and must not double a large result."""
    if not plan.problem.symmetric or amounts.lengths[0] <= max(plan.tile[:2]):
        return False
    fixed = not nest.sizes.moves(*nest.shape)
    return fixed and nest.sizes.at_most(extents.product(nest.shape), _MANY_RESULTS)


def _variants(nest: Nest, plan: Plan, amounts: Amounts, depths: Sequence[int]) -> Iterator[Plan]:
    """The ways to feed a tile of one shape."""
    # A slice that is cut short is not unrolled, and one that is filled with zeros is wasted.
    depths = [depth for depth in depths if depth <= max(8, amounts.terms / 2)] or depths[-1:]
    ways = {_direct(nest, plan, turned): turned for turned in (True, False)}.values()
    fed = filter(None, (_deepest(nest, plan, depths, turned) for turned in ways))
    halves = (0, 1) if _can_mirror(nest, plan, amounts) else (0,)
    for found in (each.with_tile(mirrored=mirrored) for each in fed for mirrored in halves):
        groups = amounts.matrices * tiles_of(found.tile, amounts) / plan.tile.matrices
        for parts in _parts(nest, plan.problem, amounts, groups):
            steps = math.ceil(amounts.terms / parts / found.tile.depth)
            yield found.with_tile(parts=parts, stages=min(found.tile.stages, steps + 1))


def _batched(plan: Plan, amounts: Amounts) -> Plan:
    """Small groups share a work-group, if there is a batch."""
    matrices = max(1, _SMALLEST_GROUP // plan.engine.size)
    return plan.with_tile(matrices=matrices) if amounts.matrices >= matrices else plan


def in_registers(nest: Nest, amounts: Amounts, planned: Callable[[Tile], Plan]) -> Iterator[Plan]:
    for rows, columns, height, width in _shapes(_IN_REGISTERS, amounts):
        plan = _batched(planned(Tile(rows, columns, 8, height, width)), amounts)
        ops = height * width * plan.problem.term_ops
        if height * width > 4 and (plan.state_words > _MOST_STATE_WORDS or ops > _MOST_TERM_OPS):
            continue
        depths = [depth for depth in (32, 16, 8, 4, 2) if depth <= max(8, 1024 // ops)]
        yield from _variants(nest, plan, amounts, depths)


def _packings(nest: Nest, problem: Problem) -> list[int]:
    """Nothing, and the operands that cannot be copied as they are."""
    lengths = [axis.length for axis in (problem.batch, problem.summed)]
    packed = 0
    for number, operand in enumerate(problem.operands):
        shape = [*lengths, operand.own.length]
        narrow = operand.lanes * operand.dtypes[0].itemsize < min(COPY_BYTES) * 2
        if (narrow or not operand.is_plain) and not nest.sizes.moves(*shape):
            packed |= nest.sizes.at_most(extents.product(shape), 2**29) << number
    return sorted({0, packed})


def in_units(nest: Nest, amounts: Amounts, planned: Callable[[Tile], Plan]) -> Iterator[Plan]:
    problem = planned(Tile(16, 16, 16, 16, 16)).problem
    doubles = problem.left.dtypes == [F64]
    depths = (16, 8) if doubles else (64, 32, 16)
    for packed in _packings(nest, problem):
        for rows, columns, height, width in _shapes(
            _OF_DOUBLES if doubles else _OF_HALVES, amounts
        ):
            plan = _batched(planned(Tile(rows, columns, 16, height, width, packed=packed)), amounts)
            yield from _variants(nest, plan, amounts, depths)
