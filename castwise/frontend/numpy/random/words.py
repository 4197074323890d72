"""The words of a stream as elementwise code: each is one 128-bit multiply-add from a table."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from castwise.dialects.function import Port
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.primitives import cast, elementwise, sizes, view
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents, pcg64
from castwise.ir.dtypes import I64, U64
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import flatten
from castwise.ir.types import Tensor

_ROW = 2**12
"""A long draw is cut into rows, whose starts are computed first: its own, or else so long."""
_SHORTEST_ROW = 64
_ONE_ROW, _ONE_ROW_IN_LOOPS = 2**15, 2**21
"""Up to these, a table as long as the draw costs less than one more launch."""
_MOST_DRAWS = 2**36
(_D0,) = extents.axis_symbols(1)


def _u64(number: int) -> Tracer:
    return constant(number, U64)


class _Wide(NamedTuple):
    """128-bit numbers, in tracers or in NumPy's arrays. `number` makes a constant that suits."""

    low: Any
    high: Any
    number: Callable[[int], Any] = _u64

    def like(self, value: int) -> _Wide:
        low, high = map(self.number, pcg64.words_of(value))
        return _Wide(low, high, self.number)

    def plus(self, other: _Wide) -> _Wide:
        low = self.low + other.low
        return _Wide(low, self.high + other.high + (low < other.low).astype(U64), self.number)

    def times(self, other: _Wide) -> _Wide:
        """In products of 32 bits, which are the ones that vector units have."""
        mask, half = self.number(2**32 - 1), self.number(32)
        a0, a1, b0, b1 = (part for x in (self.low, other.low) for part in (x & mask, x >> half))
        first = a0 * b0
        second = a1 * b0 + (first >> half)
        third = a0 * b1 + (second & mask)
        high = a1 * b1 + (second >> half) + (third >> half)
        high = high + self.low * other.high + self.high * other.low
        return _Wide(third << half | first & mask, high, self.number)

    def each(self, function: Callable[[Any], Any]) -> _Wide:
        return _Wide(function(self.low), function(self.high), self.number)


