"""A kernel's parameters, and its loads and stores in global memory."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from xdsl.ir import BlockArgument, SSAValue

from castwise.dialects import kernel, ocl
from castwise.dialects.function import Port
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, I32, U8, U16, U32, U64, DType
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of
from castwise.passes.lower_to_opencl import atomics
from castwise.passes.lower_to_opencl.control import Control
from castwise.passes.lower_to_opencl.indices import marked
from castwise.rewriting.builder import Value

_MOST_WRITTEN_LANES = 4
"""A wider vector that may cross its buffer's end is filled by a loop, which is shorter code."""


def in_memory(dtype: DType) -> DType:
    return U8 if dtype == BOOL else dtype


def _as_moved(tensor: Tensor) -> Tensor:
    """The type of an aligned access. NVIDIA splits one of narrow elements into many."""
    words, left = divmod(tensor.dtype.itemsize * kernel.lanes_of(tensor), 4)
    if tensor.dtype.itemsize >= 4:
        return tensor
    if left:  # its compiler also gives a `uchar2` more alignment than that has
        return Tensor(U16)
    return Tensor(U32, (words,) if words > 1 else ())


def _length(buffer: SSAValue) -> Index:
    length = extents.product(type_of(buffer).shape)
    return extents.substitute(length, marked(extents.names(length)))


def _inside(buffer: SSAValue, first: Index, count: int) -> tuple[Condition, ...]:
    return Condition(first, ">=", 0), Condition(first + count - 1, "<", _length(buffer))


