"""Whether two steps of a loop can touch one element, judged axis by axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents, ranges
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index, Shape
from castwise.ir.interfaces import Control
from castwise.ir.op import Op, ops_of
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import type_of

_FEWEST_STEPS = 3
"""With fewer at hand, a loop could be independent for that reason alone."""


class Touch(NamedTuple):
    buffer: SSAValue
    writes: bool
    position: Shape | None
    """None if it may be anywhere."""
    inner: Bounds
    """The names that move while one step runs."""

    def renamed(self, names: Mapping[str, Index]) -> Touch:
        """With other values for names. Those no longer move."""
        at = self.position and tuple(extents.substitute(i, names) for i in self.position)
        inner = ((k, extents.substitute(n, names)) for k, n in self.inner if k not in names)
        return self._replace(position=at, inner=tuple(inner))


def touches(ops: Iterable[Op], inner: Bounds = ()) -> Iterator[Touch]:
    for op in ops:
        if isinstance(op, kernel.LoadOp | kernel.StoreOp) and kernel.is_buffer(op.buffer):
            at = op.position.data
            known = len(at) == len(type_of(op.buffer).shape)
            yield Touch(op.buffer, isinstance(op, kernel.StoreOp), at if known else None, inner)
        elif isinstance(op, Control | kernel.StencilOp):
            moves = isinstance(op, kernel.MoveOp | kernel.StencilOp)
            yield from (Touch(buffer, moves, None, inner) for buffer in op.operands)
        own: Bounds = op.settings.get("over", ()) if op.regions or isinstance(op, Control) else ()
        for region in op.regions:
            yield from touches(ops_of(region.block), inner + own)
        if not op.regions:
            inner += own


def written(ops: Iterable[Op]) -> dict[SSAValue, None]:
    return dict.fromkeys(touch.buffer for touch in touches(ops) if touch.writes)


def allocated(ops: Iterable[Op]) -> dict[SSAValue, None]:
    inside = (each for op in ops for each in op.walk())
    return dict.fromkeys(op.buffer for op in inside if isinstance(op, kernel.AllocOp))


def names_defined(op: Op) -> set[str]:
    return {name for each in op.walk() if isinstance(each, Control) for name, _ in each.defines}


def _pairs(found: Sequence[Touch]) -> Iterator[tuple[Touch, Touch]]:
    """Both orders of those that matter: to one buffer, and not both loads."""
    by_buffer: dict[SSAValue, dict[Touch, None]] = {}
    for touch in found:
        by_buffer.setdefault(touch.buffer, {})[touch] = None
    for group in by_buffer.values():
        if any(touch.writes for touch in group):
            yield from ((a, b) for a, b in itertools.product(group, group) if a.writes or b.writes)


class Analysis:
    """Of one loop. An answer of "apart" may rest on the sizes at hand, which it then records."""

    def __init__(self, loop: kernel.StepsOp, sizes: Sizes) -> None:
        self.loop, self.sizes = loop, sizes
        inside = names_defined(loop)
        self.outer = {name: n for name, n in sizes.moving.items() if name not in inside}

    def _shared(self, ops: Iterable[Op]) -> list[Touch]:
        """A buffer that the loop allocates starts anew at each step."""
        local = allocated([self.loop])
        return [touch for touch in touches(ops) if touch.buffer not in local]

    def is_independent(self) -> bool:
        if self.loop.flag:
            return False
        return self.points_are_apart(self._shared(ops_of(self.loop.block())), *self.loop.over.data)

    def points_are_apart(self, found: Sequence[Touch], bound: tuple[str, Index]) -> bool:
        """Whether no element is shared between two values of the variable in `bound`."""
        (name, count), gap = bound, extents.symbol("gap'")
        limits = {name: count, "gap'": count - extents.symbol(name) - 1}
        return self._apart(found, {}, {name: extents.symbol(name) + 1 + gap}, limits, count)

    def allows_wavefront(self, inner: kernel.StepsOp, skew: int) -> bool:
        """Whether the steps (i, j) of a nest may run in the order of `skew * i + j`.

        It is so if none meets a step of a later row that would then run before it, or with it.
        """
        (row, rows), (column, columns) = *self.loop.over.data, *inner.over.data
        down, left = extents.symbol("down'"), extents.symbol("left'")
        later = extents.symbol(row) + 1 + down
        limits = {
            row: rows,
            "down'": rows - extents.symbol(row) - 1,
            column: extents.substitute(columns, {row: later}),
            "left'": columns - extents.symbol(column) - skew * (1 + down),
        }
        first = {column: extents.symbol(column) + skew * (1 + down) + left}
        found = self._shared(ops_of(inner.block()))
        return self._apart(found, first, {row: later}, limits, rows)

    def _apart(
        self,
        found: Sequence[Touch],
        first: Mapping[str, Index],
        second: Mapping[str, Index],
        limits: Mapping[str, Index],
        count: Index,
    ) -> bool:
        needed: list[Condition] = []
        trusts = (self._at_hand(self.sizes.most(count)) or 0) >= _FEWEST_STEPS
        for one, other in _pairs(found):
            if one.position is None or other.position is None:
                return False
            primes = {name: extents.symbol(name + "'") for name, _ in other.inner}
            other = other._replace(inner=tuple((name + "'", n) for name, n in other.inner))
            one, other = one.renamed(first), other.renamed({**second, **primes})
            known = {**self.outer, **limits, **dict(one.inner), **dict(other.inner)}
            gaps = [a - b for a, b in zip(one.position or (), other.position or ())]
            bounds = [ranges.greatest(side, known) for gap in gaps for side in (gap, -gap)]
            tests = [Condition(bound, "<", 0) for bound in bounds if bound is not None]
            if any(map(_skips_zero, gaps)) or any(test.decide() for test in tests):
                continue
            holding = [test for test in tests if trusts and (self._at_hand(test.left) or 0) < 0]
            if not holding:
                return False
            needed.append(holding[0])
        return all(self.sizes.ask(condition, unknown=False) for condition in needed)

    def _at_hand(self, index: Index) -> int | None:
        values = self.sizes.values
        return extents.evaluate(index, values) if extents.names(index) <= values.keys() else None


def _skips_zero(gap: Index) -> bool:
    """As `2 * i - 2 * j + 1` does."""
    unit = math.gcd(*(factor for monomial, factor in extents.terms(gap).items() if monomial))
    return unit > 1 and extents.constant_term(gap) % unit != 0
