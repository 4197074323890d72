"""`logsumexp`, `softmax` and `log_softmax`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from castwise.dialects import promotion
from castwise.frontend.numpy.parameters import axes_of, common_dtype, converted, rounded, widened
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import F64

LIBRARY = Library()
implements = LIBRARY.implements


@implements("scipy.special.logsumexp")
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    given = [a] if b is None else [a, b]
    dtype = common_dtype("logsumexp", given)
    if not dtypes.is_inexact(dtype):
        dtype = promotion.stabilize(F64, list(map(primitives.type_of, given)), primitives.mode())
    arrays: Any = np.broadcast_arrays(*(np.atleast_1d(widened(each, dtype)) for each in given))
    x, *weights = arrays
    axes = axes_of(axis, x.ndim)
    if weights:  # a term without weight counts for nothing, even if it is infinite
        x = np.where(weights[0] == 0, -math.inf, x)
    peak = np.max(x.real, axis=axes, keepdims=True, initial=-math.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    size, sign = _log_of_sum(x - peak, weights, axes, signed=bool(return_sign))
    if return_sign:  # SciPy gives an empty sum the sign of its logarithm
        sign = sign - converted(primitives.index(extents.product(x.dims)) == 0, sign.dtype)
    results = [size + peak, sign] if return_sign else [size + peak]
    results = [r if keepdims else np.squeeze(r, axes) for r in results]
    results = [rounded(r, dtype if r.dtype == x.dtype else dtypes.real_of(dtype)) for r in results]
    return tuple(results) if return_sign else results[0]


def _log_of_sum(
    x: Tracer, weights: list[Tracer], axes: tuple[int, ...], *, signed: bool
) -> tuple[Any, Any]:
    """The terms that are 1 are summed apart, so that the others keep their digits beside them."""
    ones = converted(x == 0, x.dtype)
    terms: list[Any] = [ones, np.exp(x) - ones]
    if weights:  # an infinite one must not meet the 0 of the other sum
        (b,) = weights
        terms = [np.where(x == 0, b, 0), terms[1] * np.where(np.isinf(b) & (x == 0), 0, b)]
    whole, rest = (np.sum(each, axis=axes, keepdims=True) for each in terms)
    total, excess = whole + rest, rest + (whole - 1)
    size = np.log(abs(total) if signed else total)
    if not dtypes.is_complex(x.dtype):
        size = np.where(abs(excess) < 0.5, np.log1p(excess), size) if weights else np.log1p(excess)
    return size, np.sign(total)


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    x = primitives.asarray(x)
    powers = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return powers / np.sum(powers, axis=axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = primitives.asarray(x)
    peak = np.max(x, axis=axis, keepdims=True)
    shifted = x - np.where(np.isfinite(peak), peak, 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))
