"""An integer up to a bound: the high part of a product, by Lemire's method."""

from __future__ import annotations

from castwise.ir.dtypes import BOOL, U64
from castwise.passes.expand_routines.draws.source import Source, repeat_while, variable
from castwise.rewriting.builder import Value, fn


def takes_words(bits: int, largest: Value) -> Value:
    """64-bit integers are made of halves if those are enough."""
    return largest >= 2**32 if bits == 64 else largest.builder.constant(False, BOOL)


def rejected(bits: int, largest: Value) -> Value:
    """The share of the candidates that are, times 2^64."""
    length, unit = largest + 1, min(bits, 32)
    wide, divisor = takes_words(bits, largest), fn.maximum(length, 1)
    rest = fn.where(wide, length.like(0), 2**unit) - length
    rest = rest - fn.c_divide(rest, divisor) * divisor
    return fn.where(wide, rest, rest << 64 - unit)


def draw(source: Source, bits: int, largest: Value, threshold: Value | None = None) -> Value:
    """`largest` is at least 1. `threshold` is what `rejected` gives, if that is at hand."""
    out, length, unit = source.out, largest + 1, min(bits, 32)
    wide, candidate = takes_words(bits, largest), out.private(U64)

    def attempt() -> Value:
        out.branch_on(
            wide,
            lambda: candidate.store(source.word()),
            lambda: candidate.store(source.bits(unit) << 64 - unit),
        )
        fraction = candidate.load() * length
        if threshold is not None:
            return fraction < threshold
        again = variable(out, fn.where(wide, fraction, fraction >> 64 - unit) < length)
        out.branch_on(again.load(), lambda: again.store(fraction < rejected(bits, largest)))
        return again.load()

    repeat_while(out, attempt)
    chosen = candidate.load()
    if bits < 64:
        return (chosen >> 64 - unit) * length >> unit
    return fn.where(length == 0, chosen, fn.multiply_high(chosen, length))
