"""A normal or an exponential draw, by Marsaglia and Tsang's ziggurat.

The tests that decide how many words it takes are made in 64-bit fixed point, so they come out the
same on every device. A length has 58 bits after the point, and a height has 63.
"""

from __future__ import annotations

import math
from fractions import Fraction

from castwise.dialects.array.draws import FIXED_BITS, FLOOR, LAYERS, LIMIT, RISE, SCALE, WIDTH
from castwise.ir.dtypes import BOOL, F32, F64, I32, I64, U32, U64
from castwise.ir.extents import Index
from castwise.passes.expand_routines.draws.source import Source, repeat_while
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value, fn

_EDGES = {
    "normal": Fraction("3.6541528853610087964"),
    "exponential": Fraction("7.6971174701310497"),
}
"""Where the tail begins, for 256 layers."""
_LN2 = round(sum(Fraction(2**64, k << k) for k in range(1, 80)))
_POINT, _ONE = 58, 2**63
_CLOSE = 2.0**-16
"""float32 settles a test of a wedge unless the two heights differ by less than this share."""


def _normalised(x: Value) -> tuple[Value, Value]:
    """`x` with its top bit set, and by how much it was shifted."""
    shift = x.like(0)
    for step in (32, 16, 8, 4, 2, 1):
        by = fn.where(x < 2 ** (64 - step), x.like(step), 0)
        x, shift = x << by, shift + by
    return x, shift


def _minus_log(out: Writer, height: Value) -> Value:
    """For a height above 0 and up to 1. Each squaring gives one bit of the binary logarithm."""

    def square(_: Index, state: list[Value]) -> list[Value]:
        product = fn.multiply_high(state[0], state[0])
        bit = product >> 63
        return [product << (bit ^ 1), state[1] << 1 | bit]

    mantissa, shift = _normalised(height)
    _, fraction = out.count(_POINT, [mantissa, height.like(0)], square)
    return fn.multiply_high((shift << _POINT) - fraction, _LN2)


def _half_square(x: Value) -> Value:
    return fn.multiply_high(x << 2, x << 2) << 1


def _single(bits: Value) -> Value:
    return bits.astype(U32).bitcast(F32)


def _double_bits(length: Value) -> Value:
    mantissa, shift = _normalised(length)
    return fn.where(length == 0, 0, ((1022 + 63 - _POINT - shift) << 52) + (mantissa >> 11))


class Ziggurat:
    """Without `doubles`, the form `f64` is made of a length in fixed point."""

    def __init__(self, source: Source, kind: str, form: str, table: Held, doubles: bool) -> None:
        self.source, self.out, self.table = source, source.out, table
        self.form, self.is_normal, self.edge = form, kind == "normal", _EDGES[kind]
        self.is_single, self.in_floats = form == "f32", form == "f32" or (form == "f64" and doubles)
        self.dtype = F32 if self.is_single else F64
        self.size = self.out.private(self.dtype if self.in_floats else U64)
        self.negative, self.again = self.out.private(U64), self.out.private(BOOL)

    def draw(self) -> Value:
        """As the op stores it."""
        repeat_while(self.out, self._attempt)
        size, negative = self.size.load(), self.negative.load()
        if self.is_single:
            return size.bitcast(U32) ^ (negative << 31).astype(U32)
        if self.form == "fixed":
            return (size >> _POINT - FIXED_BITS ^ -negative) + negative
        return (size.bitcast(U64) if self.in_floats else _double_bits(size)) ^ negative << 63

    def _attempt(self) -> Value:
        out, unit = self.out, self.source.half() if self.is_single else self.source.word()
        if self.is_normal:
            layer, mantissa, negative = unit & 255, unit >> 9 & 2**52 - 1, unit >> 8 & 1
        else:
            unit = unit >> (1 if self.is_single else 3)
            layer, mantissa, negative = unit & 255, unit >> 8, unit.like(0)
        column = out.named(layer.astype(I32), LAYERS)
        self.size.store(self._size(mantissa, column))
        self.negative.store(negative)
        self.again.store(out.constant(False, BOOL))

        def outside() -> None:
            out.branch_on(
                layer == 0, lambda: self._tail(mantissa), lambda: self._wedge(mantissa, column)
            )

        out.branch_on(mantissa >= self.table.load(LIMIT, column), outside)
        return self.again.load()

    def _length(self, mantissa: Value, column: Index) -> Value:
        whole = mantissa << (12 if self.is_normal else 11)
        return fn.multiply_high(whole, self.table.load(WIDTH, column))

    def _size(self, mantissa: Value, column: Index) -> Value:
        if not self.in_floats:
            return self._length(mantissa, column)
        scale = self.table.load(SCALE, column)
        if self.is_single:
            return mantissa.astype(I32).astype(F32) * _single(scale)
        return mantissa.astype(I64).astype(F64) * scale.bitcast(F64)

    def _wedge(self, mantissa: Value, column: Index) -> None:
        out, (floor, rise) = self.out, (self.table.load(row, column) for row in (FLOOR, RISE))
        if self.is_single:
            share = (self.source.half() >> 8).astype(I32).astype(F32) * 2.0**-24
            # `fmax` keeps `fast_math` from contracting this, which would change the stream.
            rounded = fn.fmax(_single(rise) * share, 0) + _single(floor)
            height = (rounded * float(_ONE)).astype(U64)
            if not self.is_normal:  # NumPy rounds the curve's height to float32 too
                above = ((rounded.bitcast(U32) + 1).bitcast(F32) * float(_ONE)).astype(U64)
                height = height + (above - height >> 1)
            x = (self.size.load() * 2.0**_POINT).astype(U64)
        else:
            height = floor + fn.multiply_high(rise, self.source.word() >> 11 << 11)
            x = self._length(mantissa, column)
        depth = _half_square(x) if self.is_normal else x
        curve = fn.exp(depth.astype(F32) * -(2.0**-_POINT))
        gap = height.astype(F32) * 2.0**-63 - curve
        self.again.store(gap >= 0)
        out.branch_on(
            abs(gap) < curve * _CLOSE,
            lambda: self.again.store(_minus_log(out, fn.minimum(height, _ONE)) <= depth),
        )

    def _exponential(self) -> Value:
        """`-log(1 - random())`, as a length."""
        share = self.source.half() >> 8 << 39 if self.is_single else self.source.word() >> 11 << 10
        return _minus_log(self.out, _ONE - share)

    def _as_float(self, length: Value) -> Value:
        return length.astype(self.dtype) * math.ldexp(1, -_POINT)

    def _beyond(self, distance: Value) -> None:
        edge = float(self.edge) if self.in_floats else round(self.edge * 2**_POINT)
        self.size.store(distance + edge)

    def _tail(self, mantissa: Value) -> None:
        if not self.is_normal:
            distance = self._exponential()
            return self._beyond(self._as_float(distance) if self.in_floats else distance)

        def attempt() -> Value:
            across, down = self._exponential(), self._exponential()
            length = fn.multiply_high(across, round(2**64 / self.edge))
            distance = self._as_float(across) * float(1 / self.edge) if self.in_floats else length
            self._beyond(distance)
            if self.is_single:
                return self._as_float(down) * 2 <= distance * distance
            return down <= _half_square(length)

        self.negative.store(mantissa >> 8 & 1)
        return repeat_while(self.out, attempt)