class GlobalMemory:
    """A buffer becomes a parameter when it is first used."""

    def __init__(self, control: Control, ports: Sequence[Port], sizes: Sizes) -> None:
        self._sizes = sizes
        self.control, self.out, self.math = control, control.out, control.math
        self.variables, self._root, self._ports = control.variables, self.out.scope, ports
        self.parameters: dict[tuple[SSAValue, int | None], Value] = {}
        """By the host's value, and for one passed by value, the element."""
        self.written: set[SSAValue] = set()
        self._private: dict[SSAValue, Value] = {}

    def allocate(self, op: kernel.PrivateOp | kernel.LocalOp) -> Value:
        pointer, count = ocl.pointer_to(in_memory(op.type.dtype)), _length(op.buffer)
        kind = ocl.LocalOp if isinstance(op, kernel.LocalOp) else ocl.PrivateOp
        if bases := [self._private[base] for base in op.operands]:
            self._private[op.buffer] = self.out.one(ocl.OverlayOp, bases, pointer)
        else:
            self._private[op.buffer] = self.out.one(kind, (), pointer, count=count)
        return self._private[op.buffer]

    def copy(self, op: kernel.CopyOp, *places: Index, when: Sequence[Condition]) -> list[Value]:
        pointers, (at, to) = [*map(self._parameter, op.operands)], map(self.variables.spell, places)
        size, tests = op.count.data * pointers[0].dtype.itemsize, self.variables.spell_all(when)
        return self.out.emit(ocl.CopyOp, pointers, (), at=at, to=to, bytes=size, when=tests)

    def _parameter(self, buffer: SSAValue, element: int | None = None) -> Value:
        if buffer in self._private:
            return self._private[buffer]
        if (buffer, element) not in self.parameters:
            dtype = in_memory(type_of(buffer).dtype)
            with self.out.inside(self._root):
                tensor = ocl.pointer_to(dtype) if element is None else Tensor(dtype)
                self.parameters[buffer, element] = self.out.argument(tensor)
        return self.parameters[buffer, element]

    def load(self, op: kernel.LoadOp, at: Index, *offset: Value) -> Value:
        tensor = op.type._replace(dtype=in_memory(op.type.dtype))
        if isinstance(op.buffer, BlockArgument) and self._ports[op.buffer.index].scalar:
            loaded = self._by_value(op, at)
        elif not op.guarded.data and not offset and self._is_split_up(op):
            loaded = self._realigned(op, tensor, at)
        elif not op.guarded.data:
            loaded = self._read(op, tensor, at, *offset)
        elif offset:
            op.expect(not tensor.shape, "cannot guard a vector that has an offset")
            loaded = self._clamped_pick(op, tensor, at, *offset)
        elif tensor.shape and not self._is_in_or_out(op):
            loaded = self._guarded_vector(op, tensor, at)
        else:
            loaded = self._guarded_whole(op, tensor, at)
        return self.math.lower_cast(loaded, loaded.dtype, op.type.dtype)

    def _is_in_or_out(self, op: kernel.LoadOp) -> bool:
        """Whether it is an aligned vector, in a buffer of whole ones."""
        length = extents.product(type_of(op.buffer).shape)
        if not op.aligned.data or not self._sizes.is_large(length):
            return False
        return self._sizes.is_multiple(length, kernel.lanes_of(op.type))

    def _read(
        self,
        op: kernel.LoadOp,
        tensor: Tensor,
        at: Index,
        *offset: Value,
        when: Sequence[Condition] = (),
    ) -> Value:
        aligned, tests = op.aligned.data and bool(tensor.shape), self.variables.spell_all(when)
        fields = {"at": self.variables.spell(at), "when": tests, "aligned": aligned}
        moved, pointer = _as_moved(tensor) if aligned else tensor, self._parameter(op.buffer)
        loaded = self.out.one(ocl.LoadOp, (pointer, *offset), moved, **fields)
        return self.math.reinterpret(loaded, tensor)

    def _is_split_up(self, op: kernel.LoadOp) -> bool:
        """Whether it is a vector of narrow elements, which NVIDIA would read one by one."""
        size, lanes = op.type.dtype.itemsize, kernel.lanes_of(op.type)
        narrow = size < 4 and lanes >= 4 and not op.aligned.data
        return narrow and self.math.target.ptx and kernel.is_buffer(op.buffer)

    def _realigned(self, op: kernel.LoadOp, tensor: Tensor, at: Index) -> Value:
        """Reads the aligned words that hold the vector, and shifts them into place."""
        math, size, lanes = self.math, tensor.dtype.itemsize, kernel.lanes_of(tensor)
        per_word, pointer = 4 // size, self._parameter(op.buffer)
        at = self.variables.let(self.variables.spell(at))
        first, whole = at // per_word * per_word, _length(op.buffer) // per_word * per_word

        def word(index: Index, *when: Condition) -> Value:
            fields = {"at": self.variables.spell(index), "when": self.variables.spell_all(when)}
            return self.out.one(ocl.LoadOp, (pointer,), Tensor(U32), aligned=True, **fields)

        words = [word(first + k) for k in range(0, lanes, per_word)]
        inside = Condition(first + lanes, "<", whole)
        last = word(first + lanes, inside)
        words.append(math.select(self.control.test([inside]), last, self._last_word(op.buffer)))
        shift = math.convert(self.control.index((at - first) * 8 * size, I32), U64)
        pairs = (math.from_words(pair, U64) for pair in itertools.pairwise(words))
        moved = [math.convert(math.operator(">>", pair, shift), U32) for pair in pairs]
        return math.reinterpret(math.lower_shuffle(moved, range(len(moved)), U32), tensor)

    def _last_word(self, buffer: SSAValue) -> Value:
        """The elements past the buffer's last whole word, in the low bytes of one."""
        dtype, length = in_memory(type_of(buffer).dtype), _length(buffer)
        count, pointer = 4 // dtype.itemsize, self._parameter(buffer)
        places = (
            extents.minimum(length // count * count + k, length - 1) for k in range(count - 1)
        )
        spelled = map(self.variables.spell, places)
        parts = [self.out.one(ocl.LoadOp, (pointer,), Tensor(dtype), at=at) for at in spelled]
        vector = self.math.lower_shuffle(parts, [*range(count - 1), 0], dtype)
        return self.math.reinterpret(vector, Tensor(U32))

    def _clamped_pick(self, op: kernel.LoadOp, tensor: Tensor, at: Index, offset: Value) -> Value:
        math, index = self.math, self.control.index
        total = math.wrapping("+", index(at, offset.dtype), offset)
        low = math.call("max", total, math.literal(0, total.dtype))
        clamped = math.call("min", low, index(_length(op.buffer) - 1, total.dtype))
        return self._read(op, tensor, 0, clamped)

    def _guarded_whole(self, op: kernel.LoadOp, tensor: Tensor, at: Index) -> Value:
        return self._read(op, tensor, at, when=_inside(op.buffer, at, 1))

    def _guarded_vector(self, op: kernel.LoadOp, tensor: Tensor, at: Index) -> Value:
        out, lanes = self.out, kernel.lanes_of(tensor)

        def in_part() -> list[Value]:
            if lanes > _MOST_WRITTEN_LANES:
                return self._lanes_inside(op, tensor, at)
            parts = [self._guarded_whole(op, Tensor(tensor.dtype), at + k) for k in range(lanes)]
            return [out.one(ocl.VectorOp, parts, tensor)]

        arms = out.region([], lambda: [self._read(op, tensor, at)]), out.region([], in_part)
        whole = self.variables.spell_all(_inside(op.buffer, at, lanes))
        return out.emit(ocl.IfOp, (), [tensor], arms, conditions=whole)[0]

    def _lanes_inside(self, op: kernel.LoadOp, tensor: Tensor, at: Index) -> list[Value]:
        """Zeros, and a loop that fills in the lanes that lie inside the buffer."""
        math, lanes = self.math, kernel.lanes_of(tensor)
        mask = Tensor(dtypes.signed(tensor.dtype), tensor.shape)
        first, end = extents.maximum(0, -at), extents.minimum(lanes, _length(op.buffer) - at)
        with self.out.inside(self._root):
            parts = [math.literal(lane, mask.dtype) for lane in range(lanes)]
            numbers = self.out.one(ocl.VectorOp, parts, mask)

        def fill(k: Index, state: list[Value]) -> list[Value]:
            element = self._read(op, Tensor(tensor.dtype), at + first + k)
            lane = math.lower_splat(self.control.index(first + k, mask.dtype), mask)
            here = math.operator("==", numbers, lane)
            return [math.select(here, math.lower_splat(element, tensor), state[0])]

        return self.control.count(end - first, [math.literal(0, tensor.dtype, tensor.shape)], fill)

    def _by_value(self, op: kernel.LoadOp, at: Index) -> Value:
        size = _length(op.buffer)
        op.expect(not op.type.shape and isinstance(size, int), "reads a vector from a scalar")
        assert isinstance(size, int)
        if isinstance(at, int) or size == 1:
            return self._parameter(op.buffer, at % size if isinstance(at, int) else 0)
        value = self._parameter(op.buffer, 0)
        for k in range(1, size):
            wanted = self.control.test([Condition(at, "==", k)])
            value = self.math.select(wanted, self._parameter(op.buffer, k), value)
        return value

    def store(self, op: kernel.StoreOp, value: Value, at: Index, when: Sequence[Condition]) -> None:
        pointer, aligned = self._parameter(op.buffer), op.aligned.data and bool(value.shape)
        self.written.add(op.buffer)

        def write() -> None:
            stored = self.math.lower_cast(value, type_of(op.buffer).dtype, pointer.dtype)
            moved = self.math.reinterpret(stored, _as_moved(stored.type)) if aligned else stored
            fields = {"at": self.variables.spell(at), "aligned": aligned, "once": op.once.data}
            self.out.emit(ocl.StoreOp, (moved, pointer), (), (), **fields)

        def join() -> None:
            atomics.join(self.control, op.atomic.data, value, pointer, at)

        self.control.branch(when, join if op.atomic.data else write)
