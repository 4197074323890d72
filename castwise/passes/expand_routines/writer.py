"""What the launches of a routine are written with: its operands, results and temporary arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32, I64, U32, U64, DType
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import flatten, through_broadcast
from castwise.ir.op import Op
from castwise.ir.sizes import Sizes
from castwise.ir.traits import is_pure
from castwise.ir.types import Tensor
from castwise.passes.expand_routines.producers import Producer, producer_of
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder


@dataclass(frozen=True)
class Held:
    """A tensor in a buffer, or in local or private memory. An extent of 1 broadcasts."""

    out: Writer
    buffer: Value
    shape: Shape
    at: Index
    """The place of its element d0, d1, ..."""
    producer: Producer | None = None

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def work(self) -> int:
        """About how many instructions `compute` takes."""
        return 1 if self.producer is None else self.producer.work

    def address(self, position: Sequence[Index]) -> Index:
        return extents.at_position(self.at, through_broadcast(tuple(position), self.shape))

    def load(self, *position: Index) -> Value:
        at, element = self.address(position), Tensor(self.dtype)
        return self.out.one(kernel.LoadOp, (self.buffer,), element, at=at)

    def compute(self, *position: Index) -> Value:
        """An operand's element, made on the spot if possible. One `load` keeps it all in memory."""
        out, producer = self.out, self.producer
        if producer is None:
            return self.load(*position)
        inside = through_broadcast(position, self.shape)
        out.values.update((buffer, Value(out, buffer)) for buffer in producer.buffers)
        out.wide |= producer.wide
        with out.assuming(producer.variables(self.at, self.shape, inside)):
            out.rewrite_all(producer.ops)
        return out.values[producer.store.value]

    def store(self, value: Value, *position: Index, **fields: Any) -> None:
        """`fields` are those of `LoopBuilder.store`, such as `when` and `atomic`."""
        self.out.store(value, self.buffer, self.address(position), **fields)

    def join(self, kind: str, value: Value, *position: Index) -> None:
        """An atomic store. On NVIDIA, even a stale load shows when an extreme would not change."""
        store = functools.partial(self.store, value, *position, atomic=kind)
        if kind not in ("maximum", "minimum") or not self.out.target.ptx:
            return store()
        old = self.load(*position)
        return self.out.branch_on(value > old if kind == "maximum" else value < old, store)


class Writer(LoopBuilder):
    """A launch without a `group` is scheduled later, and can move into the kernel of a loop."""

    def __init__(self, func: FuncOp, sizes: Sizes, op: kernel.RoutineOp) -> None:
        super().__init__(func, sizes)
        self.location, self.wide = op.location, False
        tensors, count = op.routine.inputs + op.routine.types, len(op.sources)
        held = [
            Held(self, Value(self, buffer), tensor.shape, at, producer)
            for k, (buffer, tensor, at) in enumerate(zip(op.buffers, tensors, op.at.data))
            for producer in [producer_of(op, buffer, at, tensor.shape) if k < count else None]
        ]
        self.operands, self.results = held[:count], held[count:]
        read = {b for each in self.operands if each.producer for b in each.producer.buffers}
        self._steady = (read | {*op.sources}) - {*op.targets}

    def gives_the_same(self, op: type[Op], operands: Sequence[SSAValue]) -> bool:
        return operands[0] in self._steady if op is kernel.LoadOp else is_pure(op)

    def _new(self, op: type[Op], dtype: DType, shape: Sequence[Index]) -> Held:
        room = tuple(
            extents.maximum(self.sizes.room(n), 0) if self.sizes.moves(n) else n for n in shape
        )
        at = flatten(extents.axis_symbols(len(room)), room)
        return Held(self, self.one(op, (), Tensor(dtype, room)), tuple(shape), at)

    def temporary(self, dtype: DType, *shape: Index) -> Held:
        """A buffer. It is made outside the launches."""
        return self._new(kernel.AllocOp, dtype, shape)

    def local(self, dtype: DType, *shape: int) -> Held:
        """It is made directly in a launch that has a `group`."""
        return self._new(kernel.LocalOp, dtype, shape)

    def private(self, dtype: DType, *shape: int) -> Held:
        return self._new(kernel.PrivateOp, dtype, shape)

    def barrier(self, *, local: bool = True) -> None:
        self.emit(kernel.BarrierOp, (), (), local=local)

    def named(self, value: Value, limit: Index) -> Index:
        """An i32 or i64 from 0 to below `limit`, as an index for the rest of its block."""
        name = self.fresh("k")
        self.emit(kernel.LetOp, (value,), (), over=((name, limit),))
        self.ranges = {**self.ranges, name: limit}
        return extents.symbol(name)

    def if_inside(self, index: Value, length: Index, body: Callable[[Index], None]) -> None:
        """Runs `body` on an i32 or i64 as an index, unless it is outside an axis of this length."""
        if index.dtype == I32 and not self.sizes.fits_int32(length):
            index = index.astype(I64)
        unsigned = U32 if index.dtype == I32 else U64
        inside = index.bitcast(unsigned) < self.index(length, index.dtype).bitcast(unsigned)
        with self.assuming():
            self.branch_on(inside, lambda: body(self.named(index, length)))

    def in_turns(
        self, count: Index, member: Index, group: int, body: Callable[[Index], object]
    ) -> None:
        """Runs `body` on this member's share of the numbers below `count`."""
        self.for_each(extents.ceil_div(count - member, group), lambda k: body(k * group + member))

    def launch(self, extents_: Sequence[Index], body: Callable[..., object], **fields: Any) -> None:
        """With a `group`, the points are work-items, and `strategy` should name the plan."""
        if self.sizes.is_empty(tuple(extents_)):
            return
        self.wide = False
        super().launch(extents_, body, **fields)
        made = self.scope.block.last_op
        assert isinstance(made, kernel.LaunchOp)
        if self.wide:
            made.set(wide=True)
        if made.group.data:
            analysis.choose_index_width(made, self.sizes)

    def _moving_name(self, limit: Index) -> str:
        names = (f"t{number}" for number in itertools.count())
        name = next(each for each in names if each not in self.size_names)
        self.size_names |= {name}
        self.sizes.moving[name] = limit
        return name

    def read_back(self, number: Held, limit: Index) -> Index:
        """The one integer of a buffer, for the host and the launches after this."""
        name = self._moving_name(limit)
        self.emit(kernel.BindOp, (number.buffer,), (), over=((name, limit),))
        return extents.symbol(name)

    def steps(self, count: Index, body: Callable[[Index], object]) -> None:
        """A loop of the host's, around launches."""
        name = self._moving_name(count)
        block = self.statements(lambda: body(extents.symbol(name)))
        self.emit(kernel.StepsOp, (), (), (block,), over=((name, count),))
