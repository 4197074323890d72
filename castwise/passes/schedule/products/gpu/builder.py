"""What the parts of a tiled kernel are emitted with: vectors, named indices and local arrays."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.func import FuncOp

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32, DType
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.schedule.products.gpu.problem import VECTOR_BYTES
from castwise.rewriting.builder import Operand, Value
from castwise.rewriting.loops import LoopBuilder

_ALIGNMENT = 128
"""One line of the banks of local memory."""


class Array(NamedTuple):
    """The elements of a `kernel.local` from `first` on."""

    buffer: Value
    first: Index

    def __add__(self, offset: Index) -> Array:  # type: ignore[override]
        return Array(self.buffer, self.first + offset)


def room_for(arrays: Iterable[tuple[DType, int]]) -> list[int]:
    """The byte at which each of these arrays starts, and at last the one at which they end."""
    sizes = (-(-dtype.itemsize * count // _ALIGNMENT) * _ALIGNMENT for dtype, count in arrays)
    return [0, *itertools.accumulate(sizes)]


def vector_of(dtype: DType, lanes: int) -> Tensor:
    return Tensor(dtype, (lanes,) if lanes > 1 else ())


class TileBuilder(LoopBuilder):
    """Its arithmetic takes scalars beside vectors, so scalar code can be copied for vectors."""

    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.index_dtype = I32
        self._vector = "", 1

    def apply(self, name: str, *operands: Operand) -> Value:
        return super().apply(name, *self._alike(self.coerce(name, operands)))

    def _alike(self, values: Sequence[Value]) -> list[Value]:
        shape = max(value.shape for value in values)
        return [self.broadcast(value, shape) for value in values]

    @contextlib.contextmanager
    def in_vectors(self, name: str, lanes: int) -> Iterator[None]:
        """Each load that moves with the variable `name` is copied as an aligned vector."""
        self._vector = name, lanes
        yield
        self._vector = "", 1

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        name, lanes = self._vector
        if lanes > 1 and isinstance(op, kernel.LoadOp) and name in extents.names(op.at.data):
            return [self.read(Array(operands[0], self.renamed(op.at.data)), lanes)]
        return super().rewrite(
            op, self._alike(operands) if type(op) is array.RepeatOp else operands
        )

    def named(self, index: Index, limit: Index) -> Index:
        """A variable for `index`, which is below `limit`. Expressions in it then stay short."""
        if limit == 1:
            return 0
        if isinstance(index, int) or extents.is_name(index):
            return index
        name = self.fresh("k")
        self.emit(kernel.LetOp, (self.index(index, self.index_dtype),), (), over=((name, limit),))
        self.ranges = {**self.ranges, name: limit}
        return extents.symbol(name)

    def digits(self, index: Index, *limits: int) -> list[Index]:
        """`index` in a mixed radix, with the digit that moves fastest first."""
        found = []
        for limit in limits[:-1]:
            found.append(self.named(index % limit, limit))
            index //= limit
        return [*found, self.named(index, limits[-1])]

    def pick(self, parts: Sequence[Value], lanes: Iterable[int]) -> Value:
        """Some lanes of `parts`, which are counted through."""
        chosen = tuple(lanes)
        if len(parts) == 1 and chosen == tuple(range(kernel.lanes_of(parts[0].type))):
            return parts[0]
        tensor = vector_of(parts[0].dtype, len(chosen))
        return self.one(kernel.ShuffleOp, parts, tensor, pick=chosen)

    def read(self, place: Array, lanes: int = 1) -> Value:
        tensor = vector_of(place.buffer.dtype, lanes)
        return self.one(kernel.LoadOp, (place.buffer,), tensor, at=place.first, aligned=lanes > 1)

    def write(self, value: Value, place: Array, when: Sequence[Condition] = ()) -> None:
        """In aligned pieces of at most 16 bytes."""
        lanes = kernel.lanes_of(value.type)
        piece = min(lanes, VECTOR_BYTES // value.dtype.itemsize)
        for first in range(0, lanes, piece):
            part = self.pick([value], range(first, first + piece))
            self.store(part, place.buffer, place.first + first, when, aligned=piece > 1)

    def barrier(self, pins: bool = False) -> None:
        self.emit(kernel.BarrierOp, (), (), local=True, pins=pins)


class LocalMemory:
    """The bytes of one team. The slices have them first, and then the results on their way out."""

    def __init__(self, out: TileBuilder, each: int, teams: int, team: Index) -> None:
        self._out, self._each, self._teams, self._team = out, each, teams, team
        self._views: dict[DType, Value] = {}

    def arrays(self, wanted: Sequence[tuple[DType, int]]) -> list[Array]:
        """They overlap those of every other call."""
        return [
            Array(self._view(dtype), (self._team * self._each + start) // dtype.itemsize)
            for (dtype, _), start in zip(wanted, room_for(wanted))
        ]

    def _view(self, dtype: DType) -> Value:
        if dtype not in self._views:
            tensor = Tensor(dtype, (self._teams * self._each // dtype.itemsize,))
            self._views[dtype] = self._out.one(kernel.LocalOp, [*self._views.values()][:1], tensor)
        return self._views[dtype]
