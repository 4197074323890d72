"""What the strategies for a CPU's products share: how much a tile can hold, and what it costs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from castwise.dialects import kernel
from castwise.dialects.target import Target
from castwise.ir.extents import Index
from castwise.ir.op import ops_of
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Sizes
from castwise.ir.types import bytes_of
from castwise.passes.schedule.bodies import instructions_in, instructions_of
from castwise.passes.schedule.costs import Work, units_of
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.products.blocks import Plan
from castwise.passes.schedule.products.product import Product
from castwise.passes.schedule.products.terms import plain_sums

TINY_SUM = 8
"""So few terms are better written out than tiled."""
IN_FLIGHT = 8
"""So many independent totals hide the latency of a processor's two vector units."""
_MOST_TILE_OPS = 200
"""A driver's compile time follows the length of a tile's loop."""


class Term(NamedTuple):
    """One point of a product's loop."""

    lanes: int
    """Of a vector register."""
    cost: float
    """The instructions that compute it and add it, without the loads."""
    join: float
    bytes: int
    """Of the state."""
    most_cells: int
    """How many a tile can take, before its code is too long or its totals fill the registers."""


def term_of(product: Product, target: Target) -> Term:
    loop, join = product.loop, instructions_in(product.loop.joining)
    ops = [*product.pair, *ops_of(loop.joining)]
    values = [*product.left.staged, *product.right.staged, *(v for op in ops for v in op.results)]
    lanes = target.register_bytes // max(bytes_of([value]) for value in (*values, *loop.results))
    fused = loop.contracts.data and target.fma and all(plain_sums(product))
    cost = (sum(map(instructions_of, product.pair)) + join) / (1 + fused)
    length = max(1, len(ops) + len(product.fixed) - len(set(loop.identities)))
    cells = min(_MOST_TILE_OPS // length, target.registers // len(loop.results))
    return Term(min(lanes, kernel.VECTOR_WIDTHS[-1]), cost, join, bytes_of(loop.results), cells)


def filled(sizes: Sizes, extent: Index, width: int) -> int:
    """The largest power of two, up to `width`, that `extent` is sure to reach."""
    while width > 1 and not sizes.always_exceeds(extent, width - 1):
        width //= 2
    return width


def schedule_of(strategy: str, plan: Plan) -> Schedule:
    return Schedule.of(
        strategy,
        rows=plan.rows.width,
        vectors=plan.across,
        lanes=plan.columns.width,
        strips=plan.strips,
        panels=plan.panels,
        depth=plan.depth,
        part=plan.chunks * plan.depth * (plan.chunks > 1),
        swapped=plan.swapped,
    )


def order_of(plan: Plan) -> Hashable:
    return "blocks", plan.depth, plan.chunks


def plan_for(schedule: Schedule, plans: Iterable[Plan]) -> Plan:
    own = schedule.with_knobs(rolled=0, most_copies=0, most_lanes=0)
    return next(plan for plan in plans if schedule_of(own.strategy, plan) == own)


def shared_out(nest: Nest, items: float, moved: float, instructions: float) -> Work:
    """Threads take work-items as they come free, so that many share out evenly."""
    units = units_of(nest.target)
    items = units * (items // units) if items >= 2 * units else items
    return Work(items, 1, moved, instructions / items, 0)


def joining(nest: Nest, term: Term, parts: int) -> Work:
    states = nest.points * parts
    return shared_out(nest, max(1.0, states / 2**15), states * term.bytes, states / term.lanes)
