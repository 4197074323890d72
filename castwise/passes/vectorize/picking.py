"""Loads whose lanes are not evenly spaced neighbours, made of as few accesses as will do."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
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

_FEW_LEFT = 6
"""The rest of a run is read element by element, unless it is longer."""


class _Place(NamedTuple):
    """Elements that lie at known distances from each other."""

    buffer: SSAValue
    base: Index
    guarded: bool


def _cluster(wanted: Set[int], offset: int, gap: int) -> tuple[int, int]:
    """The first and last of the offsets around this one that are at most `gap` from the next."""

    def end(at: int, way: int) -> int:
        while near := [at + way * k for k in range(1, gap + 1) if at + way * k in wanted]:
            at = near[-1]
        return at

    return end(offset, -1), end(offset, 1)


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
        cpu, widths = self.target.cpu, kernel.VECTOR_WIDTHS[::-1]
        first, last = _cluster(wanted, offset, gap=1 if cpu else 2)

        def suits(lane: int, width: int) -> bool:
            """A GPU gains even from a vector of which it wants only every other element."""
            used = len(wanted.intersection(range(offset - lane, offset - lane + width)))
            return used == width or (not cpu and 2 * used >= width and used > 1)

        def vector(lane: int, width: int, aligned: bool) -> tuple[Value, int]:
            return self.load(buffer, index - lane, width, guarded=guarded, aligned=aligned), lane

        for width in (n for n in widths if n <= 2 * len(wanted)):
            if width in self.chunks(buffer, width) and suits(offset % width, width):
                # An aligned vector that holds a wanted element is inside a buffer of whole vectors.
                inside = first <= offset - offset % width <= last + 1 - width
                if all(
                    self.divides(width, n, buffer) for n in ([base] if inside else [base, size])
                ):
                    return vector(offset % width, width, aligned=True)
            lane = (offset - first) % width
            if cpu and suits(lane, width):
                return vector(lane, width, aligned=False)
            room = 4 <= width <= last + 1 - first and last - offset + lane >= min(
                width - 1, _FEW_LEFT
            )
            if room and self._is_realigned(buffer, base, width, guarded):
                return vector(max(lane, offset + width - 1 - last), width, aligned=False)
        return self.load(buffer, index, 1, guarded=guarded), 0

    def _is_realigned(self, buffer: Value, base: Index, width: int, guarded: bool) -> bool:
        fits = self.realigns(buffer, guarded) and width in self.chunks(buffer, width)
        return fits and not self.divides(4 // buffer.dtype.itemsize, base, buffer)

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
