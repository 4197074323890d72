"""The convolution of two long vectors, by FFTs of blocks whose results overlap.

An FFT's error follows the largest result of its block. So the results that are much smaller, or
that a NaN or an infinity has reached, are summed directly after all.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.frontend.numpy import fft, modular, padding, products, views
from castwise.frontend.numpy.linalg import slopes
from castwise.frontend.numpy.parameters import common_dtype, constant, converted, rounded, widened
from castwise.frontend.tracing import indices, primitives, regions
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.digits import with_all_digits
from castwise.frontend.tracing.primitives import elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Index

_LONG = 2048
_MOST_RESULTS = 2**26
"""More may have to be streamed, which only direct sums can be."""
_CHUNK = 1024
"""So many neighbouring results are summed directly at a time."""
_SURELY_WHOLE = 2**19
"""Even in float32, an FFT misses a sum below this by less than a half."""


def is_long(taps: Index, count: Index) -> bool:
    """Whether transforms are to give `count` results of so many terms."""
    if sizes().moves(taps, count) or current().straight:
        return False
    return sizes().value(taps) > _LONG and _LONG < sizes().value(count) <= _MOST_RESULTS


def convolved(signal: Tracer, kernel: Tracer, start: Index, count: Index) -> Tracer:
    """So many results of the full convolution."""
    current().has_shortcuts = True
    dtype, taps = common_dtype("convolve", [signal, kernel]), sizes().value(kernel.dims[0])
    block = 1 << (taps - 1).bit_length()
    if not dtypes.is_inexact(dtype):
        rows = _in_rows(converted(signal, dtype), block)
        full = _overlapped(modular.convolved(rows, converted(kernel, dtype)))
        return converted(views.sliced(full, 0, start, count), dtype)
    block = min(length for length in (block, block // 4 * 3) if length >= taps)
    checked = functools.partial(_checked, block, start, count)
    (result,) = with_all_digits(checked, widened(signal, dtype), widened(kernel, dtype))
    return rounded(result, dtype).copy()


def _in_rows(x: Tracer, width: int) -> Tracer:
    rows = extents.ceil_div(x.dims[0], width)
    return primitives.reshape(fft.resized(x, 0, rows * width), (rows, width))


def _overlapped(rows: Tracer) -> Tracer:
    """The second half of each row is added to the first half of the next."""
    half = rows.dims[1] // 2
    first, second = (
        padding.pad(views.sliced(rows, 1, k * half, half), ((k, 1 - k), (0, 0))) for k in (0, 1)
    )
    return views.ravel(first + second)


def _by_transforms(rows: Tracer, kernel: Tracer) -> Tracer:
    real, length = not dtypes.is_complex(rows.dtype), 2 * rows.dims[1]
    there, back = (fft.KINDS[name] for name in (("rfft", "irfft") if real else ("fft", "ifft")))
    first, second = (fft.transformed(there, x, length, x.ndim - 1) for x in (rows, kernel))
    return fft.transformed(back, first * second, length, 1, norm=2)


def _checked(
    block: int, start: Index, count: Index, signal: Tracer, kernel: Tracer
) -> list[Tracer]:
    def wanted(rows: Tracer) -> Tracer:
        return views.sliced(_overlapped(rows), 0, start, count)

    # A value that is carried wide is rounded where it meets float32 data.
    signal, kernel = (primitives.cast(x, x.dtype) for x in (signal, kernel))
    rows = _in_rows(signal, block)
    result, sums = wanted(_by_transforms(rows, kernel)), _by_transforms(abs(rows), abs(kernel))
    peaks = wanted(primitives.broadcast(np.max(sums, axis=1, keepdims=True), sums.dims))
    # This allows about the error that a direct sum of so many terms has, if it adds them in order.
    trusted = wanted(sums) * constant(math.sqrt(block) / 4, sums.dtype) >= peaks
    if not dtypes.is_complex(result.dtype):
        whole = np.all(np.rint(signal) == signal) & np.all(np.rint(kernel) == kernel)
        exact = elementwise("rint", result) + 0.0  # a sum gives no negative zero
        result = elementwise("where", whole, slopes.moving_as(exact, result), result)
        trusted = trusted | (whole & (peaks < constant(_SURELY_WHOLE, peaks.dtype)))
    trusted = trusted & np.isfinite(result) & np.isfinite(peaks)
    doubtful = np.any(_in_rows(~trusted, _CHUNK), axis=1)
    mended = _mended(_in_rows(result, _CHUNK), doubtful, signal, views.flip(kernel), start)
    return [views.sliced(views.ravel(mended), 0, 0, count)]


def _mended(
    chunks: Tracer, doubtful: Tracer, signal: Tracer, weights: Tracer, start: Index
) -> Tracer:
    """`weights` is the kernel, reversed."""
    (length,), (taps,), (number, _) = signal.dims, weights.dims, chunks.dims
    padded = padding.pad(signal, _CHUNK)
    inside = padding.pad(primitives.full([length], True, BOOL), _CHUNK)

    def mend(step: Index, going: Tracer, chunks: Tracer, left: Tracer) -> Sequence[Any]:
        which = indices.bound(indices.python_int(np.argmax(left)), number)
        first = start + which * _CHUNK
        low = extents.maximum(0, taps - first - _CHUNK)
        terms = extents.minimum(taps, length + taps - 1 - first) - low

        def windows(x: Tracer) -> Tracer:
            part = views.sliced(x, 0, first + low + _CHUNK + 1 - taps, terms + _CHUNK - 1)
            return primitives.view(part, [sum(extents.axis_symbols(2))], (_CHUNK, terms))

        # Beyond the signal's ends nothing is multiplied, since 0 * inf would be NaN.
        own, zero = views.sliced(weights, 0, low, terms), constant(0, weights.dtype)
        factors = windows(padded), elementwise("where", windows(inside), own, zero)
        sums = products.contract("dot", [products.Term(each, "ik") for each in factors], "i")
        place = extents.symbol("d0")
        left = left & (primitives.index(place - which, [number]) != 0)
        return np.any(left), primitives.update(chunks, sums, (which, place)), left

    return regions.repeat(number, [np.any(doubtful), chunks, doubtful], mend, guarded=True)[1]
