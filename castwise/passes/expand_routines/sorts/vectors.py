"""Records whose words are vectors, for the plans in which a thread works alone."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from castwise.dialects import kernel
from castwise.ir.dtypes import DType
from castwise.ir.extents import Index
from castwise.ir.types import Tensor
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting import networks
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.networks import Record


def lanes_for(out: Writer, dtype: DType) -> int:
    """Those of one register."""
    size = min(out.target.vector_bytes, out.target.register_bytes)
    return max(2, min(kernel.VECTOR_WIDTHS[-1], size // dtype.itemsize))


def registers_for(out: Writer, words: Sequence[DType]) -> int:
    """How many records a thread sorts at once, with room to spare for the comparisons."""
    return 16 if out.target.registers >= 32 * len(words) else 8


class Vectors:
    def __init__(self, out: Writer, dtype: DType) -> None:
        self.out, self.dtype, self.width = out, dtype, lanes_for(out, dtype)

    def made(self, body: Callable[[Index], Record]) -> Record:
        """From the record of each lane."""
        return self.out.each_of(self.width, [], lambda lane, _: list(body(lane)))

    def each(self, record: Record, body: Callable[[Index, Record], object]) -> None:
        def statement(lane: Index, words: list[Value]) -> list[Value]:
            body(lane, words)
            return []

        self.out.each_of(self.width, record, statement)

    def load(self, arrays: Sequence[Held], *position: Index) -> Record:
        """From a multiple of the width on."""
        tensor = Tensor(self.dtype, (self.width,))
        return [
            self.out.one(kernel.LoadOp, [a.buffer], tensor, at=a.address(position), aligned=True)
            for a in arrays
        ]

    def store(self, arrays: Sequence[Held], record: Record, *position: Index) -> None:
        for each, word in zip(arrays, record, strict=True):
            each.store(word, *position, aligned=True)

    def swapped(self, record: Record, mask: int) -> Record:
        """Each lane gets the one whose number is its own xor `mask`."""
        pick = tuple(lane ^ mask for lane in range(self.width))
        return [self.out.one(kernel.ShuffleOp, [word], word.type, pick=pick) for word in record]

    def least(self, words: Sequence[Value]) -> Value:
        """Of all their lanes."""
        least, mask = functools.reduce(fn.minimum, words), self.width
        while mask := mask // 2:
            least = fn.minimum(least, *self.swapped([least], mask))
        return self.out.one(kernel.ShuffleOp, [least], Tensor(least.dtype), pick=(0,))

    def by_bit(self, bit: int, clear: Record, set_: Record) -> Record:
        """`set_` in the lanes whose number has this bit, and `clear` in the others."""
        flags = [self.out.constant(k, self.dtype) for k in (0, 1)]
        pick = tuple(int(lane & bit != 0) for lane in range(self.width))
        mask = self.out.one(kernel.ShuffleOp, flags, Tensor(self.dtype, (self.width,)), pick=pick)
        return networks.chosen(mask != 0, set_, clear)

    def cleaned(self, record: Record, span: int) -> Record:
        """Sorts each `span` lanes, which rise and fall."""
        while span := span // 2:
            record = self.by_bit(span, *networks.ordered(record, self.swapped(record, span)))
        return record

    def merged(self, left: Record, right: Record) -> tuple[Record, Record]:
        """The lower and the upper half of two sorted vectors."""
        low, high = networks.ordered(left, self.swapped(right, self.width - 1))
        return self.cleaned(low, self.width), self.cleaned(high, self.width)

    def transposed(self, records: Sequence[Record]) -> list[Record]:
        held, bit = list(records), self.width
        while bit := bit // 2:
            for k in (k for k in range(self.width) if not k & bit):
                low, high = held[k], held[k + bit]
                held[k] = self.by_bit(bit, low, self.swapped(high, bit))
                held[k + bit] = self.by_bit(bit, self.swapped(low, bit), high)
        return held
