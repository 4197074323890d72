"""The convolutions and correlations of `scipy.signal`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.numpy import convolution, fft, padding, products, stencils, views
from castwise.frontend.numpy.parameters import axes_of, choice, common_dtype, converted, stable
from castwise.frontend.numpy.pointwise import conjugated
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.digits import with_all_digits
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import F64
from castwise.ir.extents import Index

LIBRARY = Library()
implements = LIBRARY.implements

_MODES = ("full", "valid", "same")
_BOUNDARIES = {
    **dict.fromkeys(("fill", "pad"), "constant"),
    **dict.fromkeys(("wrap", "circular"), "wrap"),
    **dict.fromkeys(("symm", "symmetric"), "symmetric"),
}
_TRANSFORM_WORK = 16
"""Transforms of `n` elements take as long as `n * log2(n)` times so many terms of direct sums."""
_LONG_VECTOR = 2**13

_Runs = Sequence[tuple[Index, Index]]
"""For each axis, the start and the length of a part of the full convolution."""


def _operands(in1: Any, in2: Any) -> tuple[Tracer, Tracer]:
    x, v = asarray(in1), asarray(in2)
    if x.ndim != v.ndim:
        raise ArgumentError("a convolution needs two arrays with the same number of dimensions")
    return x, v


def _swaps(x: Tracer, v: Tracer, mode: Any, axes: Sequence[int]) -> bool:
    """Whether the second operand is the one that the other must lie within."""
    if choice(mode, "mode", _MODES) != "valid":
        return False
    for swap, (outer, inner) in enumerate([(x, v), (v, x)]):
        if all(sizes().holds(outer.dims[k], ">=", inner.dims[k]) for k in axes):
            return bool(swap)
    raise ArgumentError("the mode 'valid' needs one array to be as large as the other on each axis")


def _run(n: Index, taps: Index, mode: str) -> tuple[Index, Index]:
    runs = {"full": (0, n + taps - 1), "valid": (taps - 1, n - taps + 1)}
    return runs.get(mode, ((taps - 1) // 2, n))


def _part(x: Tracer, runs: _Runs) -> Tracer:
    for axis, run in enumerate(runs):
        x = views.sliced(x, axis, *run)
    return x.copy()


def _fast_length(least: Index) -> int:
    """One of a few in each octave, so that nearby sizes share their kernels."""
    (n,) = sizes().concrete((least,))
    return min(even << ((n - 1) // even).bit_length() for even in (2, 6, 10, 18, 30))


def _by_transforms(x: Tracer, v: Tracer, axes: Sequence[int]) -> Tracer:
    """The full convolution along `axes`, with more elements after it."""
    lengths = {k: _fast_length(x.dims[k] + v.dims[k] - 1) for k in axes}
    given = [
        each if dtypes.is_inexact(each.dtype) else converted(each, stable(F64, each))
        for each in (x, v)
    ]
    dtype = dtypes.wide(common_dtype("fftconvolve", given))
    halved = None if dtypes.is_complex(dtype) else max(axes)

    def spectrum(each: Tracer) -> Tracer:
        each = primitives.cast(each, each.dtype)  # rounds a wide value that has met float32 data
        for k in sorted(axes, reverse=True):
            each = fft.transformed(fft.Kind(False, from_real=k == halved), each, lengths[k], k)
        return each

    def convolved(*both: Tracer) -> list[Tracer]:
        result = elementwise("multiply", *map(spectrum, both))
        for k in sorted(axes):
            result = fft.transformed(fft.Kind(True, to_real=k == halved), result, lengths[k], k, 2)
        return [result]

    return with_all_digits(convolved, *(converted(each, dtype) for each in given))[0]


@implements("scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def fftconvolve(in1: Any, in2: Any, mode: Any = "full", axes: Any = None) -> Tracer:
    x, v = _operands(in1, in2)
    if not x.ndim:
        return elementwise("multiply", x, v)
    if 0 in x.dims + v.dims:
        return primitives.full([0], 0, stable(F64, x, v))
    if not (chosen := axes_of(axes, x.ndim)):
        raise ArgumentError("axes= cannot be empty")
    chosen = tuple(k for k in chosen if 1 not in (x.dims[k], v.dims[k]))
    x, v = (v, x) if _swaps(x, v, mode, chosen) else (x, v)
    full = _by_transforms(x, v, chosen) if chosen else elementwise("multiply", x, v)

    def run(axis: int) -> tuple[Index, Index]:
        if axis in chosen:
            return _run(x.dims[axis], v.dims[axis], mode)
        count = (x if mode == "same" else full).dims[axis]
        return (full.dims[axis] - count) // 2, count

    return _part(full, [run(axis) for axis in range(x.ndim)])


def _by_sums(x: Tracer, v: Tracer, runs: _Runs, mode: str = "constant", **options: Any) -> Tracer:
    widths = [
        (m - 1 - start, start + count - n) for n, m, (start, count) in zip(x.dims, v.dims, runs)
    ]
    x, labels = converted(x, common_dtype("convolve", [x, v])), range(2 * x.ndim)
    windows = views.windows(padding.pad(x, widths, mode, **options), v.dims, labels[: x.ndim])
    terms = products.Term(windows, labels), products.Term(views.flip(v), labels[x.ndim :])
    return products.contract("convolve", terms, labels[: x.ndim])


def _as_vectors(x: Tracer, v: Tracer) -> Tracer:
    """The full convolution of integers. Rows that are far enough apart never meet."""
    shape = [n + m - 1 for n, m in zip(x.dims, v.dims)]

    def flat(each: Tracer) -> Tracer:
        for axis in range(1, each.ndim):
            each = fft.resized(each, axis, shape[axis])
        return views.ravel(each)

    full = convolution.convolved(flat(x), flat(v), 0, extents.product(shape))
    return primitives.reshape(full, shape)


def _transforms_pay(x: Tracer, v: Tracer, runs: _Runs) -> bool:
    """Where this holds, SciPy's `auto` chooses them too."""
    if sizes().moves(*x.dims, *v.dims):
        return False
    terms = sizes().value(extents.product([*v.dims, *(count for _, count in runs)]))
    elements = sizes().value(extents.product(n + m - 1 for n, m in zip(x.dims, v.dims)))
    return terms > _TRANSFORM_WORK * elements * math.log2(2 * elements)


