"""The derivative of an FFT, whose matrix is its own transpose."""

from __future__ import annotations

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.dtypes import I64
from castwise.rewriting.builder import Value, fn


def _weighted(op: array.FftOp, half: Value, weight: float) -> Value:
    """A half spectrum, with a weight on each number that also stands for its conjugate."""
    builder = half.builder
    twice = builder.index(2 * extents.symbol(f"d{op.axis.data}"), I64, half.shape)
    mirrored = (twice != 0) & (twice != builder.index(op.length, I64, half.shape))
    return fn.where(mirrored, half * weight, half)


def fft(op: array.FftOp, g: Value, result: Value, x: Value) -> list[Value]:
    given = _weighted(op, g, 0.5) if op.from_real else g
    back = g.builder.one(array.FftOp, [given], x.type, **op.settings)
    return [_weighted(op, back, 2) if op.to_real else back]
