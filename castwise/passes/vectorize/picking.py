"""Loads whose lanes are not evenly spaced neighbours, made of as few accesses as will do."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.dialects import kernel
from castwise.ir import bends, extents
from castwise.ir.extents import Index
from castwise.ir.op import ops_of
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.vectorize.memory import VectorMemory
from castwise.rewriting.builder import Value


class _Place(NamedTuple):
    """Elements that lie at known distances from each other."""

    buffer: SSAValue
    base: Index
    guarded: bool


class LanePicker(VectorMemory):
    """Elements that the lanes and the other loads of a block want side by side come as a vector.

    So a block of a matrix is read along its rows, and transposed in registers.
    """

    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self._wanted: dict[_Place, set[int]] = {}

    @contextlib.contextmanager
    def sharing_loads(self, block: Block) -> Iterator[None]:
        outer, self._wanted = self._wanted, defaultdict(set)
        for op in ops_of(block) if self.lane else ():
            if not isinstance(op, kernel.LoadOp) or op.offset or op.buffer not in self.values:
                continue
            at, buffer, guarded = self.renamed(op.at.data), self.values[op.buffer], op.guarded.data
            apart = not self.is_run(at) or self.realigns(buffer, guarded)
            if apart and self.gives_the_same(kernel.LoadOp, [buffer.ssa]):
                for index in self._addresses(at):
                    offset = extents.constant_term(index)
                    self._wanted[_Place(buffer.ssa, index - offset, guarded)].add(offset)
        yield
        self._wanted = outer

    def _addresses(self, at: Index) -> list[Index]:
        if self.target.cpu or extents.coefficient(at, self.lane) is not None:
            return self.each_lane(at)
        proves = bends.prover_for(self.ranges)
        return [bends.straightened(index, proves) for index in self.each_lane(at)]

    def load_apart(self, buffer: Value, at: Index, guarded: bool) -> Value:
        if self.target.cpu and self._is_bent_run(at):
            return self._load_unless_bent(buffer, at, guarded)
        found = [self._load_around(buffer, index, guarded) for index in self._addresses(at)]
        parts = list({part.ssa: part for part, _ in found}.values())
        picks = {(part.shape, lane) for part, lane in found}
        if self.target.cpu and len(parts) == self.width and len(picks) == 1 and parts[0].shape:
            return self._column(parts, found[0][1])
        starts, count = {}, 0
        for part in parts:
            starts[part.ssa], count = count, count + kernel.lanes_of(part.type)
        return self.assemble(parts, (starts[part.ssa] + lane for part, lane in found))

    def _load_around(self, buffer: Value, index: Index, guarded: bool) -> tuple[Value, int]:
        """A vector or a scalar that holds the element at `index`, and which lane that is."""
        offset = extents.constant_term(index)
        base, size = index - offset, extents.product(buffer.shape)
        wanted = self._wanted.get(_Place(buffer.ssa, base, guarded), {offset})
        widths = [n for n in reversed(kernel.VECTOR_WIDTHS) if n < 2 * len(wanted)]

        def used(lane: int, width: int) -> int:
            return len(wanted.intersection(range(offset - lane, offset - lane + width)))

        def vector(lane: int, width: int, aligned: bool) -> tuple[Value, int]:
            return self.load(buffer, index - lane, width, guarded=guarded, aligned=aligned), lane

        anywhere = self.target.cpu or self.realigns(buffer, guarded)
        first = max((n for n in wanted if n <= offset and n - 1 not in wanted), default=offset)
        for width in widths:
            count = used(offset % width, width)
            if 2 * count > width and width in self.chunks(buffer, width):
                # An aligned vector that holds a wanted element is inside a buffer of whole vectors.
                amounts = [base] if count == width else [base, size]
                if all(self.divides(width, amount, buffer) for amount in amounts):
                    return vector(offset % width, width, aligned=True)
            if self.target.cpu and used((offset - first) % width, width) == width:
                return vector((offset - first) % width, width, aligned=False)
        if (
            anywhere
            and not self.target.cpu
            and not self.divides(4 // buffer.dtype.itemsize, base, buffer)
        ):
            for width in self.chunks(buffer, kernel.VECTOR_WIDTHS[-1]):
                if width >= 4 and used((offset - first) % width, width) == width:
                    return vector((offset - first) % width, width, aligned=False)
        return self.load(buffer, index, 1, guarded=guarded), 0

    def _column(self, rows: Sequence[Value], column: int) -> Value:
        """By zipping pairs of rows. The columns share these steps, of one instruction each."""
        depth = 1
        while half := len(rows) // 2:
            length = kernel.lanes_of(rows[0].type)
            count = min(length, self.width // 2)
            window, column = divmod(column, count // depth)
            taken = [side * length + window * count + k for side in (0, 1) for k in range(count)]
            order = [side * count + k for k in range(count) for side in (0, 1)]
            # As two shuffles, since a compiler sees through one that is built lane by lane.
            pairs = [self.assemble([rows[k], rows[k + half]], taken) for k in range(half)]
            rows, depth = [self.assemble([pair], order) for pair in pairs], 2 * depth
        return rows[0]

    def _is_bent_run(self, at: Index) -> bool:
        """Whether each lane is at most one element after the last, and as a rule just one."""
        moving = [b for b in bends.bends_in(at) if self.lane in extents.names(b.left, b.right)]
        straight = bends.unbent(at, self.lane)
        if extents.coefficient(straight, self.lane) != 1 or self.width < 4:
            return False
        rising = (extents.coefficient(bends.unbent(b.left, self.lane), self.lane) for b in moving)
        return all(step == 1 for step in rising)

    def _load_unless_bent(self, buffer: Value, at: Index, guarded: bool) -> Value:
        """One access wherever no bend lies between the first lane and the last."""
        width, moving = self.width, dict.fromkeys(bends.bends_in(at))
        own = self.emit(kernel.PrivateOp, (), (Tensor(buffer.dtype, (width,)),))[0]

        def lane(index: Index, number: Index) -> Index:
            return extents.substitute(index, {self.lane: number})

        def whole() -> None:
            self.store(self.load(buffer, lane(at, 0), width, guarded=guarded), own, 0)

        def one(number: Index, state: list[Value]) -> list[Value]:
            self.store(self.load(buffer, lane(at, number), 1, guarded=guarded), own, number)
            return state

        calls = [extents.call(*b[1:]) for b in moving if self.lane in extents.names(b.left)]
        straight = [Condition(lane(c, width - 1) - lane(c, 0), "==", width - 1) for c in calls]
        self.branch(straight, whole, lambda: self.count(width, [], one))
        return self.load(own, 0, width)
