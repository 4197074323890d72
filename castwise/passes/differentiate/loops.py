"""Runs the steps of a loop backwards: from a store of every step, or in blocks from checkpoints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import extents, ranges
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op
from castwise.ir.types import type_of
from castwise.passes.differentiate.residuals import Residuals, block_of, guards_memory
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.graphs import closure
from castwise.rewriting.liveness import origins
from castwise.rewriting.renaming import Copier
from castwise.rewriting.steps import at_least_zero, corner, padded, typical, with_corner

SHARE = 16
"""A loop stores all its steps if they take no more than the device's memory divided by this."""

_FEW = 64
"""Room for this many steps is cheap enough to set aside for a loop that may stop early."""
_FEW_BYTES = 2**18
_NO_LIMIT = 2**32
_BLOCKS = (1024, 256, 64, 16, 4)
_CHECKPOINTS = (64, 16)
"""For a count that data decide: the steps in a block, and the states kept. The most that fit."""


class _Rerun(Copier):
    """Steps that have run before, and whose values need no second check."""

    def copy(self, op: Op) -> list[Value]:
        if isinstance(op, array.CheckOp) and not guards_memory(op):
            return []
        return super().copy(op)


class BackwardLoop:
    def __init__(self, loop: array.LoopOp, residuals: Residuals) -> None:
        self.loop, self.residuals, self.builder = loop, residuals, residuals.builder
        self.counter, self.limit = loop.defines[0] if loop.defines else ("", ranges.UNBOUNDED - 1)
        self._shapes_after = [type_of(argument).shape for argument in residuals.draft.args]

    def run(self, cotangents: Sequence[Value]) -> list[Value]:
        """The draft's arguments, from after the last step to before the first."""
        builder, loop, count = self.builder, self.loop, at_least_zero(self.limit)
        if loop.guarded.data:
            count = builder.bind(builder.add_count(loop), count + 1)
        blocks = self._blocks() if self.residuals.stored else None
        if blocks is not None:
            return self._in_blocks(count, cotangents, *blocks)
        stores = {v: builder.add_store(loop, v, room) for v, room in self.residuals.stored.items()}
        return self._steps(0, count if loop.guarded.data else self.limit, stores, cotangents)

    def _blocks(self) -> tuple[int, int | None] | None:
        """The steps in a block and a limit on the checkpoints, or None to store every step."""
        builder, sizes = self.builder, self.builder.sizes
        share, count = builder.target.memory_bytes // SHARE, sizes.most(self.limit)
        step = builder.bytes_of(self.residuals.types)
        state = builder.bytes_of(map(type_of, self._state()))
        is_open = self.loop.guarded.data or builder.follows_data(self.limit)
        is_cheap = not is_open or self._has_room(count, step, state)
        if is_cheap and not sizes.exceeds(count * step, share):
            return None
        if is_open:

            def most(choices: Sequence[int], size: Index) -> int:
                fitting = (n for n in choices[:-1] if not sizes.exceeds(size, share // 2 // n))
                return next(fitting, choices[-1])

            return most(_BLOCKS, step), most(_CHECKPOINTS, state)
        # The store and the checkpoints together are least where they are about equal.
        length = 1
        while length < 2**30 and sizes.exceeds(count * state - 2 * length**2 * step, 0):
            length *= 2
        return (length, None) if sizes.exceeds(count, length) else None

    def _has_room(self, count: Index, step: Index, state: Index) -> bool:
        """For a loop that may stop early: whether to store all its steps, and no checkpoints."""
        if (extents.upper_bound(count) or _FEW + 1) <= _FEW:
            return True
        if typical(count) > _NO_LIMIT or self.residuals.is_in_a_loop:  # that would store it all
            return False
        return not self.builder.sizes.exceeds(count * step - _FEW * state - _FEW_BYTES, 0)

    def _state(self) -> Iterator[SSAValue]:
        """The carried values from which the stored ones follow."""

        def sources(value: SSAValue) -> Sequence[SSAValue]:
            block = block_of(value)
            return origins(value) if block and self.loop.is_ancestor(block) else ()

        return filter(closure(self.residuals.stored, sources).__contains__, self.loop.block().args)

    def _cotangent_shapes(self, step: Index) -> list[Shape]:
        """Those of the draft's arguments, between that step and the one before it."""
        at = {self.counter: step - 1}
        return [tuple(extents.substitute(n, at) for n in shape) for shape in self._shapes_after]

    def _state_shapes(self, step: Index) -> list[Shape]:
        return [tensor.shape for tensor in self.loop.carried_at(step)]

    def _rooms(self, shapes: Sequence[Shape]) -> list[Shape]:
        """For `shapes` at the counter, those that hold them before any step and after the last."""
        return [self.builder.room(shape, ((self.counter, self.limit + 1),)) for shape in shapes]

    @property
    def _any_step(self) -> Index:
        return extents.symbol(self.counter) if self.counter else 0

    def _steps(
        self, start: Index, count: Index, stores: dict[SSAValue, Value], cotangents: Sequence[Value]
    ) -> list[Value]:
        """Goes back over `count` steps to `start`. Row 0 of each store belongs to that step."""

        def step(done: Index, *carried: Value) -> list[Value]:
            row = count - 1 - done
            return self.residuals.emit(
                {self.counter: start + row}, lambda v, shape: corner(stores[v], shape, row), carried
            )

        return self.builder.counted(
            count, cotangents, step, lambda done: self._cotangent_shapes(start + count - done)
        )

    def _rerun(
        self, start: Index, count: Index, state: Sequence[Value]
    ) -> tuple[list[Value], Copier]:
        """Runs `count` steps from `start`. The copier tells where each value of a step now is."""
        copier, body = _Rerun(self.builder, self.builder.fresh), self.loop.block()

        def step(done: Index, *carried: Value) -> list[Value]:
            copier.names[self.counter] = start + done
            shapes = self._state_shapes(start + done)
            return copier.inline(body, list(map(corner, carried, shapes)))

        shapes = lambda done: self._state_shapes(start + done)  # noqa: E731
        return self.builder.counted(count, state, step, shapes), copier

    def _block(
        self, start: Index, count: Index, state: Sequence[Value], cotangents: Sequence[Value]
    ) -> list[Value]:
        """Runs `count` steps from `start` and stores them, and then goes back over them."""
        (first, *_), copier = self._rerun(start, count, state)
        loop = first.ssa.owner
        assert isinstance(loop, array.LoopOp)
        stores = {
            value: self.builder.add_store(loop, copier.values[value].ssa, room)
            for value, room in self.residuals.stored.items()
        }
        return self._steps(start, count, stores, cotangents)

    def _in_blocks(
        self, count: Index, cotangents: Sequence[Value], length: int, slots: int | None
    ) -> list[Value]:
        """Takes the blocks from the last to the first. Each starts from the top checkpoint."""
        builder, blocks, rows = self.builder, extents.ceil_div(count, length), count // length + 2
        rows = rows if slots is None else extents.minimum(rows, slots)
        rooms = self._rooms(self._cotangent_shapes(self._any_step))
        stacks = [
            with_corner(builder.constant(0, value.dtype, (rows, *room)), value, 0)
            for value, room in zip(
                (Value(builder, v) for v in self.loop.operands),
                self._rooms(self._state_shapes(self._any_step)),
            )
        ]
        stack = [builder.constant(0, I64), builder.constant(0, I64, (rows,)), *stacks]

        def step(done: Index, *carried: Value) -> list[Value]:
            block = builder.index(blocks - 1 - done, I64)
            top, *saved = self._advanced(carried[: len(stack)], block, count, length)
            start = builder.bind(block * length, count)
            steps = extents.minimum(count - start, length)
            state = self._restored(saved[1:], builder.bind(top, rows), start)
            given = map(corner, carried[len(stack) :], self._cotangent_shapes(start + steps))
            found = self._block(start, steps, state, list(given))
            return [top - 1, *saved, *map(padded, found, rooms)]

        results = builder.counted(blocks, [*stack, *map(padded, cotangents, rooms)], step)
        return list(map(corner, results[len(stack) :], self._cotangent_shapes(0)))

    def _restored(self, stacks: Sequence[Value], row: Index, step: Index) -> list[Value]:
        return [corner(stack, shape, row) for stack, shape in zip(stacks, self._state_shapes(step))]

    def _advanced(
        self, stack: Sequence[Value], goal: Value, count: Index, length: int
    ) -> list[Value]:
        """Runs on from the top checkpoint, until that is at the start of the block `goal`.

        `stack` holds the top row, the block of each row, and the rows of each carried value. If the
        free rows suffice, every block on the way gets one. Until then the way is halved.
        """
        builder, top, marks = self.builder, stack[0], stack[1]
        rows = marks.shape[0]

        def step(at: Value, top: Value, marks: Value, *stacks: Value) -> list[Value]:
            gap, free = goal - at, builder.index(rows - 1, I64) - top
            stride = fn.where(gap <= free, 1, fn.where(free == 1, gap, (gap + 1) >> 1))
            row, start = builder.bind(top, rows - 1), builder.bind(at * length, count)
            steps = builder.bind(stride * length, count - start)
            state, _ = self._rerun(start, steps, self._restored(stacks, row, start))
            pushed = zip((marks, *stacks), (at + stride, *state))
            return [at + stride, top + 1, *(with_corner(all, one, row + 1) for all, one in pushed)]

        at = corner(marks, (), builder.bind(top, rows))
        return builder.guarded(lambda at, *_: at < goal, [at, *stack], step)[1:]
