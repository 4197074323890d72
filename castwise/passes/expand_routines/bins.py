"""An atomic `array.put` on a GPU, whose work-groups each gather their items in local memory first.

If all the bins fit there, few bins get several copies, so that neighbours seldom wait for each
other. Otherwise a group keeps the bins that its first items name, which are likely the busy ones.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from castwise.dialects import array
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import I32
from castwise.ir.extents import Index, Shape, power_of_two_within
from castwise.ir.index_maps import replaced
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value

_FEW_ITEMS = 2**13
_GROUP, _SMALLEST_GROUP = 512, 32
_LOCAL_BYTES = 2**15
_MOST_COPIES = 32
_BUSY_BINS = 1024
_AHEAD = 4
"""So many items are read before the first of them is used."""
_GROUPS_PER_UNIT, _USUAL_UNITS = 4, 32
_MOST_TURNS = 2**10


def pay(out: Writer, op: array.PutOp, items: Shape, indices: Shape) -> bool:
    target, axis = out.target, op.axis.data
    suits = op.atomic.data and not target.cpu and target.max_group >= _SMALLEST_GROUP
    if not suits or items != indices or not out.sizes.exceeds(items[axis], _FEW_ITEMS):
        return False
    return out.sizes.fits_int32(op.type.shape[axis])


def expand(out: Writer, op: array.PutOp, items: Sequence[Held], indices: Held) -> None:
    _Bins(out, op, items, indices).emit()


class _Bins:
    def __init__(self, out: Writer, op: array.PutOp, items: Sequence[Held], indices: Held) -> None:
        self.out, self.items, self.indices = out, items, indices
        self.kind, self.axis = op.atomic.data, op.axis.data
        self.count, self.length = indices.shape[self.axis], op.type.shape[self.axis]
        self.group = power_of_two_within(min(_GROUP, out.target.max_group))
        each = sum(item.dtype.itemsize for item in items)
        room = min(_LOCAL_BYTES, out.target.local_bytes // 2 * (1 + out.target.ptx)) // each
        room = power_of_two_within(room)
        self.all_fit = out.sizes.at_most(self.length, room)
        self.slots = min(room // 2, _BUSY_BINS)
        self.copies = 1
        if self.all_fit:
            self.slots = out.sizes.magnitude(self.length, room // 256, room, 4)
            if not out.sizes.at_most(self.length, self.slots):
                self.slots = room
            self.copies = min(_MOST_COPIES, max(1, room // (4 * self.slots)))

    def emit(self) -> None:
        out, lines = self.out, replaced(self.indices.shape, self.axis)
        batch = self.group * _AHEAD
        most = (out.target.units or _USUAL_UNITS) * _GROUPS_PER_UNIT
        share = extents.ceil_div(most, extents.maximum(1, extents.product(lines)))
        fewest = extents.ceil_div(self.count, batch * _MOST_TURNS)
        groups = extents.minimum(extents.ceil_div(self.count, 2 * batch), share + fewest)
        self.stride = extents.maximum(1, groups) * batch
        fields = {"group": self.group, "strategy": "bins", "why": "it scatters"}
        out.launch([*lines, groups, self.group], self._body, **fields)

    def _body(self, *point: Index) -> None:
        out, (*self.line, number, self.member) = self.out, point
        size, first = self.slots * self.copies, number * self.group * _AHEAD + self.member
        self.totals = [out.local(item.dtype, size) for item in self.items]
        self.owners = None if self.all_fit else out.local(I32, size)
        out.in_turns(size, self.member, self.group, self._clear)
        out.barrier()
        if self.owners is not None:
            out.branch([Condition(first, "<", self.count)], lambda: self._claim(first))
            out.barrier()
        turns = extents.ceil_div(self.count - (first - self.member), self.stride)
        out.for_each(turns, lambda k: self._turn(first + k * self.stride))
        out.barrier()
        used = self.length if self.all_fit else self.slots
        out.in_turns(used, self.member, self.group, self._flush)

    def _at(self, index: Index) -> Shape:
        return (*self.line[: self.axis], index, *self.line[self.axis :])

    def _identity(self, dtype: dtypes.DType) -> Value:
        return self.out.constant(array.identity_of(self.kind, dtype), dtype)

    def _clear(self, slot: Index) -> None:
        for total in self.totals:
            total.store(self._identity(total.dtype), slot)
        if self.owners is not None:
            self.owners.store(self.out.constant(0, I32), slot)

    def _claim(self, item: Index) -> None:
        """A slot's owner is its bin plus 1."""
        out, owners = self.out, self.owners
        assert owners is not None

        def claim(place: Index) -> None:
            owners.store(out.index(place + 1, I32), place % self.slots, once=True)

        out.if_inside(self.indices.compute(*self._at(item)), self.length, claim)

    def _turn(self, first: Index) -> None:
        out, read = self.out, []
        for item in (first + k * self.group for k in range(_AHEAD)):
            at = self._at(extents.minimum(item, self.count - 1))
            read.append(
                (item, self.indices.compute(*at), [each.compute(*at) for each in self.items])
            )
        for item, index, values in read:
            index = out.apply("where", out.test([Condition(item, "<", self.count)]), index, -1)
            out.if_inside(index, self.length, functools.partial(self._add, values))

    def _add(self, values: Sequence[Value], place: Index) -> None:
        out = self.out

        def locally(slot: Index) -> None:
            for total, value in zip(self.totals, values):
                total.join(self.kind, value, slot)

        if self.owners is None:
            return locally(place * self.copies + self.member % self.copies)
        slot = place % self.slots
        is_kept = self.owners.load(slot) == out.index(place + 1, I32)
        return out.branch_on(is_kept, lambda: locally(slot), lambda: self._deliver(place, values))

    def _deliver(self, place: Index, values: Sequence[Value]) -> None:
        for base, value in zip(self.out.results, values):
            join = functools.partial(base.join, self.kind, value, *self._at(place))
            self.out.branch_on(value != self._identity(value.dtype), join)

    def _flush(self, slot: Index) -> None:
        out = self.out

        def join(k: Index, state: list[Value]) -> list[Value]:
            copy = slot * self.copies + (k + slot) % self.copies  # neighbours read other banks
            return [out.apply(self.kind, v, t.load(copy)) for v, t in zip(state, self.totals)]

        values = out.count(self.copies, [self._identity(t.dtype) for t in self.totals], join)
        if self.owners is None:
            return self._deliver(slot, values)
        place = self.owners.load(slot) - 1
        return out.if_inside(place, self.length, lambda at: self._deliver(at, values))
