"""Joins values across work-items: by shuffles where the target has them, else in local memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from castwise.dialects import kernel, ocl
from castwise.dialects.target import Target
from castwise.ir import extents
from castwise.ir.dtypes import U32
from castwise.ir.extents import Index
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.lower_to_opencl.control import Control
from castwise.passes.lower_to_opencl.local_memory import (
    CommonArray,
    OwnArrays,
    Slots,
    declared_bytes,
    own_bytes,
)
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.joins import WORD_BYTES, JoinPart, independent_parts
from castwise.rewriting.loops import State
from castwise.rewriting.rewriter import Rewriter

_FAN_IN = 16
_MOST_SHUFFLE_OPS = 1500
"""Each step of a butterfly is a copy of the join. Local memory needs only two, in loops."""
_LID = extents.symbol("lid")


class _Route(NamedTuple):
    """How the values of one `kernel.combine` travel."""

    parts: list[JoinPart]
    warp: int
    """How many work-items can shuffle among themselves, or 0 to use local memory alone."""
    slots: int
    """How many states are in local memory at once."""


class _Round(NamedTuple):
    """The values of a state that are joined together."""

    op: kernel.CombineOp
    positions: list[int]
    ops: list[Op]
    commutes: bool


def _route(op: kernel.CombineOp, group: int, target: Target) -> _Route:
    parts, across = independent_parts(op.block()), op.across.data
    warp = target.warp
    step = analysis.op_count(op) + 3 * sum(part.words for part in parts)
    too_long = step * (across.bit_length() - 1) > _MOST_SHUFFLE_OPS
    if not warp or group % warp or across > warp**2 or too_long or op.apart.data > 1:
        return _Route(parts, 0, group)
    return _Route(parts, warp, 0 if across <= warp else group // warp)


def _round(op: kernel.CombineOp, chosen: Sequence[JoinPart], route: _Route) -> _Round:
    others = {each for part in route.parts for each in part.ops}
    others.difference_update(each for part in chosen for each in part.ops)
    return _Round(
        op,
        sorted(position for part in chosen for position in part.positions),
        [each for each in ops_of(op.block()) if each not in others],
        all(len(part.ops) == len(part.positions) == 1 for part in chosen),
    )


class Combiner:
    """Lowers the combines of one launch.

    Each gets local arrays of its own if all of those fit the target. Otherwise they take turns in
    one array, and a state that is too wide for it is joined in several rounds.
    """

    def __init__(self, out: Rewriter, control: Control, launch: kernel.LaunchOp) -> None:
        self.out, self.control, self.math = out, control, control.math
        self.group, self.target = launch.group.data, control.math.target
        self.routes = {
            op: _route(op, self.group, self.target)
            for op in launch.walk()
            if isinstance(op, kernel.CombineOp)
        }
        self.common: CommonArray | None = None
        arrays = (
            o.type for o in launch.block().ops if isinstance(o, kernel.LocalOp) and not o.base
        )
        routes, budget = self.routes.items(), self.target.local_bytes - declared_bytes(arrays)
        if (
            routes
            and sum(own_bytes((t.dtype for t in op.types), r.slots) for op, r in routes) > budget
        ):
            widest = max(r.slots * sum(part.words for part in r.parts) for _, r in routes)
            self.common = CommonArray(control, min(widest, budget // WORD_BYTES))

    def combine(self, op: kernel.CombineOp, state: State) -> State:
        route, totals = self.routes[op], list(state)
        for parts in self._batches(op, route):
            turn = _round(op, parts, route)
            join = self._by_shuffles if route.warp else self._in_local_memory
            join = self._down_columns if op.apart.data > 1 else join
            joined = join(turn, route, [state[position] for position in turn.positions])
            for position, total in zip(turn.positions, joined):
                totals[position] = total
        return totals

    def _batches(self, op: kernel.CombineOp, route: _Route) -> Iterator[list[JoinPart]]:
        """The parts of the state, as many at a time as local memory holds."""
        if self.common is None or not route.slots:
            yield route.parts
            return
        batch: list[JoinPart] = []
        most = self.common.words // route.slots
        for part in route.parts:
            op.expect(
                part.words <= most,
                f"needs {part.words * WORD_BYTES * route.slots} bytes of local memory, but the "
                f"target {self.target.name} has {self.target.local_bytes}; use a smaller group",
            )
            if part.words + sum(each.words for each in batch) > most:
                yield batch
                batch = []
            batch.append(part)
        yield batch

    def _slots(self, state: State, count: int) -> Slots:
        dtypes = [value.dtype for value in state]
        if self.common is None:
            return OwnArrays(self.control, dtypes, count)
        return self.common.lend(dtypes, count)

    def _join(self, turn: _Round, left: State, right: State) -> State:
        block, values = turn.op.block(), self.out.values
        for position, first, second in zip(turn.positions, left, right):
            values[block.args[position]] = first
            values[block.args[len(turn.op.results) + position]] = second
        self.out.rewrite_all(turn.ops)
        joined = (values[yielded(block)[position]] for position in turn.positions)
        return [self.math.convert(new, old.dtype) for new, old in zip(joined, left)]

    def _by_shuffles(self, turn: _Round, route: _Route, state: State) -> State:
        """Within each warp, and then among one value from each warp of the team."""
        across, size = turn.op.across.data, route.warp
        state = self._butterfly(turn, state, min(across, size))
        if across <= size:
            return state
        warp, warps = _LID // size, across // size
        slots = self._slots(state, route.slots)
        self._publish(slots, warp, lambda: state, Condition(_LID % size, "==", 0))
        first = 0 if across == self.group else _LID // across * warps
        return self._butterfly(turn, slots.read(first + _LID % warps), warps)

    def _butterfly(self, turn: _Round, state: State, count: int) -> State:
        select = self.math.select
        for mask in (1 << bit for bit in range(count.bit_length() - 1)):
            other = [self.exchange(value, mask) for value in state]
            if not turn.commutes:  # both partners must get the same bits, so both take one order
                low = self.control.test([Condition(_LID // mask % 2, "==", 0)])
                pairs = [(select(low, a, b), select(low, b, a)) for a, b in zip(state, other)]
                state, other = map(list, zip(*pairs))
            state = self._join(turn, state, other)
        return state

    def exchange(self, value: Value, mask: int) -> Value:
        words = self.math.to_words(value)
        moved = [self.out.one(ocl.ExchangeOp, (word,), Tensor(U32), mask=mask) for word in words]
        return self.math.from_words(moved, value.dtype)

    def _in_local_memory(self, turn: _Round, route: _Route, state: State) -> State:
        """The first few work-items each join a stride of the values, and then all join those."""
        across = turn.op.across.data
        first = 0 if across == self.group else _LID // across * across
        slots = self._slots(state, route.slots)

        total = functools.partial(self._total, turn, slots)
        self._publish(slots, _LID, lambda: state)
        if across > _FAN_IN:
            leads = Condition(_LID - first, "<", _FAN_IN)
            self._publish(slots, _LID, lambda: total(_LID, _FAN_IN, across // _FAN_IN), leads)
        return total(first, 1, min(across, _FAN_IN))

    def _down_columns(self, turn: _Round, route: _Route, state: State) -> State:
        """A few rows of the group each join some of the others, and then the first joins those."""
        rows, apart = turn.op.across.data, turn.op.apart.data
        slots = self._slots(state, route.slots)
        self._publish(slots, _LID, lambda: state)
        for left in (1 << (rows.bit_length() - 1) // 2, 1) if rows > _FAN_IN // 2 else (1,):
            total = functools.partial(self._total, turn, slots, _LID, left * apart, rows // left)
            self._publish(slots, _LID, total, Condition(_LID, "<", left * apart))
            rows = left
        return slots.read(_LID % apart)

    def _total(self, turn: _Round, slots: Slots, start: Index, step: int, count: int) -> State:
        def advance(k: Index, state: State) -> State:
            return self._join(turn, state, slots.read(start + (k + 1) * step))

        return self.control.count(count - 1, slots.read(start), advance)

    def _publish(
        self, slots: Slots, slot: Index, state: Callable[[], State], *when: Condition
    ) -> None:
        self.control.branch(when, lambda: slots.write(slot, state()))
        self.out.emit(ocl.BarrierOp, (), ())
