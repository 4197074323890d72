"""The launch of an `array.panel`, whose groups each hold the square and some sides in registers.

At each step, the work-items that hold the pivot's row put it in local memory, and all subtract
their multiples of it. A substitution holds the transpose of its triangle, so that this row also has
the multipliers. Every group repeats the work on the square, and so none waits for another.
"""

from __future__ import annotations

import functools

from castwise.dialects import array
from castwise.dialects.array import PANEL_ROWS, PANEL_STEP
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting.builder import Value, fn

_ACROSS = 16
"""The work-items side by side. `PANEL_STEP` of those rows make a group."""
_SIDES = 64
"""Of one group, if there are many."""
_LARGEST_SQUARE = 64
"""That a group's registers hold."""


def expand(out: Writer, op: array.PanelOp) -> None:
    order = op.type.shape[0]
    op.expect(out.sizes.at_most(order, PANEL_ROWS), f"has more than {PANEL_ROWS} rows")
    is_small = isinstance(order, int) and not order % PANEL_STEP and order <= _LARGEST_SQUARE
    if is_small or op.kind.data == "cholesky":
        _Panel(out, op).emit()
    else:
        fields = {"group": PANEL_ROWS, "strategy": "panel", "why": "it substitutes"}
        body = functools.partial(_substitute, out, op.kind.data)
        out.launch([op.type.shape[1], PANEL_ROWS], body, **fields)


def _substitute(out: Writer, kind: str, side: Index, member: Index) -> None:
    """A group has one side, and a work-item one row, whose factors it reads well ahead of use."""
    (square, sides), (result,) = out.operands, out.results
    order, shared = result.shape[0], out.local(result.dtype, 2)

    def place(index: Index) -> Index:
        inside = extents.minimum(index, order - 1)
        return order - 1 - inside if kind.endswith("upper") else inside

    def factors(run: Index) -> list[Value]:
        return [square.compute(row, place(run * PANEL_STEP + j)) for j in range(PANEL_STEP)]

    def advance(run: Index, state: list[Value]) -> list[Value]:
        (x, *held), ahead = state, factors(run + 1)
        for j, factor in enumerate(held):
            k = run * PANEL_STEP + j
            shared.store(x * inverse, j % 2, when=[Condition(member, "==", k)])
            out.barrier()
            new = x - factor * shared.load(j % 2)
            x = fn.where(out.test([Condition(k, "<", member)]), new, x)
        return [x, *ahead]

    row = place(member)
    pivot = out.constant(1, result.dtype) if kind.startswith("unit") else square.compute(row, row)
    inverse, start = 1 / pivot, [sides.compute(row, side), *factors(0)]
    x = out.count(extents.ceil_div(order, PANEL_STEP), start, advance)[0]
    result.store(x / pivot, row, side, when=[Condition(member, "<", order)])


