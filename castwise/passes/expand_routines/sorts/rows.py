"""A sort as its plans see it: numbered rows of records, and what is wanted of their order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.dtypes import I32, U32, U64, DType
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import long_axes, replaced, unflatten
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting import networks
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.networks import Record

_SMALLEST_GROUP = 16
_CHEAP_KEY = 24
"""A longer formula for a key is computed in a launch of its own, which `schedule` can tune."""


def on_threads(out: Writer) -> bool:
    """Whether each work-item works alone, in vectors."""
    return out.target.cpu or out.target.max_group < _SMALLEST_GROUP


def largest(out: Writer, words: Sequence[DType], shape: Shape = ()) -> Record:
    """It fills the room past a row's end. No record with a position equals it."""
    return [out.constant(2 ** (8 * dtype.itemsize) - 1, dtype, shape) for dtype in words]


class Rows(NamedTuple):
    number: Index
    length: Index
    words: Sequence[DType]
    read: Callable[[Index, Index], Record]
    """Takes a row, and a place in it."""
    abreast: bool = False
    """Neighbours in memory belong to different rows."""

    def padded(self, out: Writer, row: Index, place: Index) -> Record:
        """The record at any place from 0 up."""
        record = self.read(row, extents.minimum(place, self.length - 1))
        inside = out.test([Condition(place, "<", self.length)])
        return networks.chosen(inside, record, largest(out, self.words))


class Wanted(NamedTuple):
    """The first records of each row's order, or those at some ranks."""

    number: Index
    write: Callable[[Index, Index, Record], None]
    rank: Callable[[Index, Index], Value] | None = None
    """An i32 within the row, for a row and a place in the result."""

    def place(self, out: Writer, rows: Rows, row: Index, k: Index) -> Index:
        return k if self.rank is None else out.named(self.rank(row, k), rows.length)


class Problem:
    def __init__(self, out: Writer, op: array.SortOp) -> None:
        self.out, self.axis, self.positions = out, op.axis.data, op.positions.data
        (self._keys, *self._ranks), (self._result,) = out.operands, out.results
        shape, self.dtype = self._keys.shape, self._keys.dtype
        self._lines, self.length = replaced(shape, self.axis), shape[self.axis]
        self.rows = extents.product(self._lines)
        if out.sizes.moves(self.length):  # a launch for no rows is left out
            self.rows *= extents.minimum(self.length, 1)
        self.count = op.type.shape[self.axis]
        self.has_ranks = bool(self._ranks)
        self.abreast = bool(long_axes(shape[self.axis + 1 :]))
        self.bits = extents.minimum(op.bits.data, 8 * self.dtype.itemsize)

    def _position(self, row: Index, place: Index) -> Shape:
        line = unflatten(row, self._lines)
        return (*line[: self.axis], place, *line[self.axis :])

    def key(self, row: Index, place: Index) -> Value:
        read = self._keys.compute if self._keys.work <= _CHEAP_KEY else self._keys.load
        return read(*self._position(row, place))

    def rank(self, row: Index, k: Index) -> Value:
        given = self._ranks[0].compute(*self._position(row, k))
        last = self.out.index(self.length - 1, given.dtype)
        return fn.minimum(fn.maximum(given, 0), last).astype(I32)

    @property
    def result(self) -> Held:
        """With one axis for the rows, and one along them."""
        at = self._result.address(self._position(*extents.axis_symbols(2)))
        return Held(self.out, self._result.buffer, (self.rows, self.count), at)

    def _record(self, row: Index, place: Index) -> Record:
        key = self.key(row, place)
        if not self.positions:
            return [key.astype(self.words[0])]
        position = self.out.index(place, I32).bitcast(U32).astype(self.words[-1])
        return [key, position] if self.dtype == U64 else [(key.astype(U64) << 32) | position]

    def _write(self, row: Index, k: Index, record: Record) -> None:
        """A position is the low half of its word."""
        found = record[-1].astype(U32) if self.positions else record[0]
        self.result.store(found.astype(self._result.dtype), row, k)

    @property
    def words(self) -> list[DType]:
        """With its position, each record is unlike all others, so any network is stable."""
        if not self.positions:
            return [U64 if self.dtype == U64 else U32]
        return [U64, U64 if on_threads(self.out) else U32] if self.dtype == U64 else [U64]

    def as_records(self) -> tuple[Rows, Wanted]:
        rows = Rows(self.rows, self.length, self.words, self._record, self.abreast)
        return rows, Wanted(self.count, self._write, self.rank if self.has_ranks else None)


def temporary_rows(
    out: Writer, number: Index, length: Index, words: Sequence[DType]
) -> tuple[Rows, Callable[[Index, Index, Record], None]]:
    """Rows in new buffers, and the function that writes to them."""
    buffers = [out.temporary(dtype, number, length) for dtype in words]

    def write(row: Index, place: Index, record: Record) -> None:
        for buffer, word in zip(buffers, record, strict=True):
            buffer.store(word, row, place)

    return Rows(number, length, words, lambda *at: [b.load(*at) for b in buffers]), write