@functools.lru_cache(maxsize=8)
def _strides(length: int, step: int, copies: int) -> NDArray[np.uint64]:
    """Column `j` has the two words of the stride for `ceil(j / copies) * step` words."""
    table = np.zeros((2, 1), np.uint64)
    while (known := table.shape[1]) <= length // copies:
        low, high = table[:, : length // copies + 1 - known]
        old = _Wide(low, high, np.uint64)
        power = old.like(pow(pcg64.MULTIPLIER, known * step, pcg64.MODULUS))
        new = old.times(power).plus(old.like(pcg64.stride(known * step)))
        table = np.concatenate([table, [new.low, new.high]], axis=1)
    table = np.ascontiguousarray(np.repeat(table, copies, axis=1)[:, copies - 1 :])
    table.flags.writeable = False
    return table


def _table(last: Index, step: Index, copies: int) -> _Wide:
    """`_strides`, as an input of the trace that has the column `last`."""
    trace, key = current(), ("strides", *sizes().resolve_all([last, step]), copies)
    if key not in trace.inputs:
        room = max(1 << (sizes().value(last) - 1).bit_length(), 4)
        values = _strides(room, sizes().value(step), copies)
        length = values.shape[1] if isinstance(last, int) else sizes().fresh(values.shape[1])
        sizes().holds(length, ">=", last + 1)
        trace.input(key, Tensor(U64, (2, length)), Port(f"strides{len(trace.inputs)}"), values)
    table = Tracer(trace.inputs[key].node)
    low, high = (view(table, [row, _D0], table.dims[1:]) for row in (0, 1))
    return _Wide(low, high)


def _output(position: _Wide) -> Tracer:
    mixed, turn = position.low ^ position.high, position.high >> _u64(58)
    word: Tracer = mixed >> turn | mixed << (_u64(64) - turn & _u64(63))
    return word


def _own_rows(shape: Shape, halves: bool) -> int | None:
    """The axis at which the rows begin, if the shape has some that suit."""
    for axis in range(1, len(shape)):
        row = extents.product(shape[axis:])
        if not sizes().moves(row) and sizes().holds(row, "<", _ONE_ROW + 1):
            whole = not halves or sizes().holds(row % 2, "==", 0)
            return axis if whole and sizes().holds(row, ">=", _SHORTEST_ROW) else None
    return None


class _Walk:
    """The next words of a stream, or with `halves` the next halves."""

    def __init__(self, state: Tracer, shape: Shape, halves: bool) -> None:
        most = sizes().greatest(count := extents.product(shape))
        if most is None or sizes().value(most) > _MOST_DRAWS:
            raise undecided()
        self.shape, self.count, self.halves = shape, count, halves
        (self.most,) = sizes().settle([sizes().larger(most, 1)])
        *self.words, self.spare = (view(state, [k], ()) for k in range(pcg64.STATE_WORDS))
        self.position, self.difference = (_Wide(self.words[k], self.words[k + 1]) for k in (0, 2))
        self.has_spare = self.spare >= _u64(pcg64.HAS_SPARE)
        longest = _ONE_ROW_IN_LOOPS if current().in_loop else _ONE_ROW
        self.in_rows = sizes().holds(longest, "<", self.most)
        self.row: Index = self.most
        if self.in_rows:
            axis = None if sizes().moves(count) else _own_rows(shape, halves)
            self.row = _ROW if axis is None else extents.product(shape[axis:])
            self.rows = rows = extents.product(shape[:axis])
            if axis is None:
                self.rows, rows = (
                    extents.ceil_div(n, _ROW) for n in (sizes().larger(count, 1), self.most)
                )
            (self.rows,) = sizes().settle([self.rows])
            starts = _table(rows, self.row // (1 + halves), 1)
            moved = starts.each(lambda x: view(x, [_D0], [self.rows])).times(self.difference)
            self.position, self.difference = self._after(self.position, self.difference, moved)
        self.columns = _table(self.row, 1, 1 + halves)
        self.fills_rows = (self.rows if self.in_rows else 1) * self.row == count

    @staticmethod
    def _after(position: _Wide, difference: _Wide, moved: _Wide) -> tuple[_Wide, _Wide]:
        return position.plus(moved), difference.plus(moved.times(moved.like(pcg64.MULTIPLIER - 1)))

    def _stride(self, column: Index, shape: Sequence[Index]) -> _Wide:
        """To the word of the draws in these columns."""

        def pick(row: Tracer) -> Tracer:
            usual = view(row, [column + 1], shape)
            if not self.halves:
                return usual
            return elementwise("where", self.has_spare, view(row, [column], shape), usual)

        return self.columns.each(pick)

    def _half(self, word: Tracer, number: Tracer) -> tuple[Tracer, Tracer]:
        """The word of the draws with these numbers, and whether they take its high half."""
        word = elementwise("where", self.has_spare & (number == 0), self.spare << _u64(32), word)
        return word, (number & constant(1, I64) != 0) ^ self.has_spare

    def values(self) -> Tracer:
        position, difference = self.position, self.difference
        if self.in_rows:
            position, difference = (
                each.each(lambda x: view(x, [_D0], [self.rows, 1]))
                for each in (position, difference)
            )
        stride = self._stride(_D0, [self.row])
        word = _output(position.plus(stride.times(difference)))
        if not self.fills_rows:
            word = view(primitives.reshape(word, [extents.product(word.dims)]), [_D0], [self.count])
        word = primitives.reshape(word, self.shape)
        if not self.halves:
            return word
        number = flatten(extents.axis_symbols(word.ndim), word.dims)
        word, is_high = self._half(word, primitives.index(number, word.dims))
        return elementwise("where", is_high, word >> _u64(32), word & _u64(2**32 - 1))

    def state(self) -> Tracer:
        """It is where the last draw has left it."""
        last = column = sizes().larger(self.count - 1, 0)
        position, difference, spare = self.position, self.difference, self.spare
        if self.in_rows:
            whole = self.rows - 1, self.row - 1
            row, column = whole if self.fills_rows else (last // _ROW, last % _ROW)
            position, difference = (
                each.each(lambda x: view(x, [row], ())) for each in (position, difference)
            )
        moved = self._stride(column, ()).times(difference)
        position, difference = self._after(position, difference, moved)
        if self.halves:
            word, is_high = self._half(_output(position), primitives.index(last))
            spare = word >> _u64(32) | cast(~is_high, U64) << _u64(32)
        words = [*position[:2], *difference[:2], spare]
        if not sizes().proves(self.count, ">=", 1):
            drew = primitives.index(self.count) > 0
            words = [elementwise("where", drew, *p) for p in zip(words, [*self.words, self.spare])]
        return primitives.interleave(words)


def next_words(state: Tracer, shape: Shape, *, halves: bool) -> tuple[Tracer, Tracer]:
    """An array of words or halves, as u64, and the state after them."""
    walk = _Walk(state, shape, halves)
    return walk.values(), walk.state()
