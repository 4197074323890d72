"""Finds the operands that run through memory in another order than the result does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.passes.schedule.moves.layout import Chain, Layout, Move, is_plain, itemsize
from castwise.passes.schedule.nest import Nest


class Side(NamedTuple):
    """The accesses that share one order."""

    moves: Sequence[Move]
    order: Chain
    """All the variables, from the fastest on."""
    lead: Chain
    """The short variables that come first."""

    @property
    def long(self) -> str:
        """The variable that carries on each run of `lead`."""
        return self.order[len(self.lead)]

    @property
    def itemsize(self) -> int:
        return max(map(itemsize, self.moves))


class Crossing(NamedTuple):
    layout: Layout
    own: Side
    """That of the result."""
    other: Side
    short: Chain
    """The variables that are taken whole, in the order of the launch."""


def crossing_of(nest: Nest, limit: int, records: bool = False) -> Crossing | None:
    """Runs of up to `limit` elements are short, and so are continued by one more variable.

    With `records`, a short run of the result will do, and both sides may then be the result's.
    """
    if not is_plain(nest) or len(nest.shape) < 2:
        return None
    layout = Layout(nest)
    store, orders = layout.stores[0], {op: layout.order(op) for op in layout.moves}
    usual = orders[store]

    def crosses(op: Move) -> bool:
        picked = isinstance(op, kernel.LoadOp) and op.offset
        return not picked and orders[op] != tuple(name for name in usual if name in orders[op])

    crossed = sorted(filter(crosses, layout.moves), key=lambda op: -len(orders[op]))
    if not (crossed or records) or len(usual) < len(layout.names):
        return None
    if not (nest.large or (nest.unknown and not nest.target.cpu)):
        return None
    own, model = layout.chain(store, limit), next(iter(crossed), store)
    other = layout.chain(model, limit)
    if not other or own == other:
        model, other = store, own
        if not (records and own[1:]):
            return None
    short = tuple(name for name in layout.names if name in (*own[:-1], *other[:-1]))
    if not own or len(short) == len(layout.names):
        return None

    def side(order: Chain, chain: Chain) -> Side:
        order += tuple(name for name in usual if name not in order)
        lead = next(k for k, name in enumerate(order) if name not in short)
        alike = (op for op in layout.moves if orders[op][: len(chain)] == chain)
        moves = [op for op in alike if order[lead] in extents.names(op.at.data)]
        return Side(moves, order, order[:lead])

    found = Crossing(layout, side(usual, own), side(orders[model], other), short)
    return found if found.own.moves and found.other.moves else None
