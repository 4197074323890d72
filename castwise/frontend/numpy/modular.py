"""The exact convolution of integers, by transforms modulo two primes. It needs no float."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.numpy import fft, joining, views
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import asarray, cast, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import I32, U32, U64
from castwise.ir.extents import Index

_GENERATORS = {15 * 2**27 + 1: 31, 27 * 2**26 + 1: 13}
"""The product of these primes exceeds any sum of 2 ** 29 products of limbs."""
_LONGEST = 2**26
_LIMB_BITS = 16
_PLACE = extents.symbol("d0")


def _by_prime(number: Callable[[int], int], rank: int) -> Tracer:
    """Residues have an axis of the primes first."""
    first, second = (constant(number(prime), U32) for prime in _GENERATORS)
    return primitives.elementwise(
        "where", primitives.index(_PLACE, (2, *[1] * (rank - 1))) == 0, first, second
    )


def _sum(a: Any, b: Any, prime: Tracer) -> Any:
    return np.minimum(a + b, a + b - prime)


def _difference(a: Any, b: Any, prime: Tracer) -> Any:
    return np.minimum(a - b, a - b + prime)


def _product(a: Tracer, b: Tracer) -> Any:
    """Montgomery's: `a * b / 2 ** 32`."""
    prime, whole = _by_prime(int, a.ndim), cast(a, U64) * cast(b, U64)
    times = cast(whole, U32) * _by_prime(lambda p: pow(p, -1, 2**32), a.ndim)
    high = (cast(x >> constant(32, U64), U32) for x in (whole, cast(times, U64) * cast(prime, U64)))
    return _difference(next(high), next(high), prime)


@functools.lru_cache(maxsize=2)
def _roots(length: int) -> Any:
    """The first half of the powers of a root of unity, times 2 ** 32."""
    primes = np.array([*_GENERATORS], U64)[:, None]
    table = 2**32 % primes
    while (done := table.shape[1]) < length // 2:
        step = [[pow(g, (p - 1) // length * done, p)] for p, g in _GENERATORS.items()]
        table = np.hstack([table, table * np.array(step, U64) % primes])
    return table.astype(U32)


def _transformed(x: Tracer, *, ordered: bool) -> Tracer:
    """Pease's, whose steps are all alike. Either `x` is `ordered`, or the result is."""
    length = sizes().value(x.dims[-1])
    half, last, steps = length // 2, x.ndim - 1, length.bit_length() - 1
    prime, table = _by_prime(int, x.ndim), asarray(_roots(length))

    def roots(step: Index) -> Tracer:
        places, shift = primitives.index(extents.symbol("d1"), (1, half)), primitives.index(step)
        picked = primitives.gather(table, cast(places >> shift << shift, I32), 1)
        return views.placed(picked, [0, last], x.ndim)

    def spread(step: Index, x: Tracer) -> Sequence[Tracer]:
        a, b = (views.sliced(x, last, first, half) for first in (0, half))
        pair = _sum(a, b, prime), _product(_difference(a, b, prime), roots(step))
        return [primitives.reshape(primitives.interleave(pair), x.dims)]

    def gathered(step: Index, x: Tracer) -> Sequence[Tracer]:
        a, b = (views.sliced(x, last, first, half, 2) for first in (0, 1))
        b = _product(b, roots(steps - 1 - step))
        return [joining.joined([_sum(a, b, prime), _difference(a, b, prime)], last)]

    return regions.repeat(steps, [x], spread if ordered else gathered)[0]


def _from_residues(x: Tracer) -> Tracer:
    """By the Chinese remainder theorem."""
    first, second = _GENERATORS
    low, high = (cast(views.picked(x, 0, k), U64) for k in (0, 1))
    gap = (high + constant(2 * second, U64) - low) * constant(pow(first, -1, second), U64)
    whole: Tracer = low + gap % constant(second, U64) * constant(first, U64)
    return whole


def convolved(rows: Tracer, kernel: Tracer) -> Tracer:
    """Each row with `kernel`, which is no longer, in uint64. A row has a power of two elements."""
    count, length = rows.dims[0], 2 * sizes().value(rows.dims[1])
    if length > _LONGEST:
        raise ArgumentError(f"a convolution of integers can have at most {_LONGEST // 2} terms")
    limbs = -(-8 * rows.dtype.itemsize // _LIMB_BITS)
    both = joining.joined(
        [fft.resized(views.with_rank(x, 2), 1, length) for x in (rows, kernel)], 0
    )
    shifts = cast(primitives.index(_LIMB_BITS * _PLACE, (limbs, 1, 1)), U64)
    parts = cast(cast(both, U64) >> shifts & constant(2**_LIMB_BITS - 1, U64), U32)
    spectra = _transformed(primitives.broadcast(parts, (2, *parts.dims)), ordered=True)

    def limb_of_products(place: int) -> Any:
        terms = (
            _product(
                views.sliced(views.picked(spectra, 1, k), 1, 0, count),
                views.sliced(views.picked(spectra, 1, place - k), 1, count, 1),
            )
            for k in range(place + 1)
        )
        total = functools.reduce(lambda a, b: _sum(a, b, _by_prime(int, 3)), terms)
        return _product(total, _by_prime(lambda p: 2**64 * pow(length, -1, p) % p, 3))

    found = _transformed(joining.stack([*map(limb_of_products, range(limbs))], 1), ordered=False)
    total = primitives.reduce("add", _from_residues(found) << shifts, [0])
    # A second transform in the same direction leaves the element k at -k.
    return primitives.extend(views.flip(total, 1), 1, 1, length, "wrap")