def _are_long(x: Tracer, v: Tracer, mode: str) -> bool:
    """Whether SciPy's `auto` is sure to transform these vectors, and so to spoil small results."""
    if sizes().moves(*x.dims, *v.dims) or current().straight:
        return False
    short, long = sorted(sizes().value(each.dims[0]) for each in (x, v))
    are_long = min(short, long - short + 1 if mode == "valid" else long) >= _LONG_VECTOR
    current().has_shortcuts |= are_long
    return are_long


@implements("scipy.signal.convolve")
def convolve(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Tracer:
    x, v = _operands(in1, in2)
    if not x.ndim:
        return elementwise("multiply", x, v)
    axes = range(x.ndim) if x.ndim > 1 else ()  # two vectors may come in either order
    x, v = (v, x) if _swaps(x, v, mode, axes) else (x, v)
    dtype, method = (
        common_dtype("convolve", [x, v]),
        choice(method, "method", ("auto", "direct", "fft")),
    )
    primitives.require_elements(x.dims + v.dims, "a convolution needs arrays that are not empty")
    runs = [_run(n, taps, mode) for n, taps in zip(x.dims, v.dims)]
    pays = _transforms_pay(x, v, runs) if x.ndim > 1 else _are_long(x, v, mode)
    if dtypes.is_inexact(dtype) and (method == "fft" or (method == "auto" and pays)):
        return converted(fftconvolve(x, v, mode), dtype)
    if x.ndim > 1:
        exact = pays and not dtypes.is_inexact(dtype)
        return _part(_as_vectors(x, v), runs) if exact else _by_sums(x, v, runs)
    if mode == "same" and not sizes().proves(x.dims[0], ">=", v.dims[0]):
        return _part(stencils.convolve(x, v), runs)
    return stencils.convolve(x, v, mode)


@implements("scipy.signal.correlate")
def correlate(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Tracer:
    return convolve(in1, views.flip(conjugated(asarray(in2))), mode, method)


def _in_a_plane(x: Tracer, v: Tracer, mode: Any, boundary: Any, fill: Any, late: bool) -> Tracer:
    """With `late`, the middle of an even kernel is the later of the two candidates."""
    if x.ndim != 2 or v.ndim != 2:
        raise ArgumentError("this convolution needs two arrays of 2 dimensions")
    x, v = (v, x) if _swaps(x, v, mode, range(2)) else (x, v)
    extension = _BOUNDARIES[choice(boundary, "boundary", tuple(_BOUNDARIES))]
    primitives.require_elements(x.dims + v.dims, "a convolution needs arrays that are not empty")
    runs = [_run(n, taps + (late and mode == "same"), mode) for n, taps in zip(x.dims, v.dims)]
    if extension != "constant":
        return _by_sums(x, v, runs, extension)
    given, dtype = primitives.type_of(fill), common_dtype("convolve", [x, v])
    if extents.product(given.shape) != 1:
        raise ArgumentError("fillvalue must be one number")
    if dtypes.is_complex(given.dtype) and not dtypes.is_complex(dtype):
        raise ArgumentError(f"a complex fillvalue does not suit a result of {dtype.name}")
    return _by_sums(x, v, runs, constant_values=np.reshape(fill, ()) if given.shape else fill)


@implements("scipy.signal.convolve2d")
def convolve2d(
    in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0
) -> Tracer:
    return _in_a_plane(asarray(in1), asarray(in2), mode, boundary, fillvalue, late=False)


@implements("scipy.signal.correlate2d")
def correlate2d(
    in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0
) -> Tracer:
    x, v = _operands(in1, in2)
    result = _in_a_plane(x, views.flip(conjugated(v)), mode, boundary, fillvalue, late=True)
    # Unlike its `correlate`, SciPy's conjugates whichever operand lies within the other.
    return conjugated(result) if _swaps(x, v, mode, range(2)) else result
