"""Reads and writes one element for each lane, with the widest accesses that stay in bounds."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.traits import MemoryEffectKind

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.traits import affected
from castwise.ir.types import Tensor
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder


class _Records(NamedTuple):
    """Runs of `stride` neighbouring elements from `start` on, one run for each lane."""

    buffer: SSAValue
    start: Index
    stride: int
    when: tuple[Condition, ...]

    def may_overlap(self, other: _Records) -> bool:
        """Whether they are not the same records, and yet may have an element in common."""
        gap = self.start - other.start
        apart = self.stride == other.stride and isinstance(gap, int) and gap != 0
        return self.buffer is other.buffer and self != other and not apart


def _unit_of(offset: Value) -> Index:
    """What an offset is a multiple of: the length of a row, if a gather picks rows."""
    op = offset.ssa.owner
    if not isinstance(op, array.ElementwiseOp) or op.row.name != "multiply":
        return 1
    if isinstance(factor := op.operands[1].owner, array.IndexOp):
        return factor.value.data
    number = array.constant_of(op.operands[1])
    return number if isinstance(number, int) else 1


def _run_step(each: Sequence[Index]) -> int | None:
    """Between lanes that are near each other and evenly spaced, however their index is written."""
    step, *others = {b - a for a, b in itertools.pairwise(each)} or {0}
    if isinstance(step, int) and not others and -1 <= step <= analysis.MAX_STRIDE:
        return step
    return None


class VectorMemory(LoopBuilder):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.lane = ""
        """The variable that numbers the lanes, inside a loop that is being vectorized."""
        self.width = 1
        self._has_large = False
        self._pending: dict[_Records, dict[int, Value]] = {}

    def each_lane(self, index: Index) -> list[Index]:
        return [extents.substitute(index, {self.lane: lane}) for lane in range(self.width)]

    def splat(self, value: Value) -> Value:
        return self.broadcast(value, (self.width,))

    def assemble(self, parts: Sequence[Value], pick: Iterable[int] | None = None) -> Value:
        """The lanes of `parts` that `pick` numbers, or all of them."""
        total = sum(kernel.lanes_of(part.type) for part in parts)
        chosen = tuple(range(total) if pick is None else pick)
        if len(parts) == 1 and chosen == tuple(range(total)):
            return parts[0]
        tensor = Tensor(parts[0].dtype, (len(chosen),) if chosen[1:] else ())
        return self.one(kernel.ShuffleOp, parts, tensor, pick=chosen)

    def pick(self, value: Value, lanes: Iterable[int]) -> Value:
        """Some lanes of a vector. A scalar stands for all of them."""
        return self.assemble([value], lanes) if value.shape else value

    def _sizes_for(self, buffer: Value) -> Sizes | None:
        """Whom to ask about alignment. Only a large buffer, or a GPU's table that is read beside
        one, is worth a size class."""
        large = self.sizes.is_large(extents.product(buffer.shape))
        self._has_large |= large and not self.target.cpu
        return self.sizes if large or self._has_large else None

    def divides(self, factor: int, index: Index, buffer: Value) -> bool:
        variables = frozenset(self.ranges)
        if analysis.is_multiple(index, factor, variables, None):
            return True
        if any(isinstance(n, int) and n % factor for n in extents.strides_over(index, variables)):
            return False
        return analysis.is_multiple(index, factor, variables, self._sizes_for(buffer))

    def chunks(self, buffer: Value, count: int) -> Iterator[int]:
        """The widths of an aligned access to part of `count` elements, the widest first."""
        most = 0 if self.target.cpu else self.target.vector_bytes // buffer.dtype.itemsize
        if self.target.cpu and isinstance(buffer.ssa.owner, kernel.LocalOp):
            # PoCL takes twice as long to compile `vloadn`, which it expands lane by lane.
            whole = buffer.dtype.itemsize >= 4 and count == self.width
            return iter([count] if whole and count * buffer.dtype.itemsize <= 64 else [])
        return (n for n in reversed(kernel.VECTOR_WIDTHS) if n <= most and count % n == 0)

    def _aligned_width(self, buffer: Value, start: Index, count: int, *units: Index) -> int | None:
        widths, moves = self.chunks(buffer, count), (start, *units)
        return next((n for n in widths if all(self.divides(n, k, buffer) for k in moves)), None)

    def load(self, buffer: Value, at: Index, width: int, *offset: Value, **flags: bool) -> Value:
        tensor = Tensor(buffer.dtype, (width,) if width > 1 else ())
        return self.one(kernel.LoadOp, (buffer, *offset), tensor, at=at, **flags)

    def is_run(self, at: Index) -> bool:
        return _run_step(self.each_lane(at)) is not None

    def realigns(self, buffer: Value, guarded: bool) -> bool:
        """Whether a vector that is not aligned will be read as words, and then shifted."""
        narrow = buffer.dtype.itemsize < 4 and kernel.is_buffer(buffer.ssa)
        return self.target.ptx and narrow and not guarded

    def load_apart(self, buffer: Value, at: Index, guarded: bool) -> Value:
        return self.assemble([self.load(buffer, i, 1, guarded=guarded) for i in self.each_lane(at)])

    def load_lanes(self, at: Index, guarded: bool, buffer: Value, *offset: Value) -> Value:
        each = self.each_lane(at)
        step = _run_step(each)
        if step == 0 and not any(value.shape for value in offset):
            return self.load(buffer, each[0], 1, *offset, guarded=guarded)
        if not offset:
            whole = None if step is None else self._load_run(buffer, each[0], step, guarded)
            return self.load_apart(buffer, at, guarded) if whole is None else whole
        if step is not None and not guarded and not offset[0].shape:
            whole = self._load_run(buffer, each[0], step, guarded, *offset)  # of a gathered row
            if whole is not None:
                return whole
        offsets = [[self.pick(value, [lane]) for value in offset] for lane in range(self.width)]
        return self.assemble(
            [self.load(buffer, i, 1, *more, guarded=guarded) for i, more in zip(each, offsets)]
        )

    def _load_run(
        self, buffer: Value, first: Index, step: int, guarded: bool, *offset: Value
    ) -> Value | None:
        count, size = abs(step) * self.width, extents.product(buffer.shape)
        phase = self.width - 1 if step < 0 else extents.constant_term(first) % step
        start, units = first - phase, [*map(_unit_of, offset)]
        # Whole records may be read only if the buffer is made of them.
        if step > 1 and not all(self.divides(step, each, buffer) for each in (start, size, *units)):
            return None
        width = self._aligned_width(buffer, start, count, *units)
        if width is None:
            # An aligned vector that holds one wanted element is inside a buffer of whole vectors.
            for chunk in list(self.chunks(buffer, count))[:1]:
                shift = extents.constant_term(start) % chunk
                if all(self.divides(chunk, each, buffer) for each in (start - shift, size, *units)):
                    width, start, phase = chunk, start - shift, phase + shift
        if width is None and ((step > 1 and not self.target.cpu) or self.realigns(buffer, guarded)):
            return None
        aligned, width = width is not None, width or self.width
        places = [divmod(phase + step * lane, width) for lane in range(self.width)]
        needed = sorted({chunk for chunk, _ in places})
        parts = [
            self.load(
                buffer, start + chunk * width, width, *offset, guarded=guarded, aligned=aligned
            )
            for chunk in needed
        ]
        return self.assemble(parts, (needed.index(chunk) * width + lane for chunk, lane in places))

    def store_lanes(
        self, value: Value, buffer: Value, at: Index, when: tuple[Condition, ...]
    ) -> None:
        step, each = extents.coefficient(at, self.lane), self.each_lane(at)
        uniform = self.lane not in extents.names(*(side for c in when for side in c[::2]))
        if uniform and step == -1:
            value, each, step = self.pick(value, range(self.width)[::-1]), each[::-1], 1
        if uniform and isinstance(step, int) and 1 <= step <= analysis.MAX_STRIDE:
            phase = extents.constant_term(each[0]) % step
            records = _Records(buffer.ssa, each[0] - phase, step, when)
            self._finish_stores(lambda held: held.may_overlap(records))
            fields = self._pending.setdefault(records, {})
            fields[phase] = self.splat(value)
            if len(fields) == step:
                self._store_records(records, self._pending.pop(records))
            return
        self._finish_stores(lambda held: held.buffer is buffer.ssa)
        for lane, index in enumerate(each):
            conditions = [condition.substitute({self.lane: lane}) for condition in when]
            self.store(self.pick(value, [lane]), buffer, index, conditions)

    def _store_records(self, records: _Records, fields: dict[int, Value]) -> None:
        buffer, count = Value(self, records.buffer), records.stride * self.width
        aligned = self._aligned_width(buffer, records.start, count)
        width, parts = aligned or self.width, [fields[phase] for phase in range(records.stride)]
        for first in range(0, count, width):
            places = (divmod(k, records.stride) for k in range(first, first + width))
            piece = self.assemble(parts, (phase * self.width + lane for lane, phase in places))
            self.store(piece, buffer, records.start + first, records.when, aligned=bool(aligned))

    @contextlib.contextmanager
    def grouping_stores(self) -> Iterator[None]:
        """Stores in one block that fill whole records are merged. The rest come at its end."""
        outer, self._pending = self._pending, {}
        yield
        self._finish_stores(lambda held: True)
        self._pending = outer

    def finish_stores_before(self, op: Op) -> None:
        """No store is held back past an op that reads or writes its buffer."""
        if self._pending:
            touched = affected(op, MemoryEffectKind.READ) | affected(op, MemoryEffectKind.WRITE)
            buffers = {self.values[buffer].ssa for buffer in touched}
            self._finish_stores(lambda held: held.buffer in buffers)

    def _finish_stores(self, chosen: Callable[[_Records], bool]) -> None:
        """Writes those of the incomplete records that are `chosen`, lane by lane."""
        for records in [held for held in self._pending if chosen(held)]:
            buffer = Value(self, records.buffer)
            for phase, value in self._pending.pop(records).items():
                for lane in range(self.width):
                    at = records.start + lane * records.stride + phase
                    self.store(self.pick(value, [lane]), buffer, at, records.when)
