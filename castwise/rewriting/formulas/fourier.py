"""The half spectrum of `2 n` real numbers, and the transform of the `n` complex ones they make.

Each formula takes the elements `k` and `n - k` of one, and `exp(-pi i k / n)`. It gives twice the
same two elements of the other.
"""

from __future__ import annotations

from castwise.rewriting.formulas.complex_arithmetic import Complex


def conjugated(z: Complex) -> Complex:
    return Complex(z.re, -z.im)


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
