"""The launches of an `array.nonzero`. It packs the mask into words, and visits only the set bits.

A scan of the words' counts tells each word where its positions go. One work-item takes the
elements after the last whole word one by one, and all of a short mask.
"""

from __future__ import annotations

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32, U32
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import State

_BITS = 32
_SHORT = {True: 4096, False: 64}
"""A mask that one work-item gets through sooner than two more launches start, on a CPU or not."""
_THREAD_WORDS = 256
_WHY = "it compacts"


def expand(out: Writer, op: array.NonzeroOp) -> None:
    _Compaction(out).emit()


class _Compaction:
    def __init__(self, out: Writer) -> None:
        self.out, (self.mask,), (self.found,) = out, out.operands, out.results
        (self.length,), (self.wanted,) = self.mask.shape, self.found.shape
        self.dtype = self.found.dtype
        self.whole: Index = 0
        """The number of words."""

    def emit(self) -> None:
        out = self.out
        if out.sizes.at_most(self.length, _SHORT[out.target.cpu]):
            out.launch([], lambda: self._rest(out.constant(0, self.dtype)), why=_WHY)
            return
        self.whole = self.length // _BITS
        self.words, self.ends = (out.temporary(each, self.whole) for each in (U32, self.dtype))
        out.launch([self.whole], self._pack, why=_WHY)
        out.launch([], self._add_up, why=_WHY)
        self.run = _THREAD_WORDS if out.target.cpu else 1
        out.launch([self.whole // self.run + 1], self._place, why=_WHY)

    def _pack(self, word: Index) -> None:
        out, types = self.out, [Tensor(U32)]

        def bit(k: Index) -> State:
            return [self.mask.load(word * _BITS + k).astype(U32) << out.index(k, I32).bitcast(U32)]

        start = out.constant(0, U32)
        with out.points([_BITS], "j") as (over, position):
            body = out.region([], lambda: bit(*position))
        join = out.region(types * 2, lambda left, right: [left | right], closed=True)
        (bits,) = out.emit(kernel.LoopOp, [start], types, (body, join), over=over)
        self.words.store(bits, word)

    def _count(self, bits: Value) -> Value:
        return fn.bitwise_count(bits).astype(self.dtype)

    def _within(self, place: Value) -> Value:
        return fn.minimum(fn.maximum(place, 0), self.out.index(self.wanted, self.dtype))

    def _add_up(self) -> None:
        out, types = self.out, [Tensor(self.dtype)]

        def advance(word: Index, state: State) -> State:
            join = out.region(types * 2, lambda left, right: [left + right], closed=True)
            given = [*state, self._count(self.words.load(word))]
            totals = out.emit(kernel.ScanOp, given, types, (join,))
            self.ends.store(totals[0], word)
            return totals

        out.count(self.whole, [out.constant(0, self.dtype)], advance)

    def _place(self, point: Index) -> None:
        out, first = self.out, point * self.run

        def rest() -> None:
            out.branch(
                [Condition(self.whole, ">=", 1)],
                lambda: self._rest(self.ends.load(self.whole - 1)),
                lambda: self._rest(out.constant(0, self.dtype)),
            )

        if self.run == 1:
            out.branch([Condition(point, "<", self.whole)], lambda: self._unpack(point), rest)
        else:
            count = extents.minimum(self.run, self.whole - first)
            out.for_each(count, lambda k: self._unpack(first + k))
            out.branch([Condition(point, "==", self.whole // self.run)], rest)

    def _unpack(self, word: Index) -> None:
        out, bits = self.out, self.words.load(word)

        def positions() -> None:
            end = self.ends.load(word)
            start = self._within(end - self._count(bits))
            first = out.named(start, self.wanted + 1)

            def lowest(k: Index, state: State) -> State:
                (left,) = state
                below = self._count(~left & (left - 1))
                self.found.store(out.index(word * _BITS, self.dtype) + below, first + k)
                return [left & (left - 1)]

            out.count(out.named(self._within(end) - start, _BITS + 1), [bits], lowest)

        with out.assuming():
            out.branch_on(bits != 0, positions)

    def _rest(self, start: Value) -> None:
        out, first = self.out, self.whole * _BITS

        def advance(k: Index, state: State) -> State:
            (place,), here = state, out.index(first + k, self.dtype)
            out.if_inside(place, self.wanted, lambda at: self.found.store(here, at))
            return [place + self.mask.load(first + k).astype(self.dtype)]

        (end,) = out.count(self.length - first, [start], advance)
        with out.assuming():
            filled = out.named(self._within(end), self.wanted + 1)
            zero = out.constant(0, self.dtype)
            out.for_each(self.wanted - filled, lambda k: self.found.store(zero, filled + k))
