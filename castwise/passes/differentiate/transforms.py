"""The derivative of an FFT, whose matrix is its own transpose."""

from __future__ import annotations

from castwise.dialects import array
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.fourier import is_mirrored


def _weighted(op: array.FftOp, half: Value, weight: float) -> Value:
    """A half spectrum, with a weight on each number that also stands for its conjugate."""
    return fn.where(is_mirrored(half, op.axis.data, op.length), half * weight, half)


def fft(op: array.FftOp, g: Value, result: Value, x: Value) -> list[Value]:
    given = _weighted(op, g, 0.5) if op.from_real else g
    back = g.builder.one(array.FftOp, [given], x.type, **op.settings)
    return [_weighted(op, back, 2) if op.to_real else back]
