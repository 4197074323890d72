"""Applies `rows` and `columns` on a GPU: a team of work-items shares out the loops of each point.

In `rows`, the members and their lanes lie side by side along the loop. In `columns`, work-items and
lanes lie side by side along the launch, and the members of a team take different rows.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from xdsl.ir import SSAValue
from xdsl.traits import MemoryEffectKind

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.ir.op import Op
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.ir.traits import affected
from castwise.passes.schedule.gpu import Mapper
from castwise.passes.schedule.nest import Nest, launches_of
from castwise.passes.schedule.sweeper import Cut, scheduled
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import Advance, State
from castwise.rewriting.sweeps import SerialLoops, divides

_Place = Callable[[Index, Index], Sequence[Index]]
"""The position in a loop of one lane of one vector."""


class Sharer(Mapper):
    """Schedules the first launch of the nest's function."""

    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        super().__init__(nest, schedule)
        self.large, self.first = nest.large, launches_of(nest.func)[0]
        self.loops, self.team = analysis.loops_of(self.first), schedule["team"]
        self.in_rows = schedule.strategy == "rows"
        self.member: Index = 0
        self.updated: Container[SSAValue] = ()
        """The buffers that a team reads, and may then write."""

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        if op is not self.first:
            return self.keep(op)
        self.updated = affected(op, MemoryEffectKind.READ) if self.team > 1 else ()
        if not self.in_rows and self.team == 1 and not self.schedule["spread"]:
            return super().rewrite_launch(op)
        return (self._rows if self.in_rows else self._columns)(op)

    def _point(
        self, index: Index, count: Index, many: bool, run: Callable[[Index], object]
    ) -> None:
        """A team past the last point must still reach the barriers, so it repeats that point."""
        with self.assuming(when=[Condition(index, "<", count)] * many):
            run(extents.minimum(index, count - 1) if many else index)

    def _rows(self, op: kernel.LaunchOp) -> None:
        shape, group = self.extents_of(op.over.data), self.schedule["group"]
        rows, teams = extents.product(shape), group // self.team

        def body(which: Index, team: Index, member: Index) -> None:
            self.member = member
            self._point(
                which * teams + team,
                rows,
                teams > 1,
                lambda row: self.body_at(op, unflatten(row, shape)),
            )

        fields = scheduled(op, "rows", group)
        self.launch([extents.ceil_div(rows, teams), teams, self.team], body, **fields)

    def _columns(self, op: kernel.LaunchOp) -> None:
        """With `spread`, which suits any row, lanes lie a whole row of the group apart."""
        shape, group = self.extents_of(op.over.data), self.schedule["group"]
        across, lanes = group // self.team, self.room.take_lanes(self.schedule["lanes"])
        spread = lanes if self.schedule["spread"] else 1
        width = lanes // spread
        grid = [*shape[:-1], shape[-1] // width] if shape else []
        count = extents.product(grid)

        fields = scheduled(op, "columns", group)

        def vector(position: Sequence[Index], k: Index) -> State:
            return self.body_at(op, [*position[:-1], position[-1] * width + k] if grid else [])

        def body(which: Index, member: Index, item: Index) -> None:
            def lane(k: Index) -> State:
                row, k = (k, 0) if spread > 1 else (0, k)
                index = (which * spread + row) * across + item
                self._point(
                    index, count, across * spread > 1, lambda i: vector(unflatten(i, grid), k)
                )
                return []

            self.member = member
            self.lanes(None, lanes, lane)

        self.launch([extents.ceil_div(count, across * spread), self.team, across], body, **fields)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, kernel.StoreOp) and op.parent_op() is self.first:
            if op.buffer in self.updated:  # the other members must first have read it
                self.emit(kernel.BarrierOp, (), ())
            with self.assuming(when=[Condition(self.member, "<", 1)]):
                return super().rewrite(op, operands)
        return super().rewrite(op, operands)

    def innermost(self, op: kernel.LoopOp, count: Index, state: State, advance: Advance) -> State:
        """Makes the loads of several iterations first, so that their waits for memory overlap.

        If the join divides, they join among themselves first, where their counts are constants.
        """
        times = self.room.take_copies(self.schedule["unroll"])
        if times < 2 or op not in self.loops or len(list(analysis.bounds_in(op))) > 1:
            return self.count(count, state, advance)

        def several(which: Index, state: State) -> State:
            block = self.scope.block
            last = block.last_op
            total = self.serial.starts(op) if divides(op) else state
            for k in range(times):
                total = advance(which * times + k, total)
            state = self.join(op, state, total) if divides(op) else total
            loads = [o for o in block.ops if isinstance(o, kernel.LoadOp) and not o.operands[1:]]
            loads = [load for load in loads if load.buffer not in self.changing]
            for load in reversed(loads if last is None else []):
                if load is not block.first_op and block.first_op is not None:
                    block.insert_op_before(block.detach_op(load), block.first_op)
            return state

        done = count // times * times
        state = self.count(count // times, state, several)
        return self.count(count - done, state, lambda k, state: advance(done + k, state))

    def rewrite_loop(self, op: kernel.LoopOp, starts: State) -> State:
        if op not in self.loops:
            return super().rewrite_loop(op, starts)
        *leading, extent = shape = self.extents_of(op.over.data)
        width = self.room.take_lanes(self.schedule["lanes"]) if self.in_rows else 1
        if not leading:
            total = self._row(op, [], extent, width)
        elif self.schedule["by_row"]:
            total = self._by_row(op, leading, extent, width)
        else:
            total = self._flat(op, shape, width)
        if not starts or self.team == 1:
            return total
        apart = 1 if self.in_rows else self.schedule["group"] // self.team
        join = (self.copy_region(op, 1),)
        return self.emit(kernel.CombineOp, total, op.types, join, across=self.team, apart=apart)

    def _row(self, op: kernel.LoopOp, row: list[Index], extent: Index, width: int) -> State:
        with self.assuming(dict(zip((name for name, _ in op.over.data), row))):
            run = self.cut(op, op.over.data[-1][0], extent, width, self.large)
        return self._sweep(
            op, run, lambda v, lane: [*row, run.element(v, lane)], lambda k: [*row, k]
        )

    def _by_row(self, op: kernel.LoopOp, leading: list[Index], extent: Index, width: int) -> State:
        """One long row after another, each from its own aligned start."""

        def row(position: Sequence[Index], state: State) -> State:
            return self.join(op, state, self._row(op, list(position), extent, width))

        def one(k: Index, state: State) -> State:
            return row(unflatten(k, leading), state)

        rows = SerialLoops(self, self.count)
        return rows.along(op, extents.product(leading), self.serial.starts(op), one)

    def _flat(self, op: kernel.LoopOp, shape: list[Index], width: int) -> State:
        """All the rows as one. Vectors stay within a row only if it is made of whole ones."""
        whole = width == 1 or self.sizes.is_multiple(shape[-1], width)
        if not whole:
            run = Cut(extents.product(shape), width)
            return self._sweep(
                op,
                run,
                lambda v, lane: unflatten(run.element(v, lane), shape),
                lambda k: unflatten(k, shape),
            )
        grid = [*shape[:-1], shape[-1] // width]

        def place(vector: Index, lane: Index) -> Sequence[Index]:
            *row, last = unflatten(vector, grid)
            return [*row, last * width + lane]

        run = Cut(extents.product(grid) * width, width, exact=True)
        return self._sweep(op, run, place, lambda k: unflatten(k, shape))

    def _sweep(
        self, op: kernel.LoopOp, run: Cut, place: _Place, alone: Callable[[Index], Sequence[Index]]
    ) -> State:
        """This member's share of `run`. `alone` gives the position of an element on an edge."""
        starts, team, member = self.serial.starts(op), self.team, self.member

        def point(position: Sequence[Index], state: State) -> State:
            return self.join(op, state, self.body_at(op, position))

        def looped(lane: Index) -> State:
            most = extents.upper_bound(run.extent)
            return self.serial.along(
                op,
                (run.vectors - member + team - 1) // team,
                starts,
                lambda k, state: point(place(k * team + member, lane), state),
                most and -(-most // (team * run.width)),
            )

        def held(lane: Index) -> State:
            state = starts
            for slot in range(self._slots(run)):
                vector = slot * team + member
                # A slot past the end reads the last vector, so that every load is unconditional.
                needed = ((slot + 1) * team + (run.head != 0)) * run.width
                filled = self.sizes.always_exceeds(run.extent, needed - 1)
                inside = [] if filled else [Condition(vector, "<", run.vectors)]
                vector = vector if filled else extents.minimum(vector, run.vectors - 1)
                with self.assuming(when=inside):
                    items = self.body_at(op, place(vector, lane))
                items = [fn.where(self.test(inside), *pair) for pair in zip(items, starts)]
                state = self.join(op, state, items)
            return state

        total = self.lanes(op, run.width, held if self.schedule["held"] else looped)
        edges = 0 if run.exact else (run.edges - member + team - 1) // team
        return self.count(edges, total, lambda k, s: point(alone(run.edge(k * team + member)), s))

    def _slots(self, run: Cut) -> int:
        """How many vectors each member holds in registers. `held` is the most that it can be."""
        most, capacity = self.schedule["held"], self.team * run.width
        fitting = (k for k in range(1, most) if self.sizes.at_most(run.extent, k * capacity))
        return self.room.take_copies(next(fitting, most))