class _Panel:
    """A work-item holds every 16th row, and of those every 16th element."""

    def __init__(self, out: Writer, op: array.PanelOp) -> None:
        self.out, self.kind = out, op.kind.data
        (self.square, self.sides), (self.result,) = out.operands, out.results
        order, self.count = op.type.shape
        assert isinstance(order, int)
        self.order, self.factors = order, self.kind == "cholesky"
        self.is_unit = self.kind.startswith("unit")
        self.skipped = order if self.factors else 0
        """The first sides, which are the square's own."""
        self.width = _ACROSS if out.sizes.at_most(self.count, 2 * _ACROSS) else _SIDES

    def emit(self) -> None:
        groups = extents.ceil_div(self.count - self.skipped, self.width)
        groups = extents.maximum(groups, 1) if self.factors else groups
        fields = {"group": PANEL_STEP * _ACROSS, "strategy": "panel", "why": "it substitutes"}
        self.out.launch([groups, PANEL_STEP, _ACROSS], self._body, **fields)

    def _turned(self, index: Index) -> Index:
        return self.order - 1 - index if self.kind.endswith("upper") else index

    def _side(self, place: int) -> Index:
        """The column of the sides that a work-item has at this place of a held row."""
        return self.skipped + self.group * self.width + place - self.order + self.column

    def _element(self, row: Index, place: int) -> Value:
        if place >= self.order:
            side = extents.minimum(self._side(place), self.count - 1)
            return self.sides.compute(self._turned(row), side)
        at = (self._turned(row), self._turned(place + self.column))
        return self.square.compute(*(at if self.factors else at[::-1]))

    def _body(self, group: Index, row: Index, column: Index) -> None:
        out, length = self.out, self.order + self.width
        self.group, self.row, self.column = group, row, column
        self.shared = out.local(self.result.dtype, 2, length)
        starts = range(0, self.order, PANEL_STEP)
        held = {
            (first, place): self._element(first + row, place)
            for first in starts
            for place in range(first, length, _ACROSS)
        }
        if not self.factors:
            self.inverses = out.local(self.result.dtype, self.order)
            out.branch([Condition(row, "==", column)], lambda: self._invert(held))
        for first in starts:
            moving = [key for key in held if self.factors or key[1] >= self.order]
            step = functools.partial(self._step, first, held, moving)
            start = [out.constant(1, self.result.dtype), *(held[key] for key in moving)]
            pivot, *values = out.count(PANEL_STEP, start, step)
            held = held | dict(zip(moving, values))
            self._finish(
                first, pivot, {place: x for (top, place), x in held.items() if top == first}
            )
            held = {key: x for key, x in held.items() if key[0] != first}

    def _invert(self, held: dict[tuple[int, int], Value]) -> None:
        """A substitution knows its pivots beforehand, so that no step waits for a division."""
        for first in range(0, self.order, PANEL_STEP):
            x = held[first, first]
            self.inverses.store(x.like(-1) if self.is_unit else -1 / x, first + self.row)

    def _step(
        self,
        first: int,
        held: dict[tuple[int, int], Value],
        moving: list[tuple[int, int]],
        k: Index,
        state: list[Value],
    ) -> list[Value]:
        out, shared, slot = self.out, self.shared, k % 2  # two rows in turn need one barrier a step
        now = held | dict(zip(moving, state[1:]))

        def publish() -> None:
            for (top, place), x in now.items():
                if top == first:
                    shared.store(x, slot, place + self.column)

        is_own = [Condition(self.row, "==", k)]
        out.branch(is_own, publish)
        out.barrier()
        pivot = state[0] if self.is_unit else shared.load(slot, first + k)
        inverse = -1 / pivot if self.factors else self.inverses.load(first + k)
        is_below = out.test([Condition(k, "<", self.row)])
        tops, places = (dict.fromkeys(each) for each in zip(*moving))
        multipliers = {top: shared.load(slot, top + self.row) for top in tops}
        scaled = {place: shared.load(slot, place + self.column) * inverse for place in places}
        after = [fn.where(out.test(is_own), pivot, state[0])]
        for top, place in moving:
            x, terms = now[top, place], (multipliers[top], scaled[place])
            new = fn.fma(*terms, x) if out.target.fma else terms[0] * terms[1] + x
            after.append(fn.where(is_below, new, x) if top == first else new)
        return after

    def _finish(self, first: int, pivot: Value, values: dict[int, Value]) -> None:
        out, row = self.out, self._turned(first + self.row)
        divisor = fn.where(pivot > 0, fn.sqrt(pivot), pivot) if self.factors else pivot
        for place in range(self.order, self.order + self.width, _ACROSS):
            side = self._side(place)
            inside = [Condition(side, "<", self.count)]
            self.result.store(values[place] / divisor, row, side, when=inside)
        for place in range(0, self.skipped, _ACROSS):
            column, x = place + self.column, pivot.like(0)
            if place >= first:
                x = fn.where(out.test([Condition(row, "<", column)]), values[place] / divisor, x)
                x = fn.where(out.test([Condition(row, "==", column)]), divisor, x)
            self.result.store(x, row, column, when=[Condition(self.group, "==", 0)])
