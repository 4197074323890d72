"""How the accesses of a launch without loops run through memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from castwise.dialects import array, kernel
from castwise.ir import bends, extents
from castwise.ir.extents import Index
from castwise.ir.op import ops_of
from castwise.ir.traits import is_pure
from castwise.ir.types import type_of
from castwise.passes.schedule.nest import Nest
from castwise.rewriting import analysis

Move: TypeAlias = kernel.LoadOp | kernel.StoreOp
Chain: TypeAlias = tuple[str, ...]
"""Variables from the fastest on. All but the last are short, and together they make one run."""

_LARGEST_PIN = 256


def itemsize(op: Move) -> int:
    return type_of(op.buffer).dtype.itemsize


def is_plain(nest: Nest) -> bool:
    """Whether it is worth these strategies, and its body only loads, computes and stores."""
    if nest.loops or not nest.keeps_points or not nest.shape or nest.sizes.moves(*nest.shape):
        return False
    plain = (kernel.LoadOp, kernel.StoreOp, array.RepeatOp)
    ops = ops_of(nest.launch.block())
    return all(isinstance(op, plain) or is_pure(type(op)) for op in ops)


def _rank(step: Index) -> tuple[int, int]:
    """Steps are products of extents, so their form tells which is the longer."""
    return max((len(term), abs(factor)) for term, factor in extents.terms(step).items())


def _step(at: Index, name: str, names: Sequence[str]) -> Index | None:
    step = extents.coefficient(at, name)
    if step is None or not extents.names(step).isdisjoint(names):
        return None
    return -step if extents.is_nonnegative(-step) else step


def order_of(at: Index, names: Sequence[str]) -> Chain:
    """The variables that an address moves steadily with, from the fastest on."""
    steps = {name: step for name in names[::-1] if (step := _step(at, name, names))}
    return tuple(sorted(steps, key=lambda name: _rank(steps[name])))


class Layout:
    """Short extents that the runs depend on get `pins`, each of which is a size class."""

    def __init__(self, nest: Nest) -> None:
        self.nest, self.sizes = nest, nest.sizes
        self.points = nest.points  # before a pin changes how they are counted
        self.bounds = dict(nest.launch.over.data)
        self.names = list(self.bounds)
        self.pins: dict[str, Index] = {}
        ops = ops_of(nest.launch.block())
        self.moves: list[Move] = [op for op in ops if isinstance(op, Move)]
        self.stores = [op for op in self.moves if isinstance(op, kernel.StoreOp)]
        self.in_place = analysis.depends_on_order(nest.launch.block())
        """A point must then run only once."""
        self._straight = {op: bends.unbent(op.at.data, *self.names) for op in self.moves}

    def address(self, op: Move) -> Index:
        """Away from any bend."""
        return extents.substitute(self._straight[op], self.pins)

    def extent(self, name: str) -> Index:
        return extents.substitute(self.bounds[name], self.pins)

    def about(self, name: str, most: int) -> int:
        return self.nest.about(self.extent(name), most=most)

    def is_full(self, op: Move) -> bool:
        """Whether each point has an element of its own, and not one that a cache holds."""
        return extents.names(op.at.data).issuperset(self.names)

    def step(self, op: Move, name: str) -> Index | None:
        """Without its sign."""
        return _step(self.address(op), name, self.names)

    def order(self, op: Move) -> Chain:
        return order_of(self.address(op), self.names)

    def pinned(self, amount: Index, limit: int) -> int | None:
        """The value of `amount`, if it is at most `limit`."""
        amount = extents.substitute(amount, self.pins)
        if self.sizes.moves(amount) or not self.sizes.at_most(amount, limit):
            return None
        for name in sorted(extents.names(amount)):
            if (value := self.sizes.exactly(extents.symbol(name), _LARGEST_PIN)) is not None:
                self.pins[name] = value
        amount = extents.substitute(amount, self.pins)
        return amount if isinstance(amount, int) else None

    def chain(self, op: Move, limit: int) -> Chain:
        """The variables whose steps are at most `limit` elements."""
        found: list[str] = []
        for name in self.order(op):
            if self.pinned(self.step(op, name) or 0, limit) is None:
                break
            if found and self.pinned(self.extent(found[-1]), limit) is None:
                break
            found.append(name)
        return tuple(found)

    def count(self, names: Iterable[str]) -> int:
        """The points of these short variables."""
        return extents.evaluate(extents.product(map(self.extent, names)), {})

    def alignment(self, op: Move, run: Sequence[str], most: int) -> int:
        """The most elements, up to `most`, that divide each run along these variables."""
        first = extents.substitute(self.address(op), dict.fromkeys(run, 0))
        length = extents.product(map(self.extent, run))
        variables = frozenset(self.names)
        amounts = (length, first - extents.substitute(first, dict.fromkeys(variables, 0)))
        while most > 1 and not all(
            analysis.is_multiple(amount, most, variables, self.sizes) for amount in amounts
        ):
            most //= 2
        return most
