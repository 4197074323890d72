"""Lets a kernel swap two arrays without copying them, as the host swaps two buffers.

The arrays that a loop moves into each other lie in the slots of one pool. A private table says
which slot each has at present.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32
from castwise.ir.op import Op
from castwise.ir.types import Tensor, type_of
from castwise.passes.map_loops.copying import HostCopier
from castwise.passes.map_loops.resuming import read
from castwise.rewriting.builder import Value

_SLOT = "slot'"


def _groups(ops: Sequence[Op], private: Collection[SSAValue]) -> list[list[SSAValue]]:
    groups: list[list[SSAValue]] = []
    loops = (each for op in ops for each in op.walk() if isinstance(each, kernel.StepsOp))
    for move in dict.fromkeys(op for loop in loops for op in loop.walk()):
        if isinstance(move, kernel.MoveOp) and not any(b in private for b in move.operands):
            met = [group for group in groups if not set(group).isdisjoint(move.operands)]
            joined = dict.fromkeys([*(b for group in met for b in group), *move.operands])
            groups = [*(group for group in groups if group not in met), list(joined)]
    return groups


class Pools:
    """For a launch with one point. It allocates when it is made; the rest is inside the launch."""

    def __init__(self, out: HostCopier, ops: Sequence[Op], private: Collection[SSAValue]) -> None:
        self._out, groups = out, _groups(ops, private)
        self.buffers: dict[SSAValue, Value] = {}
        """The pool of each buffer, in the order of the table."""
        self._first: list[int] = []
        for group in groups:
            dtype, shape, _ = type_of(group[0])
            pool = out.one(kernel.AllocOp, (), Tensor(dtype, (len(group), *shape)))
            self.buffers |= dict.fromkeys(group, pool)
            self._first += range(len(group))
        self.table_type = Tensor(I32, (len(self.buffers),))
        self.table: Value

    def _entry(self, buffer: SSAValue) -> int:
        return list(self.buffers).index(buffer)

    def begin(self) -> None:
        for entry, slot in enumerate(self._first):
            self._out.store(self._out.constant(slot, I32), self.table, entry)

    def swap(self, move: kernel.MoveOp) -> bool:
        """Tells whether the two buffers share a pool, and are now swapped."""
        source, target = map(self.buffers.get, move.operands)
        if source is None or source is not target:
            return False
        entries = list(map(self._entry, move.operands))
        slots = [read(self._out, self.table, entry) for entry in entries]
        for slot, entry in zip(slots, reversed(entries)):
            self._out.store(slot, self.table, entry)
        return True

    def locate(self, buffers: Iterable[SSAValue]) -> None:
        """Sets the offsets of these, for the op that comes next."""
        out = self._out
        for buffer in dict.fromkeys(buffers):
            if (pool := self.buffers.get(buffer)) is not None:
                out.let(_SLOT, pool.shape[0], read(out, self.table, self._entry(buffer)))
                out.offsets[buffer] = out.names[_SLOT] * out.renamed(
                    extents.product(pool.shape[1:])
                )
