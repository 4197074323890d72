"""`vectorize`: turns each `lanes` loop into vector arithmetic and wide accesses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects import array, kernel
from castwise.dialects.array import ElementwiseOp
from castwise.ir import bends, extents
from castwise.ir.dtypes import I32, I64, DType
from castwise.ir.extents import Index
from castwise.ir.op import Op, indices_of, ops_of, yielded
from castwise.ir.sizes import RELATIONS, Condition, undecided
from castwise.passes.vectorize.picking import LanePicker
from castwise.rewriting.builder import Value
from castwise.rewriting.function_pass import LaunchPass
from castwise.rewriting.loops import State


def _is_vectorizable(loop: kernel.LoopOp | kernel.LanesOp) -> bool:
    """Whether its body is scalar code whose control flow is the same in every lane."""
    for op in loop.block().walk():
        assert isinstance(op, Op)
        control = isinstance(op, kernel.ForOp | kernel.IfOp)
        if isinstance(op, kernel.LetOp | kernel.ExitOp) or (
            isinstance(op, kernel.IfOp) and op.flag
        ):
            return False
        if isinstance(op, kernel.StoreOp) and op.atomic.data:
            return False
        if control and loop.over.data[0][0] in extents.names(*indices_of(op)):
            return False
        vectors = any(tensor.shape for tensor in op.types + op.inputs[:1] * (not op.results))
        if vectors or isinstance(op, kernel.LoopOp | kernel.ShuffleOp | kernel.WhileOp):
            return False
    return isinstance(loop, kernel.LanesOp) or not any(tensor.shape for tensor in loop.types)


def _find_varying(block: Block, lane: str, varying: set[SSAValue]) -> None:
    """Adds the values that differ between lanes. The others stay scalar."""
    for op in ops_of(block):
        if isinstance(op, kernel.ForOp):
            carried, count = op.block().args, -1
            varying.update(a for a, start in zip(carried, op.operands) if start in varying)
            while count < (count := sum(argument in varying for argument in carried)):
                _find_varying(op.block(), lane, varying)
                varying.update(a for a, end in zip(carried, yielded(op.block())) if end in varying)
            varying.update(r for r, argument in zip(op.results, carried) if argument in varying)
        elif isinstance(op, kernel.IfOp):
            for region in op.regions:
                _find_varying(region.block, lane, varying)
        elif (
            isinstance(op, kernel.CombineOp)
            or lane in extents.names(*indices_of(op))
            or not varying.isdisjoint(op.operands)
        ):
            varying.update(op.results)


class _Vectorizer(LanePicker):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.varying: set[SSAValue] = set()
        self.index_dtype = I32

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        self.index_dtype = I64 if op.wide.data else I32
        super().rewrite_launch(op)

    def rewrite_loop(self, op: kernel.LoopOp, starts: State) -> State:
        if not op.lanes.data or not _is_vectorizable(op):
            return super().rewrite_loop(op, starts)
        ((name, width),) = op.over.data
        assert isinstance(width, int)
        _find_varying(op.block(), name, self.varying)
        self.width, self.lane = width, self.fresh("l")
        state = self.body_at(op, [extents.symbol(self.lane)])
        self.width, self.lane = 1, ""
        while width > 1:
            width //= 2
            low = [self.pick(value, range(width)) for value in state]
            state = self.join(op, low, [self.pick(v, range(width, 2 * width)) for v in state])
        return state

    def _whole_vectors(self, op: kernel.LanesOp, vectors: State) -> State:
        ((name, width),) = op.over.data
        assert isinstance(width, int)
        self.varying.update(op.block().args)
        _find_varying(op.block(), name, self.varying)
        self.width, self.lane = width, self.fresh("l")
        made = [self.splat(v) for v in self.body_at(op, [extents.symbol(self.lane)], vectors)]
        self.width, self.lane = 1, ""
        return made

    def inline(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        with self.grouping_stores(), self.sharing_loads(block):
            return super().inline(block, arguments)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, ElementwiseOp | array.RepeatOp):
            shape = max(operand.shape for operand in operands)
            return super().rewrite(op, [self.broadcast(operand, shape) for operand in operands])
        if isinstance(op, kernel.ScanOp):
            return self.inline(op.block(), operands)
        if isinstance(op, kernel.LanesOp) and _is_vectorizable(op):
            return self._whole_vectors(op, operands)
        if not self.lane:
            return super().rewrite(op, operands)
        if op.regions or isinstance(op, kernel.LoadOp):
            self.finish_stores_before(op)
        match op:
            case kernel.ForOp():
                wide = [argument in self.varying for argument in op.block().args]
                operands = [self.splat(v) if each else v for v, each in zip(operands, wide)]
            case kernel.CombineOp():
                return self._combine(op, operands)
            case array.IndexOp():
                return [self._indices(self.renamed(op.value.data), op.type.dtype)]
            case kernel.TestOp():
                return [self._test(self.settings(op)["conditions"])]
            case kernel.LoadOp():
                return [self.load_lanes(self.renamed(op.at.data), op.guarded.data, *operands)]
            case kernel.StoreOp():
                when = tuple(condition.substitute(self.names) for condition in op.when.data)
                self.store_lanes(operands[0], operands[1], self.renamed(op.at.data), when)
                return []
        return super().rewrite(op, operands)

    def _combine(self, op: kernel.CombineOp, state: State) -> State:
        """One for all the lanes, so that they share its barriers."""
        scalars = [self.pick(value, [lane]) for lane in range(self.width) for value in state]
        types, size = [value.type for value in scalars], len(state)

        def join(*both: Value) -> State:
            starts = range(0, len(scalars), size)
            pairs = ([*both[k : k + size], *both[len(scalars) + k :][:size]] for k in starts)
            return [value for pair in pairs for value in self.inline(op.block(), pair)]

        region = self.region(types * 2, join, closed=True)
        totals = self.emit(kernel.CombineOp, scalars, types, [region], **op.settings)
        return [self.assemble(totals[k::size]) for k in range(size)]

    def _indices(self, index: Index, dtype: DType) -> Value:
        step = extents.coefficient(index, self.lane)
        if step == 0:
            return self.index(index, dtype)
        if step is None:
            return self.assemble([self.index(each, dtype) for each in self.each_lane(index)])
        steps = self.assemble([self.index(step * lane, dtype) for lane in range(self.width)])
        return self.splat(self.index(self.each_lane(index)[0], dtype)) + steps

    def _test(self, conditions: Sequence[Condition]) -> Value:
        left = undecided(conditions, self.ranges | {self.lane: self.width})
        if left is None:
            return self.test([Condition(0, "<", 0)])
        varying = [c for c in left if self.lane in extents.names(c.left - c.right)]
        uniform = [c.substitute({self.lane: 0}) for c in left if c not in varying]
        result = self.test(uniform)
        for condition in varying:
            result = self.splat(result) & self._mask(condition)
        return result

    def _mask(self, condition: Condition) -> Value:
        """A GPU's lanes are scalars, so at a border only those that can cross it are tested."""
        gap, relation = condition.left - condition.right, condition.relation
        if not self.target.cpu and relation in ("<", ">="):
            proves, gaps = bends.prover_for(self.ranges), self.each_lane(gap)
            settled = [0 if proves(each) else -1 if proves(-each - 1) else each for each in gaps]
            if settled != gaps:
                return self.assemble(
                    [self.test([Condition(each, relation, 0)]) for each in settled]
                )
        mask: Value = RELATIONS[relation](self._indices(gap, self.index_dtype), 0)
        return mask


@dataclass(frozen=True)
class Vectorize(LaunchPass):
    """Replaces each `lanes` loop by vector ops. What is the same in all lanes stays scalar.

    Contiguous and interleaved elements move in whole vectors: on a GPU, aligned ones of 16 bytes.

    Before: `kernel.loop [l < 4] lanes` around `kernel.load %x at 4 * i + l : f32`
    After:  `kernel.load %x at 4 * i aligned : f32[4]`
    """

    name = "vectorize"

    def has_work(self, function: FuncOp) -> bool:
        return any(
            isinstance(op, kernel.LanesOp) or (isinstance(op, kernel.LoopOp) and op.lanes.data)
            for op in function.walk()
        )

    def run_alone(self, function: FuncOp) -> None:
        _Vectorizer(function).run()
