"""Small NumPy programs, each of which leans on something that OpenCL drivers do differently.

Where the order of a sum is the device's choice, the data are small whole numbers, so that every
order gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from castwise.dialects.target import Target
from castwise.ir import dtypes


class Program(NamedTuple):
    title: str
    function: Callable[..., Any]
    arguments: Callable[[], tuple[Any, ...]]
    tolerance: float | None
    """Relative to the largest element. 0 asks for NumPy's bits, None for `cw.testing`'s bound."""
    needs: str
    """The field of `Target` without which it is skipped."""
    options: dict[str, Any]

    def suits(self, target: Target) -> bool:
        return not self.needs or bool(getattr(target, self.needs))


PROGRAMS: list[Program] = []


def _checks(
    title: str,
    arguments: Callable[[], tuple[Any, ...]],
    tolerance: float | None = 0,
    needs: str = "",
    **options: Any,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        PROGRAMS.append(Program(title, function, arguments, tolerance, needs, options))
        return function

    return register


def _real(*shape: int, dtype: Any = np.float32, seed: int = 0) -> Any:
    return np.random.default_rng([seed, *shape]).uniform(0.25, 4, shape).astype(dtype)


def _whole(*shape: int, dtype: Any = np.float32, low: int = -4, high: int = 5) -> Any:
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(dtype)


def _reals(count: int, dtype: Any = np.float32) -> tuple[Any, ...]:
    return tuple(_real(40_003, dtype=dtype, seed=seed) for seed in range(count))


def _pairs(values: list[Any], dtype: Any) -> tuple[Any, Any]:
    """Each value with each, often enough to fill vectors."""
    left, right = np.meshgrid(*[np.array(values, dtype)] * 2)
    return np.resize(left, 40_003), np.resize(right, 40_003)


def _integers(dtype: Any) -> tuple[Any, Any]:
    limits = np.iinfo(dtype)
    return _pairs([limits.min, limits.min + 1, -7, -1, 0, 1, 3, 33, 100, limits.max], dtype)


@_checks("float32 rounds at each step, with no fma", lambda: _reals(3))
def rounding(a: Any, b: Any, c: Any) -> Any:
    return a * b - c, (a + b) - a


@_checks("float32 division and sqrt round correctly", lambda: _reals(2), needs="exact_division")
def division(a: Any, b: Any) -> Any:
    return a / b, np.sqrt(a)


@_checks(
    "NaN, infinities and signed zeros",
    lambda: _pairs([np.nan, np.inf, -np.inf, -0.0, 0.5, -2.5, 1.5], np.float32),
)
def special_values(a: Any, b: Any) -> Any:
    return np.maximum(a, b), a * b, a <= b, np.isnan(a - b), np.rint(a), np.copysign(3, b), a.max()


@_checks("float32 subnormals", lambda: (_real(1000) * np.float32(1e-40),), needs="subnormals")
def subnormals(x: Any) -> Any:
    return x + x, x * 1024, x > 0


@_checks("exp, log, pow and trigonometry", lambda: _reals(2), None)
def functions(a: Any, b: Any) -> Any:
    return np.exp(a * 20), np.log(a), a**b, np.tanh(a), np.sin(a * 1024), np.arctan2(a, b), a / b


@_checks("int8 and int32 wrap, shift and divide", lambda: (*_integers("i1"), *_integers("i4")))
def integers(a: Any, b: Any, c: Any, d: Any) -> Any:
    return a * b, a >> b, a // b, c + d > c, c << d, c // d, c % d, np.abs(c)


@_checks("int64 arithmetic", lambda: _integers(np.int64))
def long_integers(a: Any, b: Any) -> Any:
    return a * b + 1, a // b, a >> b, a.astype(np.uint64) < b.astype(np.uint64)


@_checks("conversions", lambda: (_real(40_003) * 25 - 50, _whole(40_003, dtype="i8", high=2**62)))
def conversions(x: Any, n: Any) -> Any:
    return x.astype(np.int8), x.astype(np.int64), n.astype(np.float32), np.where(x > 0, n, -1)


@_checks("float16", lambda: (*_reals(2, np.float16), _real(40_003) ** 8 / 3e4))
def half(a: Any, b: Any, wide: Any) -> Any:
    return a * b + a, np.minimum(a, wide), wide.astype(np.float16)


@_checks("bfloat16", lambda: _reals(2, dtypes.named("bf16")))
def brain_float(a: Any, b: Any) -> Any:
    return a * b + a


@_checks("float64", lambda: _reals(2, np.float64), None, needs="double")
def double(a: Any, b: Any) -> Any:
    return a * b - a / b, np.exp(a), np.log(b), np.sin(a), np.sqrt(a)


@_checks("float64 as pairs of float32", lambda: _reals(2, np.float64), 1e-12, fp64="emulate")
def emulated(a: Any, b: Any) -> Any:
    return a * b + a / b, np.sqrt(a), (a - b).cumsum()[-1] + a.sum()


@_checks("complex64", lambda: (_real(5003) + 1j * _real(5003, seed=1),), 1e-5)
def complex_numbers(z: Any) -> Any:
    return z * z / (z + 1), np.abs(z), np.exp(z)


@_checks("odd sizes and unaligned rows", lambda: (_whole(131, 517), _whole(517, dtype="i1")))
def odd_rows(x: Any, row: Any) -> Any:
    return x[1:, 3:] + x[:-1, :-3] * row[3:], np.roll(x[:, ::-1], 5, axis=0)


@_checks("transposes", lambda: (_whole(515, 387), _whole(387, 515, dtype=np.uint8)))
def transposes(x: Any, y: Any) -> Any:
    return x.T + y, y.T.copy()


@_checks("reductions along rows", lambda: (_whole(300, 1027), _whole(3001, 37)))
def rows(long: Any, short: Any) -> Any:
    return long - long.max(axis=1, keepdims=True), long.argmax(axis=1), short.sum(axis=1)


@_checks("reductions of columns and of a whole array", lambda: (_whole(2051, 515),))
def columns(x: Any) -> Any:
    return x.sum(axis=0), x.sum(), x.argmin(), (x > 3).any()


@_checks("softmax and variance", lambda: (_real(67, 4096),), 1e-5)
def softmax(x: Any) -> Any:
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True), x.var(axis=1)


@_checks("scans", lambda: (_whole(500_009), _whole(129, 1025, dtype=np.int32)))
def scans(flat: Any, table: Any) -> Any:
    return flat.cumsum(), np.maximum.accumulate(table, axis=1)


@_checks("sorts", lambda: (_whole(70_001, high=5000), _real(50, 300)))
def sorts(flat: Any, table: Any) -> Any:
    return np.argsort(flat, kind="stable"), np.sort(table, axis=1)


@_checks(
    "gathers, scatters and atomics",
    lambda: (_whole(200_003, dtype=np.int32, low=0, high=1000), _whole(200_003)),
)
def scatters(indices: Any, values: Any) -> Any:
    sums = np.zeros(1000, np.float32)
    np.add.at(sums, indices, values)
    return sums, np.bincount(indices, minlength=1000), values[indices]


@_checks("sizes that depend on the data", lambda: (_whole(100_003),))
def masks(x: Any) -> Any:
    return x[x > 1]


@_checks("float32 products", lambda: (_whole(259, 387), _whole(387, 261)))
def products(a: Any, b: Any) -> Any:
    return a @ b, a @ b[:, 0]


@_checks("float16 products", lambda: (_whole(256, 128, dtype="f2"), _whole(384, 128, dtype="f2")))
def half_products(a: Any, b: Any) -> Any:
    return a @ b.T


@_checks("FFT", lambda: (_real(16, 1024) - 2, _real(4, 360) - 2), 1e-5)
def transforms(x: Any, y: Any) -> Any:
    return np.fft.rfft(x), np.fft.fft(y)


@_checks("a linear system", lambda: (_real(48, 48) + 64 * np.eye(48, dtype="f4"), _real(48)), 1e-4)
def solve(a: Any, b: Any) -> Any:
    return np.linalg.solve(a, b)


@_checks("loops and branches in a kernel", lambda: (np.arange(1, 2001, dtype=np.int32),))
def collatz(starts: Any) -> Any:
    steps = np.zeros_like(starts)
    for k, n in enumerate(starts):
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps[k] += 1
    return steps


@_checks("a stencil's time loop", lambda: (_real(259, 263),))
def heat(start: Any) -> Any:
    u = start.copy()
    for _ in range(21):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


@_checks("a loop that the host steers by the data", lambda: (_real(100_003),))
def halving(x: Any) -> Any:
    while x.max() > 0.01:
        x = x * 0.5
    return x


@_checks("NumPy's random numbers", lambda: (np.random.default_rng(7),))
def draws(generator: Any) -> Any:
    return generator.random(100_003, dtype=np.float32)


@_checks("more arguments than a kernel takes", lambda: tuple(_whole(150, 100)))
def many_arguments(*terms: Any) -> Any:
    return sum(terms)
