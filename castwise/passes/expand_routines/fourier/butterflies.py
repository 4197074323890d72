"""Short transforms as straight code, on scalars or on vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from castwise.rewriting.builder import Operand, Value, fn
from castwise.rewriting.formulas.complex_arithmetic import Complex


@dataclass(frozen=True)
class Butterflies:
    fma: bool

    def _added(self, a: Value, b: Operand, c: Value) -> Value:
        return fn.fma(a, b, c) if self.fma else a * b + c

    def product(self, z: Complex, w: Complex) -> Complex:
        return Complex(
            self._added(z.re, w.re, -(z.im * w.im)), self._added(z.re, w.im, z.im * w.re)
        )

    def _turned(self, z: Complex, power: int, n: int) -> Complex:
        """`z * exp(-2 pi i power / n)`. Quarter turns are exact."""
        quarters, rest = divmod(4 * power, n)
        for _ in range(quarters % 4):
            z = Complex(z.im, -z.re)
        if 2 * rest == n:
            return Complex(z.re + z.im, z.im - z.re).scaled(math.sqrt(0.5))
        angle = math.pi / 2 * rest / n
        return self.product(z, z.like(math.cos(angle), -math.sin(angle))) if rest else z

    def transform(self, x: Sequence[Complex]) -> list[Complex]:
        n = len(x)
        if n == 2:
            return [x[0] + x[1], x[0] - x[1]]
        splits = [d for d in range(2, math.isqrt(n) + 1) if n % d == 0]
        if not splits:
            return self._of_prime(x)
        a = max(splits, key=lambda d: (math.gcd(d, n // d) == 1, d))
        b = n // a
        if math.gcd(a, b) == 1:  # Good and Thomas's order needs no roots between the two steps
            rows = [self.transform([x[(a * j + b * i) % n] for j in range(b)]) for i in range(a)]
            columns = [self.transform(column) for column in zip(*rows)]
            return [columns[k % b][k % a] for k in range(n)]
        rows = [self.transform(x[i::a]) for i in range(a)]
        rows = [
            [self._turned(z, i * k, n) for k, z in enumerate(row)] for i, row in enumerate(rows)
        ]
        columns = [self.transform(column) for column in zip(*rows)]
        return [columns[k % b][k // b] for k in range(n)]

    def _weighted(self, total: Complex | None, z: Complex, weight: float) -> Complex:
        if total is None:
            return z.scaled(weight)
        return Complex(self._added(z.re, weight, total.re), self._added(z.im, weight, total.im))

    def _of_prime(self, x: Sequence[Complex]) -> list[Complex]:
        """The results `k` and `n - k` share their sums of cosines and of sines."""
        n, found = len(x), list(x)
        pairs = [(x[j] + x[n - j], x[j] - x[n - j]) for j in range(1, n // 2 + 1)]
        found[0] = sum((both for both, _ in pairs), x[0])
        for k in range(1, n // 2 + 1):
            even, odd = x[0], None
            for j, (both, gap) in enumerate(pairs, 1):
                angle = math.tau * ((j * k + n // 2) % n - n // 2) / n
                even = self._weighted(even, both, math.cos(angle))
                odd = self._weighted(odd, gap, math.sin(angle))
            assert odd is not None
            found[k] = Complex(even.re + odd.im, even.im - odd.re)
            found[n - k] = Complex(even.re - odd.im, even.im + odd.re)
        return found
