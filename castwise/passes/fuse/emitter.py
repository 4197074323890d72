"""Writes the plan of a segment out as launches."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, OpResult

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.attributes import Literal
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Index, Shape
from castwise.ir.interfaces import Control, Generator, Lookup, Movement, Pointwise
from castwise.ir.op import YieldOp, ops_of
from castwise.ir.sizes import Condition, Sizes, undecided
from castwise.ir.types import Tensor, type_of
from castwise.passes.fuse import scans
from castwise.passes.fuse.lifetimes import block_of
from castwise.passes.fuse.plan import (
    PICKED,
    Computation,
    Demand,
    Level,
    PlannedBuffer,
    PlannedKernel,
    Site,
    Store,
)
from castwise.rewriting import analysis
from castwise.rewriting.builder import Scope, Value, fn
from castwise.rewriting.loops import LoopBuilder, State


class Emitter(LoopBuilder):
    """Each op goes into the outermost loop where its operands are known."""

    def __init__(self, func: FuncOp, sizes: Sizes) -> None:
        super().__init__(func, sizes)
        self.host = self.scope
        """The block that holds the launches."""
        self.buffers: dict[PlannedBuffer, Value] = {}
        self.scopes: dict[Level, Scope] = {}
        self.levels: dict[Block | None, Level] = {}
        self.known: dict[Demand, Value] = {}
        self.delayed: dict[Level, list[tuple[Store, Value]]] = {}
        """The stores over old content. They follow all the loads of their loop."""
        self.by_axis = any(isinstance(op, Control) for op in ops_of(func.body.block))

    def kernels(self, planned: Sequence[PlannedKernel]) -> None:
        for each in reversed(planned):
            self._kernel(each)

    def buffer(self, buffer: PlannedBuffer) -> Value:
        buffer = buffer.memory
        if buffer not in self.buffers:
            with self.inside(self.host):
                self.buffers[buffer] = self.one(kernel.AllocOp, (), buffer.type)
        return self.buffers[buffer]

    def _enter(self, level: Level) -> None:
        for each in reversed(list(level.outwards())):
            if each not in self.scopes:
                outer = self.scopes[each.parent] if each.parent else None
                scope = self.scopes[each] = Scope(Block(), outer)
                self.levels[scope.block] = each
        self.scope = self.scopes[level]

    def _enter_for(self, site: Site, values: Sequence[Value], *indices: Index) -> None:
        needed = {self.levels[block_of(value.ssa)] for value in values}
        needed.add(site.level.outermost_for(indices))
        self._enter(next(level for level in site.level.outwards() if level in needed))

    def _close(self, level: Level, results: Sequence[Value] = ()) -> Block:
        self._enter(level)
        location = self.location
        for store, value in self.delayed.pop(level, ()):
            self.location = (store.op or self.function).location
            self._store(store, value)
        self.location = location
        self.emit(YieldOp, results, ())
        return self.scope.block

    def _kernel(self, planned: PlannedKernel) -> None:
        state: State = []
        starts: State = []
        for action in reversed(planned.actions):
            self.location = (action.op or self.function).location
            if isinstance(action, Store):
                value, level = self._value(action.demand), action.demand.site.level
                self.buffer(action.buffer)
                if action.buffer.memory.reused:
                    self.delayed.setdefault(level, []).append((action, value))
                else:
                    self._enter(
                        level.outermost_for((action.access.at,)) if not planned.scans else level
                    )
                    self._store(action, value)
            elif isinstance(action.op, array.FoldOp) and action.op.running.data:
                self._scan(action, state, starts)
            elif action.serves[0] not in self.known:
                self._step(action)
        if planned.rest:
            body, types = self._close(planned.rest, state), [value.type for value in state]
            self._enter(planned.launch)
            if planned.scans:
                scans.orient(body, planned.rest, planned.scans)
            kind = kernel.ForOp if planned.scans else kernel.LoopOp
            self.emit(kind, starts, types, (body,), over=planned.rest.bounds)
        body, self.scope = self._close(planned.launch), self.host
        over, why = planned.launch.bounds, planned.why
        flags = {"wide": planned.wide, "unordered": analysis.depends_on_order(body)}
        self.emit(kernel.LaunchOp, (), (), (body,), over=over, why=why, **flags)

    def _store(self, store: Store, value: Value) -> None:
        access, operands = store.access, (value, self.buffer(store.buffer))
        position = access.by_axis if self.by_axis else ()
        self.emit(kernel.StoreOp, operands, (), at=access.at, position=position)

    def _value(self, demand: Demand) -> Value:
        if demand not in self.known:
            assert demand.buffer is not None
            access = demand.access(demand.buffer)
            position = access.by_axis if self.by_axis else ()
            self.known[demand] = self._load(demand.buffer, demand.site, access.at, position)
        return self.known[demand]

    def _load(
        self, buffer: PlannedBuffer, site: Site, at: Index, position: Shape, *offset: Value
    ) -> Value:
        guarded = site.guarded
        if guarded and not offset:
            inside = (
                Condition(at, ">=", 0),
                Condition(at, "<", extents.product(buffer.type.shape)),
            )
            guarded = undecided(inside, site.level.ranges) != ()
        operands = (self.buffer(buffer), *offset)
        self._enter_for(site, offset, at, *position)
        element = Tensor(buffer.type.dtype)
        return self.one(kernel.LoadOp, operands, element, at=at, guarded=guarded, position=position)

    def _serve(self, step: Computation, results: Sequence[Value]) -> None:
        for demand in step.serves:
            assert isinstance(demand.value, OpResult)
            self.known[demand] = results[demand.value.index]

    def _step(self, step: Computation) -> None:
        op, site, dtype = step.op, step.site, step.op.type.dtype
        if step.loop is not None:
            self._loop(step.loop)
            return
        operands = [self._value(demand) for demand in step.operands if not demand.picked]
        element = op.element(site.position) if isinstance(op, Generator) else 0
        self._enter_for(site, operands, 0 if isinstance(element, Literal) else element)
        results: Sequence[Value]
        if isinstance(element, Literal):
            results = [self.constant(element.number, dtype)]
        elif isinstance(op, Generator):
            results = [self.index(element, dtype)]
        elif isinstance(op, Lookup):
            results = [self._gather(step, op, *operands) if operands else self.constant(0, dtype)]
        elif isinstance(op, array.FoldOp):  # of no elements
            results = operands
        elif isinstance(op, Movement):
            results = operands[-1:]
            for tests, value in reversed(list(zip(step.choices, operands))):
                sides = [side for test in tests for side in (test.left, test.right)]
                self._enter_for(site, [value, *results], *sides)
                results = [fn.where(self.test(tests), value, results[0])]
        else:
            assert isinstance(op, Pointwise)
            results = self.rewrite(op, operands)
        self._serve(step, results)

    def _gather(self, step: Computation, op: Lookup, index: Value) -> Value:
        source, length = step.operands[0], type_of(op.source).shape[op.picked_axis]
        shape, buffer = type_of(source.value).shape, source.buffer
        assert buffer is not None
        at = buffer.address(source.site.position, shape)
        stride = extents.coefficient(at, PICKED)
        assert stride is not None
        fits = all(map(self.sizes.fits_int32, (extents.product(buffer.type.shape), length)))
        index = index if fits else index.astype(I64)
        clamped = fn.minimum(fn.maximum(index, 0), self.index(length - 1, index.dtype))
        clamped = clamped.astype(I32 if fits else I64)
        self._enter_for(step.site, [clamped], stride)
        offset = clamped * self.index(stride, clamped.dtype)
        may_be_empty = self.sizes.moves(length)
        site = step.site._replace(guarded=step.site.guarded or may_be_empty)
        return self._load(buffer, site, extents.substitute(at, {PICKED: 0}), (), offset)

    def _loop(self, loop: Level) -> None:
        """Emits all the folds that share `loop`."""
        steps, items, starts = loop.folds[::-1], [], []
        for step in steps:
            operands = [self._value(demand) for demand in step.operands]
            items += operands[: len(step.op.results)]
            starts += operands[len(step.op.results) :]

        def join(*state: Value) -> list[Value]:
            joined: list[Value] = []
            for step in steps:
                own = slice(len(joined), len(joined) + len(step.op.results))
                joined += self.inline(step.op.block(), state[own] + state[len(items) :][own])
            return joined

        body, types = self._close(loop, items), [start.type for start in starts]
        assert loop.parent is not None
        self._enter(loop.parent)
        bodies = (body, self.region(types * 2, join, closed=True))
        contracts = all(step.op.settings.get("contracts") for step in steps)
        results = self.emit(
            kernel.LoopOp, starts, types, bodies, over=loop.bounds, contracts=contracts
        )
        for step in steps:
            self._serve(step, results)
            results = results[len(step.op.results) :]

    def _scan(self, step: Computation, state: State, starts: State) -> None:
        """Adds to what the loop along the axis carries, and to the values that it starts with."""
        op, operands = step.op, [self._value(demand) for demand in step.operands]
        assert isinstance(op, array.FoldOp)
        items, types = operands[: len(op.items)], [Tensor(each.dtype) for each in op.types]
        self._enter(step.site.level)
        both = [*map(self.argument, types), *items]
        if op.unordered.data:
            prefixes = self.emit(kernel.ScanOp, both, types, self.regions(op))
        else:
            prefixes = self.inline(op.block(), both)
        self._serve(step, prefixes)
        state += prefixes
        starts += operands[len(items) :]
