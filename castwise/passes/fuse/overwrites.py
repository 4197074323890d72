"""Whether a load still finds the old content of a buffer that a store of the segment changes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from xdsl.ir import SSAValue

from castwise.ir import extents, ranges
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.sizes import Sizes
from castwise.passes.fuse.plan import Access, Demand, PlannedBuffer, Store


class Overwrites:
    """Within a kernel, a point makes all its loads before a store over old content."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self.of: dict[SSAValue, tuple[Store, SSAValue]] = {}
        """For a value that is updated in place: the store, and the value that it leaves."""
        self.earliest = 0
        """The number of the earliest kernel with such a store."""
        self.clashes: set[Op] = set()
        """The updates whose kernel would read as much of the old content as it writes."""
        self.loads: dict[PlannedBuffer, list[Demand]] = defaultdict(list)
        self.stores: dict[PlannedBuffer, list[Store]] = defaultdict(list)

    def add(self, base: SSAValue, store: Store, result: SSAValue) -> None:
        self.of[base] = store, result
        self.earliest = store.access.level.kernel.number
        store.buffer.reused = True

    def kernel_of(self, value: SSAValue) -> int:
        return self.of[value][0].access.level.kernel.number if value in self.of else -1

    def _from(self, value: SSAValue, number: int) -> Iterator[Store]:
        """The stores over `value` that run no later than the kernel `number`."""
        while self.kernel_of(value) >= number:
            store, value = self.of[value]
            yield store

    def spare(self, demand: Demand, buffer: PlannedBuffer, trial: bool = False) -> bool:
        """Whether the updates in place leave the element in `buffer` until it is wanted."""
        level = demand.site.level
        for store in self._from(demand.value, level.kernel.number):
            if store.buffer is not buffer:
                return True
            if not self._is_before(demand, store):
                written, used = store.access.level, extents.names(*demand.site.position)
                if not trial and written.kernel is level.kernel and used >= written.ranges.keys():
                    assert store.op is not None
                    self.clashes.add(store.op)
                return False
        return True

    def can_precede(self, access: Access, result: SSAValue) -> bool:
        """Whether the store that gives `result` can be made at `access`, before those over it."""
        later = self._from(result, access.level.kernel.number)
        return all(self._in_order(access, store.access) for store in later)

    def can_merge(self, new: PlannedBuffer, old: PlannedBuffer) -> bool:
        """Whether `new` is written only when the segment is done with what `old` holds there."""
        if not new.is_like(old) or self.stores[old]:
            return False
        return all(self._is_before(d, store) for d in self.loads[old] for store in self.stores[new])

    def _is_before(self, demand: Demand, store: Store) -> bool:
        mine, theirs = demand.site.level.kernel, store.access.level.kernel
        if mine is not theirs:
            return mine.number > theirs.number
        return not demand.picked and self._in_order(demand.access(store.buffer), store.access)

    def _in_order(self, first: Access, store: Access) -> bool:
        if first.level.kernel is not store.level.kernel:
            return False
        pairs = list(zip(first.by_axis, store.by_axis)) or [(first.at, store.at)]
        if _meet_within_a_point(first, store, pairs):
            return True
        return not first.guarded and any(self._are_apart(first, store, *pair) for pair in pairs)

    def _are_apart(self, first: Access, second: Access, left: Index, right: Index) -> bool:
        """Whether no point of one access has the index that any point of the other has."""
        others = {name: extents.symbol(f"{name}'") for name in second.level.ranges}
        gap = left - extents.substitute(right, others)
        step = math.gcd(*(factor for atoms, factor in extents.terms(gap).items() if atoms))
        if step and extents.constant_term(gap) % step:
            return True
        limits = self.sizes.moving | first.level.ranges
        limits |= {f"{name}'": extent for name, extent in second.level.ranges.items()}
        bounds = (ranges.least(side, limits) for side in (gap, -gap))
        return any(bound is not None and extents.is_nonnegative(bound - 1) for bound in bounds)


def _meet_within_a_point(first: Access, store: Access, pairs: list[tuple[Index, Index]]) -> bool:
    """Whether two points never touch one element, and one work-item runs all of a point."""
    level = store.level
    if first.level.outermost_for((first.at, *first.by_axis)) is not level:
        return False
    if level.kernel.rest and level is level.kernel.launch:  # several work-items share a row
        return False
    if first.at == store.at:
        return True
    variables, pinned = level.ranges.keys(), set()
    for left, right in pairs:
        moving = extents.names(left) & variables
        if left == right and len(moving) == 1:
            pinned |= {name for name in moving if isinstance(extents.coefficient(left, name), int)}
    return pinned == variables and not (first.guarded and variables)
