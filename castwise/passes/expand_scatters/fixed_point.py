"""Sums of floats that are the same in any order, since they are made in 64-bit fixed point.

A first pass finds each place's largest exponent, which gives it a scale of its own: a small sum
beside large ones keeps its digits. A second pass adds the scaled items.
"""

from __future__ import annotations

import math

from castwise.ir import dtypes
from castwise.ir.dtypes import F32, I64
from castwise.passes.expand_scatters.scatter import Scatter
from castwise.rewriting.builder import Value, fn

_NEGATIVE_ZERO, _ZERO, _BIAS, _NOT_FINITE = 0, 1, 1100, 2200
"""An item's rank is its exponent plus the bias, or else one of the other three."""
_FALLING = 31
"""Where an item is not finite, this bit and those above count -inf, and those below count inf."""
_USUAL_COUNT = 23
"""In bits. Up to so many items, or else up to 2**30, have room to add up below 2**62."""


def sums(scatter: Scatter) -> Value:
    values = scatter.values
    if not dtypes.is_complex(values.dtype):
        return _real_sums(scatter, values)
    return fn.complex(*(_real_sums(scatter, part(values)) for part in (fn.real, fn.imag)))


def _rank(x: Value) -> Value:
    exponent = fn.frexp_exponent(x)
    of_zero = fn.where(fn.signbit(x), _NEGATIVE_ZERO, exponent.like(_ZERO))
    return fn.where(fn.isfinite(x), fn.where(x == 0, of_zero, exponent + _BIAS), _NOT_FINITE)


def _real_sums(scatter: Scatter, x: Value) -> Value:
    """A double takes two words."""
    (ranks,) = scatter.totals("maximum", [_rank(x)], _NEGATIVE_ZERO)
    digits = 62 - (_USUAL_COUNT if scatter.sizes.at_most(scatter.count, 2**_USUAL_COUNT) else 30)
    rank = scatter.read(ranks)
    scaled = fn.where(rank == _NOT_FINITE, 0, fn.ldexp(x, digits + _BIAS - rank))
    whole = fn.rint(scaled)
    rises, falls = (~(x < math.inf)).astype(I64), (~(x > -math.inf)).astype(I64)
    words = [whole.astype(I64) + rises + (falls << _FALLING)]
    if x.dtype != F32:
        words.append(fn.rint((scaled - whole) * 2.0**digits).astype(I64))
    high, *low = scatter.totals("add", words)
    total = high.astype(x.dtype)
    for word in low:
        total = total + word.astype(x.dtype) * 2.0**-digits
    total = fn.where(ranks == _NEGATIVE_ZERO, -0.0, fn.ldexp(total, ranks - _BIAS - digits))
    rose, fell = (high & (2**_FALLING - 1)) != 0, (high >> _FALLING) != 0
    beyond = fn.where(rose, fn.where(fell, math.nan, total.like(math.inf)), -math.inf)
    return fn.where(ranks == _NOT_FINITE, beyond, total)
