"""Strategies for GPUs: neighbouring work-items take neighbouring 16-byte vectors."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.traits import MemoryEffectKind

from castwise.dialects import function, kernel
from castwise.dialects.target import WARP
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.ir.op import Op
from castwise.ir.schedules import Schedule
from castwise.ir.sizes import Condition
from castwise.ir.traits import affected
from castwise.passes.schedule.growth import Room
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.split import Splitter
from castwise.passes.schedule.strategy import Candidate, Strategy
from castwise.passes.schedule.sweeper import Cut, Sweeper, power_of_two_within, scheduled
from castwise.passes.schedule.traffic import plain_work
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.joins import WORD_BYTES, independent_parts
from castwise.rewriting.loops import Advance, State

GROUP = 256
ROW_GROUP = 64
"""The smallest work-group for rows. Shorter rows share one."""
UNROLL = 4
MOST_UNROLLED_OPS = 400
SLOTS = 4
"""Vectors of a row for each work-item, while the work-group can still grow."""
MOST_SLOTS = 8
MOST_HELD_OPS = 1200
FEW_COLUMNS = 2**14
"""With no more results than this, one work-item to each would leave most of a GPU idle."""


class _Team(NamedTuple):
    """The work-items that share a row."""

    loops: Sequence[kernel.LoopOp] = ()
    size: int = 1
    member: Index = 0
    updated: Container[SSAValue] = ()
    """The buffers that they read, and may then write."""


def _most_slots(loops: Sequence[kernel.LoopOp]) -> int:
    return min(MOST_SLOTS, MOST_HELD_OPS // sum(map(analysis.op_count, loops)))


class GpuScheduler(Sweeper):
    def __init__(self, function: FuncOp, room: Room) -> None:
        super().__init__(function, room)
        self.team = _Team()
        self.large = False
        self.most_members = power_of_two_within(self.target.max_group)
        self.group = min(GROUP, self.most_members)

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        loops = analysis.loops_of(op)
        self.large = bool(loops or op.over.data[1:]) and analysis.is_large(op, self.sizes)
        if op.group.data:
            super().rewrite_launch(op)
        elif any(analysis.runs_along_rows(op, loop) for loop in loops) or self._starved(op, loops):
            self._rows(op, loops)
        else:
            self._map(op, "columns" if loops else "map")

    def innermost(self, op: kernel.LoopOp, count: Index, state: State, advance: Advance) -> State:
        """Makes the loads of several iterations first, so that their waits for memory overlap."""
        if not self.large or len(list(analysis.bounds_in(op))) > 1:
            return self.count(count, state, advance)
        streams = any(a.rank(self.size_names) > 1 for a in analysis.accesses(op))
        times = min(UNROLL, MOST_UNROLLED_OPS // analysis.op_count(op)) if streams else 1
        if (times := self.room.take_copies(times)) < 2:
            return self.count(count, state, advance)

        def several(which: Index, state: State) -> State:
            block = self.scope.block
            last = block.last_op
            for k in range(times):
                state = advance(which * times + k, state)
            loads = [o for o in block.ops if isinstance(o, kernel.LoadOp) and not o.operands[1:]]
            loads = [load for load in loads if load.buffer not in self.changing]
            for load in reversed(loads if last is None else []):
                if load is not block.first_op and block.first_op is not None:
                    block.insert_op_before(block.detach_op(load), block.first_op)
            return state

        done = count // times * times
        state = self.count(count // times, state, several)
        return self.count(count - done, state, lambda k, state: advance(done + k, state))

    def _starved(self, op: kernel.LaunchOp, loops: list[kernel.LoopOp]) -> bool:
        return any(self.sizes.exceeds(analysis.length(loop.over.data), 64) for loop in loops) and (
            op.strategy.data != "parts"
            and self.sizes.at_most(analysis.length(op.over.data), FEW_COLUMNS)
        )

    def _map(self, op: kernel.LaunchOp, strategy: str) -> None:
        """One work-item for each vector of the last variable, and one for each scalar left over."""
        fields, shape = scheduled(op, strategy, self.group), self.extents_of(op.over.data)
        width = self.width(op, op.over.data[-1][0]) if shape else 1
        large = len(shape) > 1 and self.large
        if width == 1:
            self.launch(shape, lambda *position: self.body_at(op, position), **fields)
            return

        # A warp that had both vectors and scalars would run a long loop twice, and finish last.
        uneven = large and strategy == "columns" and not self.sizes.is_multiple(shape[-1], width)
        warp = WARP if uneven and self.sizes.exceeds(shape[-1], 8 * WARP * width) else 1

        def whole_warps(count: Index) -> Index:
            return extents.ceil_div(count, warp) * warp

        def cut(row: Sequence[Index]) -> Cut:
            with self.assuming(dict(zip((name for name, _ in op.over.data), row))):
                return self.cut(op, op.over.data[-1][0], shape[-1], width, large)

        def body(*position: Index) -> None:
            *row, item = position
            run = cut(row)
            extra = item - whole_warps(run.vectors)

            def vector() -> None:
                self.lanes(None, width, lambda k: self.body_at(op, [*row, run.element(item, k)]))

            def scalar() -> None:
                self.body_at(op, [*row, run.edge(extra)])

            def edge() -> None:
                inside = [Condition(extra, ">=", 0)] if warp > 1 else []
                if warp > 1 or run.head != 0:  # some work-items are then spare
                    inside.append(Condition(extra, "<", run.edges))
                self.branch(inside, scalar)

            self.branch([] if run.exact else [Condition(item, "<", run.vectors)], vector, edge)

        with self.points(shape[:-1], "i") as (_, row):
            items = whole_warps(shape[-1] // width) + whole_warps(cut(row).most_edges)
        self.launch([*shape[:-1], items], body, **fields)

    def _rows(self, op: kernel.LaunchOp, loops: list[kernel.LoopOp]) -> None:
        """A team of work-items for each point of the launch, which shares out its loops."""
        shape = self.extents_of(op.over.data)
        most = self._largest_group(loops)
        size = min(most, max(self._team_size(op, loop, loops) for loop in loops))
        group = max(size, min(ROW_GROUP, most)) if shape else size
        rows, teams = extents.product(shape), group // size
        read = affected(op, MemoryEffectKind.READ)

        def body(which: Index, team: Index, member: Index) -> None:
            row = which * teams + team
            # A team past the last row must still reach the barriers, so it repeats that row.
            spare = [Condition(row, "<", rows)] if teams > 1 else []
            position = unflatten(extents.minimum(row, rows - 1) if spare else row, shape)
            self.team = _Team(loops, size, member, read if size > 1 else ())
            with self.assuming(when=spare):
                self.body_at(op, position)
            self.team = _Team()

        fields = scheduled(op, "rows", group)
        self.launch([extents.ceil_div(rows, teams), teams, size], body, **fields)

    def _largest_group(self, loops: Sequence[kernel.LoopOp]) -> int:
        """Local memory must hold, for each work-item, the values that cannot be joined apart."""
        parts = (part for loop in loops if loop.results for part in independent_parts(loop.joining))
        needed = WORD_BYTES * max((part.words for part in parts), default=1)
        return min(self.most_members, power_of_two_within(self.target.local_bytes // needed))

    def _row_width(self, loop: kernel.LoopOp, loops: Sequence[kernel.LoopOp]) -> int:
        """Loops along one row use one width, so that what one has loaded serves the next."""
        shape = self.extents_of(loop.over.data)
        along = (other for other in loops if self.extents_of(other.over.data) == shape)
        return min(self.width(other, other.over.data[-1][0]) for other in along)

    def _team_size(
        self, op: kernel.LaunchOp, loop: kernel.LoopOp, loops: Sequence[kernel.LoopOp]
    ) -> int:
        length = analysis.length(loop.over.data)
        if not self.large:
            return min(
                self.group, 32 if op.over.data and self.sizes.at_most(length, 2048) else GROUP
            )
        most = self.most_members if loops[1:] or not op.over.data else self.group
        width = self._row_width(loop, loops)
        # Narrow elements leave less time for each combine, so a member takes more of them.
        slots = SLOTS * (2 if width > 4 else 1)
        size, share = 1, width * (min(slots, _most_slots(loops)) or slots)
        while size < most and not self.sizes.at_most(length, size * share):
            size *= 2
        return size

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, kernel.StoreOp) and isinstance(op.parent_op(), kernel.LaunchOp):
            if op.buffer in self.team.updated:  # the other members must first have read it
                self.emit(kernel.BarrierOp, (), ())
            with self.assuming(when=[Condition(self.team.member, "<", 1)]):
                return super().rewrite(op, operands)
        return super().rewrite(op, operands)

    def rewrite_loop(self, op: kernel.LoopOp, starts: State) -> State:
        if op not in self.team.loops:
            return super().rewrite_loop(op, starts)
        *leading, extent = self.extents_of(op.over.data)
        size, member, large = self.team.size, self.team.member, self.large
        width = self._row_width(op, self.team.loops)
        along = size  # members along the last variable; the others take different rows
        while leading and large and along > 1 and self._fits(extent, along // 2 * width):
            along //= 2
        down, first = size // along, member // along if along < size else 0
        member -= first * along

        def sweep(position: Sequence[Index], state: State) -> State:
            row = [*position[:-1], position[-1] * down + first] if leading else []
            with self.assuming(dict(zip((name for name, _ in op.over.data), row))):
                run = self.cut(op, op.over.data[-1][0], extent, width, large)
            total = self._sweep(op, row, run, along, member)
            return self.join(op, state, total) if leading else total

        if leading:
            leading[-1] = (leading[-1] - first + down - 1) // down
        total = self.serial.nest(op, leading, starts, sweep)
        if not starts or size == 1:
            return total
        return self.emit(kernel.CombineOp, total, op.types, (self.copy_region(op, 1),), across=size)

    def _fits(self, extent: Index, limit: int) -> bool:
        """Whether `extent` is at most `limit`. A part of a split loop is measured by the whole."""
        whole = extents.substitute(extent, dict.fromkeys(self.ranges, 0))
        return self.sizes.at_most(whole, limit)

    def _sweep(
        self, op: kernel.LoopOp, row: list[Index], run: Cut, size: int, member: Index
    ) -> State:
        """This member's share of one run of the loop's last variable."""
        starts, slots = self.serial.starts(op), self._slots(op, run, size)

        def point(index: Index, state: State) -> State:
            return self.join(op, state, self.body_at(op, [*row, index]))

        def looped(lane: Index) -> State:
            count = (run.vectors - member + size - 1) // size
            most = extents.upper_bound(run.extent)
            return self.serial.along(
                op,
                count,
                starts,
                lambda k, state: point(run.element(k * size + member, lane), state),
                most and -(-most // (size * run.width)),
            )

        def held(lane: Index) -> State:
            state = starts
            for slot in range(slots):
                vector = slot * size + member
                # A slot past the end reads the last vector, so that every load is unconditional.
                filled = slot < slots - 1 - (run.head != 0) or (
                    run.head == 0
                    and self.sizes.always_exceeds(run.extent, slots * size * run.width - 1)
                )
                inside = [] if filled else [Condition(vector, "<", run.vectors)]
                vector = vector if filled else extents.minimum(vector, run.vectors - 1)
                with self.assuming(when=inside):
                    items = self.body_at(op, [*row, run.element(vector, lane)])
                items = [fn.where(self.test(inside), *pair) for pair in zip(items, starts)]
                state = self.join(op, state, items)
            return state

        total = self.lanes(op, run.width, held if slots else looped)
        edges = 0 if run.exact else (run.edges - member + size - 1) // size
        return self.count(edges, total, lambda k, s: point(run.edge(k * size + member), s))

    def _slots(self, op: kernel.LoopOp, run: Cut, size: int) -> int:
        """How many vectors each member holds in registers across the loops, or 0 to read again."""
        team, capacity = self.team, size * run.width
        if len(team.loops) < 2 or not self.large or len(op.over.data) > 1:
            return 0
        if not extents.names(run.extent) <= self.size_names:
            return 0
        most = min(_most_slots(team.loops), self.room.copies)
        if not self.sizes.always_exceeds(run.extent, 2 * run.width):
            return 0
        fitting = (k for k in range(1, most + 1) if self._fits(run.extent, k * capacity))
        return self.room.take_copies(next(fitting, 0))


def _candidates(nest: Nest) -> Iterator[Candidate]:
    if not nest.rolled:
        yield Candidate(Schedule("plain"), [plain_work(nest)], "plain" if nest.loops else ())


def _apply(nest: Nest, schedule: Schedule) -> None:
    while (splitter := Splitter(nest.func)).plans:
        splitter.run()
    function.set_sizes(nest.func, splitter.sizes)
    GpuScheduler(nest.func, nest.room).run()


STRATEGIES = (Strategy("plain", _candidates, _apply),)
