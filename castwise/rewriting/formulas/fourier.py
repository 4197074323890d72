"""The half spectrum of `2 n` real numbers, and the transform of the `n` complex ones they make.

Each formula between them takes the elements `k` and `n - k` of one, and `exp(-pi i k / n)`. It
gives twice the same two elements of the other.
"""

from __future__ import annotations

from castwise.ir import extents
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index
from castwise.rewriting.builder import Value
from castwise.rewriting.formulas.complex_arithmetic import Complex


def conjugated(z: Complex) -> Complex:
    return Complex(z.re, -z.im)


def is_mirrored(half: Value, axis: int, length: Index) -> Value:
    """Where a number of a half spectrum also stands for its conjugate."""
    twice = half.builder.index(2 * extents.symbol(f"d{axis}"), I64, half.shape)
    return (twice != 0) & (twice != half.builder.index(length, I64, half.shape))


def untangled(a: Complex, b: Complex, root: Complex) -> tuple[Complex, Complex]:
    """To the half spectrum."""
    even = Complex(a.re + b.re, a.im - b.im)
    odd = root * Complex(a.im + b.im, b.re - a.re)
    return even + odd, Complex(even.re - odd.re, odd.im - even.im)


def tangled(a: Complex, b: Complex, root: Complex) -> tuple[Complex, Complex]:
    """From the half spectrum."""
    even = Complex(a.re + b.re, a.im - b.im)
    odd = conjugated(root) * Complex(a.re - b.re, a.im + b.im)
    return Complex(even.re - odd.im, even.im + odd.re), Complex(even.re + odd.im, odd.re - even.im)
