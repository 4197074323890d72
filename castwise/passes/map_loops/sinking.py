"""Writes host ops as the body of one kernel: launches become loops, and scalars private."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I32, I64
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.map_loops import fuel
from castwise.passes.map_loops.copying import HostCopier, body_of
from castwise.passes.map_loops.dependence import touches
from castwise.passes.map_loops.outline import Outline
from castwise.passes.map_loops.resuming import Resumption, read
from castwise.passes.map_loops.status import Status
from castwise.passes.map_loops.swapping import Pools
from castwise.rewriting.builder import Value, fn

_STEP = "step'"


class Share(NamedTuple):
    """The steps of a loop that one point takes."""

    length: Index
    first: Index = 0
    stride: Index = 1


class Sinker:
    """`private` gives the type of each buffer that a point holds for itself."""

    def __init__(
        self,
        out: HostCopier,
        outline: Outline,
        private: dict[SSAValue, Tensor],
        pools: Pools,
        status: Status,
        team: int,
    ) -> None:
        self.out, self.outline, self.private, self._pools = out, outline, private, pools
        self._status, self._team = status, team
        self.shares: dict[Op, Share] = {}
        self.resumption: Resumption | None = None
        self.state: dict[Hashable, int] = {}
        """The place in the resumption's state of each buffer, and of each loop's counter."""
        self.live: list[Hashable] = []
        self._together = True
        """The whole team runs the code that is being written."""

    def counter_type(self, op: Op) -> Tensor:
        return Tensor(I32 if self.out.sizes.fits_int32(op.settings["over"][0][1]) else I64)

    def block(self, ops: Sequence[Op]) -> None:
        holds = self.outline.holds
        last = max((k for k, op in enumerate(ops) if op in holds), default=-1)
        if self.resumption is not None and last >= 0:
            self._skippable(ops[:last], self.resumption)
            self._holder(ops[last])
        self._plain(ops[last + 1 :])

    def _skippable(self, ops: Sequence[Op], resumption: Resumption) -> None:
        """What defines a name or a buffer always runs, since the ops after it refer to that."""
        holds = self.outline.holds

        def is_plain(op: Op) -> bool:
            return op not in holds and not isinstance(op, kernel.BindOp)

        for op in ops:
            if isinstance(op, kernel.AllocOp):
                self._allocate(op)
        rest = [op for op in ops if not isinstance(op, kernel.AllocOp)]
        while rest:
            run = list(itertools.takewhile(is_plain, rest))
            if run:
                resumption.unless_skipping(functools.partial(self._plain, run))
            elif rest[0] in holds:
                resumption.unless_skipping(functools.partial(self._holder, rest[0]), holds[rest[0]])
            else:
                self._plain(rest[:1])
            del rest[: len(run) or 1]

    def _holder(self, op: Op) -> None:
        before = self.live
        self.live = [*before, *(b for b in self.outline.live[op] if b in self.state)]
        self._plain([op])
        self.live = before

    def _plain(self, ops: Sequence[Op]) -> None:
        out, location = self.out, self.out.location
        for position, op in enumerate(ops):
            out.location = op.location
            match op:
                case kernel.AllocOp():
                    self._allocate(op)
                case kernel.LaunchOp():
                    self._launch(op)
                case kernel.StepsOp():
                    self._loop(op)
                case kernel.ChooseOp():
                    arms = [functools.partial(self.block, body_of(op, k)) for k in (0, 1)]
                    self._branch(op, *arms[: 1 + bool(body_of(op, 1))])
                case kernel.BindOp():
                    self._bind(op)
                case kernel.MoveOp():
                    self._move(op)
                case kernel.CheckOp():
                    if self._check(op, ops[position + 1 :]):
                        break
                case _:
                    raise op.error("cannot run inside a kernel")
        out.location = location

    def _allocate(self, op: kernel.AllocOp) -> None:
        if op.buffer in self.private and op.buffer not in self.state:
            self.out.values[op.buffer] = self.out.one(kernel.PrivateOp, (), self.private[op.buffer])

    def _points(self, shape: Sequence[Index], body: Callable[..., object]) -> None:
        out = self.out
        if all(extent == 1 for extent in shape):
            body(*[0] * len(shape))
        elif 0 not in shape:
            with out.points(shape, "j") as (over, position):
                block = out.statements(lambda: body(*position))
            out.emit(kernel.LoopOp, (), (), (block,), over=over)

    def _launch(self, op: kernel.LaunchOp) -> None:
        self._pools.locate(touch.buffer for touch in touches([op]))
        self._points(self.out.extents_of(op.over.data), lambda *at: self.out.body_at(op, at))

    def _move(self, op: kernel.MoveOp) -> None:
        if not self._pools.swap(op):
            self._pools.locate(op.operands)
            source, target = ((self.out.values[b], self.out.offsets.get(b, 0)) for b in op.operands)
            self.copy(self.private.get(op.source, op.inputs[0]).shape, source, target)

    def copy(self, shape: Shape, source: tuple[Value, Index], to: tuple[Value, Index]) -> None:
        """A whole array between two buffers with their offsets. A team shares it out."""

        def element(k: Index) -> None:
            self.out.store(read(self.out, source[0], source[1] + k), to[0], to[1] + k)

        self._points([self.out.renamed(extents.product(shape))], element)

    def _flag(self, op: Op) -> Value | None:
        return next((read(self.out, self.out.values[buffer]) for buffer in op.operands), None)

    def _branch(self, op: kernel.ChooseOp | kernel.CheckOp, *arms: Callable[[], object]) -> None:
        out, flag = self.out, self._flag(op)
        conditions: Sequence[Condition] = out.settings(op).get("when", ())
        if flag is None:
            out.branch(conditions, *arms)
        else:
            out.branch_on(flag.astype(BOOL) & out.test(conditions), *arms)

    def _bind(self, op: kernel.BindOp) -> None:
        out, ((name, limit),), value = self.out, op.over.data, self._flag(op)
        assert value is not None
        limit, value = out.renamed(limit), value.astype(I64)
        out.let(name, limit, fn.maximum(fn.minimum(value, out.index(limit - 1, I64)), 0))

    def _check(self, op: kernel.CheckOp, rest: Sequence[Op]) -> bool:
        """Tells whether it has written the `rest` of its block too."""

        def fail() -> None:
            self._status.note(op, self._flag(op))
            if self._together:
                self.out.emit(kernel.ExitOp, (), ())

        # One member of a team cannot leave alone: the others would wait for it at a barrier.
        skips = not self._together and bool(op.when.data)
        self._branch(op, fail, *[lambda: self._plain(rest)] * skips)
        return skips

    def _loop(self, op: kernel.StepsOp) -> None:
        out, body = self.out, body_of(op)
        name, count = op.over.data[0] if op.over.data else ("", 0)
        share = self.shares.get(op) or Share(out.renamed(count))

        def step(k: Index, then: Callable[[], None] = lambda: None) -> list[Value]:
            with out.assuming({name: share.first + k * share.stride}):
                self.block(body)
                then()
            return []

        if op in self.outline.shared:
            self._together = False
            self._points([out.renamed(out.number_of(count))], step)
            self._together = True
        elif op.flag or op in self.outline.stops:
            self._while(op, share.length, step)
        elif not isinstance(share.length, int) or share.length > 0:
            out.count(share.length, [], lambda k, _: step(k))

    def _while(self, op: kernel.StepsOp, count: Index, step: Callable[..., list[Value]]) -> None:
        out, outside = self.out, self.live
        resumption = self.resumption if op in self.outline.stops else None
        counter = self._counter(op) if op.over.data else None

        def goes_on() -> Value:
            tests = [] if (flag := self._flag(op)) is None else [flag]
            if counter is not None:
                tests.append(read(out, counter) < out.index(count, counter.dtype))
            return functools.reduce(fn.bitwise_and, tests)

        def end(steps: Index) -> None:
            if counter is not None:
                out.store(read(out, counter) + out.index(steps, counter.dtype), counter, 0)
            if resumption is not None:
                spent = fuel.of_step(op, out, self.outline, self._team) * out.index(steps, I64)
                resumption.spend(spent, self.outline.stops[op], [self.state[k] for k in self.live])

        def body() -> list[Value]:
            with out.assuming():
                if counter is not None:
                    out.let(_STEP, count, read(out, counter))
                first = out.names.get(_STEP, 0)
                if resumption is None or (most := fuel.batch(op, self.outline)) == 1:
                    step(first, lambda: end(1))
                else:
                    steps = extents.minimum(most, count - first)
                    out.count(steps, [], lambda k, _: step(first + k))
                    end(steps)
            return [goes_on()]

        enters = goes_on() if resumption is None else resumption.enters(self._own(op), goes_on)
        self.live = [*outside, op] if op in self.state else outside
        out.emit(kernel.WhileOp, (enters,), (), (out.region([], body),))
        self.live = outside

    def _own(self, op: Op) -> int | None:
        """The number of a loop, or None if it is the only one that can be sought here."""
        return self.outline.stops[op] if len(self.outline.holds[op]) > 1 else None

    def _counter(self, op: kernel.StepsOp) -> Value:
        out = self.out
        if self.resumption is None or op not in self.state:
            counter = out.one(kernel.PrivateOp, (), self.counter_type(op))
            out.store(out.constant(0, counter.dtype), counter, 0)
        else:
            counter = self.resumption.privates[self.state[op]]
            self.resumption.unless_skipping(
                lambda: out.store(out.constant(0, counter.dtype), counter, 0)
            )
        return counter
