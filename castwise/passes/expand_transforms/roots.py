"""Roots of unity, good to the last digit or so without any wider arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

from castwise.ir import dtypes, extents
from castwise.ir.dtypes import F32, I32, I64, DType
from castwise.ir.extents import Index, Shape
from castwise.rewriting.builder import Builder, Value, fn
from castwise.rewriting.formulas.complex_arithmetic import Complex, where
from castwise.rewriting.formulas.special import polynomial

_ROW, _COLUMN = extents.axis_symbols(2)


def _series(square: Value, first: int, offset: float = 0) -> Value:
    """Taylor's, for the cosine or the sine of a quarter turn times `y`, over `y ** first`."""
    powers = range(first, 11 if square.dtype == F32 else 19, 2)
    terms = [(-1) ** (k // 2) * (math.pi / 2) ** k / math.factorial(k) for k in powers]
    terms[0] += offset
    return polynomial(square, terms)


def root(power: Value, n: Index, dtype: DType) -> Complex:
    """`exp(-2 pi i power / n)`, for a power from 0 to `n`. Integers find the nearest axis."""
    period = power.builder.index(n, power.dtype, power.shape)
    one, two, three, four = ((power * 8 > period * m).astype(power.dtype) for m in (1, 3, 5, 7))
    quarters = one + two + three + four
    y = (quarters * period - power * 4).astype(dtype) / period.astype(dtype)
    near = Complex(_series(y * y, 0), y + y * _series(y * y, 1, -1))
    turned = where((quarters & 1) != 0, Complex(near.im, -near.re), near)
    return where((quarters & 2) != 0, -turned, turned)


class Roots:
    """Makes each table once, outside all loops."""

    def __init__(self, out: Builder) -> None:
        self.out, self._top = out, out.scope
        self._tables: dict[Hashable, Complex] = {}

    def shared(self, key: Hashable, make: Callable[[], Complex]) -> Complex:
        if key not in self._tables:
            with self.out.inside(self._top):
                self._tables[key] = make()
        return self._tables[key]

    def _index(self, value: Index, shape: Shape, period: int) -> Value:
        return self.out.index(value, I32 if 8 * period < 2**31 else I64, shape)

    def first(self, count: int, n: int, dtype: DType) -> Complex:
        return self.shared(
            ("first", count, n, dtype), lambda: root(self._index(_ROW, (count,), n), n, dtype)
        )

    def of_stages(self, radices: Sequence[int], dtype: DType, *, halved: bool) -> Complex:
        """The first table of an `array.butterflies`."""
        size = math.prod(radices)

        def index(value: Index) -> Value:
            return self._index(value, (size * (1 + halved),), 2 * size * size)

        def make() -> Complex:
            power, p = index(0), radices[0]
            for radix in radices[1:]:
                own = index(_ROW // p) * index(_ROW % p) * (2 * size // (p * radix))
                power, p = fn.where(index(_ROW) >= p, own, power), p * radix
            if halved:
                power = fn.where(index(_ROW) >= size, index(_ROW - size), power)
            return root(power, 2 * size, dtype)

        return self.shared(("stages", *radices, dtype, halved), make)

    def between_passes(self, radices: Sequence[int], done: int, dtype: DType) -> Complex:
        """The second table of an `array.butterflies`."""
        low, period = math.prod(radices[1:]), done * math.prod(radices)

        def make() -> Complex:
            shape = (low + radices[0], done)
            row, column = (self._index(at, shape, period) for at in (_ROW, _COLUMN))
            return root(fn.where(row < low, row, (row - low) * low) * column, period, dtype)

        return self.shared(("passes", low, radices[0], done, dtype), make)

    def chirp(self, place: Value, n: Index, dtype: DType) -> Complex:
        """`exp(-pi i place ** 2 / n)`, for i64 places."""
        period = self.out.index(2 * n, I64, place.shape)
        return root(fn.remainder(place * place, period), 2 * n, dtypes.real_of(dtype))
