"""Double-word arithmetic on finite numbers.

The sums and products are those analysed by Joldes, Muller and Popescu (ACM TOMS 44(2), 2017). They
rely on each float32 operation rounding once, to nearest, so nothing here may be contracted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from castwise.dialects.target import Target
from castwise.ir.dtypes import F32, I32
from castwise.rewriting.builder import Builder, Value, fn
from castwise.rewriting.formulas.floats import power_of_two

PairLike: TypeAlias = "Pair | Value | float"


class PairBuilder(Builder):
    """The builder of every value in a `Pair`. Its target decides between equivalent algorithms."""

    target: Target


def words(number: float | Fraction, count: int) -> list[float]:
    """`count` float32, largest first, whose sum is as near to the finite `number` as can be."""
    rest, found = Fraction(number), []
    for _ in range(count):
        found.append(float(np.float32(float(rest))))
        rest -= Fraction(found[-1])
    return found


def split_number(number: float) -> list[float]:
    if number == 0 or not math.isfinite(number):
        return [number, 0.0]
    # Rounding the low word can make a tie, which a second split settles towards the even high word.
    return words(sum(words(number, 2)), 2)


class Pair:
    """The number `high + low`, where `high` is that sum rounded to float32.

    The operators lose infinities, NaN and the sign of zero; `settled` brings them back.
    """

    def __init__(self, high: Value, low: Value | None = None) -> None:
        self.high = high
        self.low = high.like(0) if low is None else low

    @property
    def is_single(self) -> bool:
        return self.low.constant == 0

    def like(self, other: PairLike) -> Pair:
        if isinstance(other, Pair | Value):
            return other if isinstance(other, Pair) else Pair(other)
        return Pair(*map(self.high.like, split_number(other)))

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __abs__(self) -> Pair:
        return Pair(abs(self.high), fn.where(self.high < 0, -self.low, self.low))

    def __add__(self, other: PairLike) -> Pair:
        x, y = sorted((self, self.like(other)), key=lambda pair: pair.is_single)
        highs = exact_sum(x.high, y.high)
        if y.is_single:
            return highs if x.is_single else ordered_sum(highs.high, highs.low + x.low)
        lows = exact_sum(x.low, y.low)
        rough = ordered_sum(highs.high, highs.low + lows.high)
        return ordered_sum(rough.high, rough.low + lows.low)

    def __sub__(self, other: PairLike) -> Pair:
        return self + -self.like(other)

    def __mul__(self, other: PairLike) -> Pair:
        product = _loose_product(self, self.like(other))
        return ordered_sum(product.high, product.low)

    def __truediv__(self, other: PairLike) -> Pair:
        divisor = self.like(other)
        return refined(self.high / divisor.high, lambda q: self.excess(divisor, q) / divisor.high)

    def __lt__(self, other: Pair) -> Value:
        return (self.high < other.high) | ((self.high == other.high) & (self.low < other.low))

    def __le__(self, other: Pair) -> Value:
        return (self.high < other.high) | ((self.high == other.high) & (self.low <= other.low))

    def sqrt(self) -> Pair:
        return refined(fn.sqrt(self.high), lambda r: self.excess(Pair(r), r) / (r + r))

    def excess(self, unit: Pair, times: Value) -> Value:
        """`self - unit * times` as one float32, where the two nearly cancel."""
        product = exact_product(unit.high, times)
        rest = self.high - product.high - product.low + self.low
        return rest if unit.is_single else rest - unit.low * times

    def reduced(self, unit: Sequence[Value], times: Value) -> Pair:
        """`self - sum(unit) * times`, good to 70 bits of `self`, for `times` near the quotient."""
        first, second = (exact_product(word, -times) for word in unit[:2])
        if len(unit) > 2:
            second = Pair(second.high, second.low - unit[2] * times)
        return exact_sum(self.high + first.high, self.low) + first.low + second

    def scaled(self, factor: Value | float) -> Pair:
        """For a power of two, so that nothing is rounded."""
        return Pair(self.high * factor, self.low * factor)

    def shifted(self, exponent: Value) -> Pair:
        """`self * 2 ** exponent`, for a whole float32 from -252 to 254."""
        whole = exponent.astype(I32)
        half = whole >> 1
        first, second = map(power_of_two, (half, whole - half))
        return self.scaled(first).scaled(second)

    def settled(self, special: Value) -> Pair:
        """This pair, or `special` where it is zero or not finite."""
        return choose(fn.isfinite(self.high) & (self.high != 0), self, special)


def choose(condition: Value, chosen: Pair, otherwise: PairLike) -> Pair:
    other = chosen.like(otherwise)
    return Pair(
        fn.where(condition, chosen.high, other.high), fn.where(condition, chosen.low, other.low)
    )


def _target(value: Value) -> Target:
    assert isinstance(value.builder, PairBuilder)
    return value.builder.target


def exact_sum(a: Value, b: Value) -> Pair:
    total = a + b
    from_b = total - a
    return Pair(total, (a - (total - from_b)) + (b - from_b))


def ordered_sum(larger: Value, smaller: Value) -> Pair:
    """The exact sum, in half the operations. `larger` may also be zero."""
    total = larger + smaller
    return Pair(total, smaller - (total - larger))


def _halves(x: Value) -> tuple[Value, Value]:
    """Twelve bits each. A mask cannot overflow, as Veltkamp's multiplication by 4097 can."""
    top = (x.bitcast(I32) & -4096).bitcast(F32)
    return top, x - top


def exact_product(a: Value, b: Value) -> Pair:
    product = a * b
    if _target(a).fma:
        return Pair(product, fn.fma(a, b, -product))
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return Pair(product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2)


def _multiply_add(a: Value, b: Value, c: Value) -> Value:
    return fn.fma(a, b, c) if _target(a).fma else a * b + c


def _loose_product(x: Pair, y: Pair) -> Pair:
    """A product whose low word may exceed half an ulp of its high one."""
    product = exact_product(x.high, y.high)
    low = product.low
    for a, b in ((x, y), (y, x)):
        if not a.is_single:
            low = _multiply_add(a.low, b.high, low)
    return Pair(product.high, low)


def refined(estimate: Value, correction: Callable[[Value], Value]) -> Pair:
    """One Newton step doubles the digits of a float32 `estimate` that is right to an ulp."""
    if not _target(estimate).exact_division:  # OpenCL allows `/` 2.5 ulp, and sqrt 3
        estimate = estimate + correction(estimate)
    return ordered_sum(estimate, correction(estimate))


def polynomial(x: Pair, wide: Sequence[Pair], narrow: Sequence[Value]) -> Pair:
    """Horner's rule, lowest power first. The `narrow` terms are so small that float32 will do."""
    tail = narrow[-1]
    for coefficient in reversed(narrow[:-1]):
        tail = _multiply_add(tail, x.high, coefficient)
    total = Pair(tail)
    for pair in reversed(wide):
        product = _loose_product(total, x)
        highs = exact_sum(pair.high, product.high)
        low = highs.low + product.low
        total = Pair(highs.high, low if pair.is_single else low + pair.low)
    return ordered_sum(total.high, total.low)
