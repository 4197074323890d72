"""Finds the few points at the ends of a loop that its tests are for, as in a padded stencil."""

from __future__ import annotations

from typing import NamedTuple

from castwise.dialects import kernel
from castwise.ir import extents, ranges
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.sizes import Condition
from castwise.ir.types import type_of

_WIDEST = 8


class Borders(NamedTuple):
    """Between the first `head` points and the last `tail`, these hold and these are in range."""

    head: int = 0
    tail: int = 0
    conditions: frozenset[Condition] = frozenset()
    loads: frozenset[Op] = frozenset()


def borders_of(loop: kernel.LoopOp, around: ranges.Ranges) -> Borders:
    """Along its last variable. `around` has the ranges of names from outside it."""
    *outer, (name, extent) = loop.over.data
    point, widths, conditions = extents.symbol(name), [0, 0], set[Condition]()
    for test in (op for op in loop.walk() if isinstance(op, kernel.TestOp)):
        for condition in test.conditions.data:
            left, relation, right = condition
            room: dict[str, Index] = {">=": left - right, "<": right - left - 1}
            for end, distance in enumerate((point, extent - 1 - point)):
                width = distance - room[relation] if relation in room else None
                if isinstance(width, int) and width <= _WIDEST:
                    widths[end] = max(widths[end], width)
                    conditions.add(condition)
    head, tail = widths
    inside = {**around, **dict(outer), name: extent - head - tail}

    def stays_inside(load: kernel.LoadOp) -> bool:
        at = extents.substitute(load.at.data, {name: point + head})
        size = extents.product(type_of(load.buffer).shape)
        bounds = (ranges.greatest(gap, inside) for gap in (-at, at - size + 1))
        return not load.offset and all(b is not None and extents.is_nonnegative(-b) for b in bounds)

    loads = (op for op in loop.walk() if isinstance(op, kernel.LoadOp))
    safe = frozenset(op for op in loads if op.guarded.data and stays_inside(op))
    return Borders(head, tail, frozenset(conditions), safe)
