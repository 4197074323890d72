"""Joins a value across work-items: by shuffles where the target has them, else in local memory."""

from __future__ import annotations

from collections.abc import Callable

from castwise.dialects import kernel, ocl
from castwise.dialects.target import WARP
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import U32
from castwise.ir.extents import Index
from castwise.ir.op import ops_of
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.lower_to_opencl.control import Control
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import State
from castwise.rewriting.rewriter import Rewriter

_FAN_IN = 16


class Combiner:
    def __init__(self, out: Rewriter, control: Control, op: kernel.CombineOp, group: int) -> None:
        self.out, self.control, self.math = out, control, control.math
        self.op, self.group = op, group
        self.lid = extents.symbol("lid")

    def run(self, state: State) -> State:
        across, target = self.op.across.data, self.math.target
        size = WARP if target.ptx else target.subgroup
        if not size or self.group % size or across > size**2:
            return self._in_local_memory(state, across)
        state = self._butterfly(state, min(across, size))
        if across <= size:
            return state
        warp, warps = self.lid // size, across // size
        shared = self._allocate(state, self.group // size)
        self._publish(shared, warp, lambda: state, Condition(self.lid % size, "==", 0))
        first = 0 if across == self.group else self.lid // across * warps
        return self._butterfly(self._read(shared, first + self.lid % warps), warps)

    def _join(self, left: State, right: State) -> State:
        joined = self.out.inline(self.op.block(), left + right)
        return [self.math.convert(new, old.dtype) for new, old in zip(joined, left)]

    def _butterfly(self, state: State, count: int) -> State:
        commutes = len(list(ops_of(self.op.block()))) == 1
        for mask in (1 << bit for bit in range(count.bit_length() - 1)):
            other = [self._exchange(value, mask) for value in state]
            if not commutes:  # both partners must get the same bits, so both take one order
                low = self.control.test([Condition(self.lid // mask % 2, "==", 0)])
                pairs = [
                    (self.math.select(low, a, b), self.math.select(low, b, a))
                    for a, b in zip(state, other)
                ]
                state, other = map(list, zip(*pairs))
            state = self._join(state, other)
        return state

    def _exchange(self, value: Value, mask: int) -> Value:
        out = self.out
        if value.dtype.itemsize == 8:
            pair = self.math.reinterpret(value, Tensor(U32, (2,)))
            halves = [
                self._exchange(self.math.lower_shuffle([pair], [k], U32), mask) for k in (0, 1)
            ]
            return self.math.reinterpret(self.math.lower_shuffle(halves, [0, 1], U32), value.type)
        bits = self.math.reinterpret(value, Tensor(dtypes.unsigned(value.dtype)))
        moved = out.one(ocl.ExchangeOp, (self.math.convert(bits, U32),), Tensor(U32), mask=mask)
        return self.math.reinterpret(self.math.convert(moved, bits.dtype), value.type)

    def _in_local_memory(self, state: State, across: int) -> State:
        """The first few work-items each join a stride of the values, and then all join those."""
        first = 0 if across == self.group else self.lid // across * across
        shared = self._allocate(state, self.group)
        self._publish(shared, self.lid, lambda: state)
        if across > _FAN_IN:
            leads = Condition(self.lid - first, "<", _FAN_IN)
            stride = lambda: self._total(shared, self.lid, _FAN_IN, across // _FAN_IN)  # noqa: E731
            self._publish(shared, self.lid, stride, leads)
        return self._total(shared, first, 1, min(across, _FAN_IN))

    def _total(self, shared: State, first: Index, step: int, count: int) -> State:
        def advance(k: Index, state: State) -> State:
            return self._join(state, self._read(shared, first + (k + 1) * step))

        return self.control.count(count - 1, self._read(shared, first), advance)

    def _allocate(self, state: State, count: int) -> State:
        return [self.out.one(ocl.LocalOp, (), ocl.pointer_to(v.dtype), count=count) for v in state]

    def _read(self, shared: State, at: Index) -> State:
        at = self.control.variables.spell(at)
        return [self.out.one(ocl.LoadOp, (array,), Tensor(array.dtype), at=at) for array in shared]

    def _publish(
        self, shared: State, at: Index, values: Callable[[], State], *when: Condition
    ) -> None:
        def write() -> None:
            for pair in zip(values(), shared):
                self.out.emit(ocl.StoreOp, pair, (), at=self.control.variables.spell(at))

        self.control.branch(when, write)
        self.out.emit(ocl.BarrierOp, (), ())
