"""Products on a GPU. `shapes.py` lists the tiles, `estimates.py` prices and `tiling.py` emits one.

`tiles` multiplies in each work-item's registers, and `matrix_units` in those of NVIDIA's warps.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from castwise.dialects import function
from castwise.ir.schedules import Schedule
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.products.gpu import shapes
from castwise.passes.schedule.products.gpu.estimates import amounts_of, works_of
from castwise.passes.schedule.products.gpu.plan import Plan
from castwise.passes.schedule.products.gpu.problem import Problem, problem_of
from castwise.passes.schedule.products.gpu.registers import Registers
from castwise.passes.schedule.products.gpu.tile import Engine, Tile
from castwise.passes.schedule.products.gpu.tiling import Tiler
from castwise.passes.schedule.products.gpu.units import Units, for_units
from castwise.passes.schedule.products.product import product_of
from castwise.passes.schedule.strategy import Candidate, Strategy

_TILES, _UNITS = "tiles", "matrix_units"
_THIN = 4
"""With so few rows or columns, a work-item can hold all that is used again."""


class _Method(NamedTuple):
    problem: Problem
    engine: Callable[[Problem, Tile], Engine]

    def plan(self, tile: Tile) -> Plan:
        return Plan(self.problem, tile, self.engine)


def _method(nest: Nest, strategy: str) -> _Method | None:
    product = product_of(nest.launch) if nest.loops and nest.only_merged else None
    if product is None or not nest.large:
        return None
    if nest.target.max_iterations and any(op.regions for op in product.loop.block().ops):
        return None  # the limit counts the turns of inner loops too, for each of many results
    if strategy == _TILES:
        return _Method(problem_of(product, nest.sizes), Registers)
    found = for_units(product, nest.target, function.options_of(nest.func).fast_math)
    if found is None:
        return None
    return _Method(problem_of(found[0], nest.sizes), functools.partial(Units, unit=found[1]))


def _candidates(strategy: str, nest: Nest) -> Iterator[Candidate]:
    method = _method(nest, strategy)
    if method is None or any(
        nest.sizes.at_most(o.own.length, _THIN) for o in method.problem.operands
    ):
        return
    amounts = amounts_of(nest, method.problem)
    listing = shapes.in_registers if strategy == _TILES else shapes.in_units
    for plan in listing(nest, amounts, method.plan):
        schedule = Schedule.of(strategy, **plan.tile._asdict())
        yield Candidate(
            schedule, works_of(plan, amounts), (strategy, plan.tile.parts, plan.tile.mirrored)
        )


def _apply(nest: Nest, schedule: Schedule) -> None:
    method = _method(nest, schedule.strategy)
    assert method is not None
    Tiler(nest.func, method.plan(Tile.of(schedule)), schedule.strategy).run()


STRATEGIES = tuple(
    Strategy(functools.partial(_candidates, name), _apply) for name in (_TILES, _UNITS)
)
