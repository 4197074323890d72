"""The methods that give elements of an array. Positions are drawn, and the device takes those."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, DTypeError, TraceError
from castwise.frontend.numpy.linalg import elements
from castwise.frontend.numpy.parameters import axis_of
from castwise.frontend.numpy.random import methods, standard
from castwise.frontend.numpy.random.standard import Stream
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.node import Grade, Precision
from castwise.frontend.tracing.operands import is_traced
from castwise.frontend.tracing.precision import is_narrowed
from castwise.frontend.tracing.primitives import asarray, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import F64

_SEQUENCES = (list, tuple, range, np.ndarray)


def _axis(stream: Stream, x: Tracer, axis: Any) -> int:
    if axis is not None and stream.is_legacy:
        raise DTypeError("the legacy functions of np.random take no axis")
    return axis_of(0 if axis is None else axis, x.ndim)


def _as_array(source: Any, wanted: bool = False) -> Tracer | None:
    """It, if it has an axis, and is traced or else is `wanted` and holds numbers."""
    if type(source) in _SEQUENCES:
        if is_traced(source):
            source = asarray(source)
        elif wanted and dtypes.is_supported(np.asarray(source).dtype):
            source = asarray(list(source) if type(source) is range else source)
    return source if isinstance(source, Tracer) and source.ndim else None


def _weighted(stream: Stream, length: Any, p: Any, size: Any) -> Tracer:
    """What `choice` picks with replacement, for probabilities that the device has computed."""
    given, (weights,) = asarray(p), methods.reals(p)
    if weights.ndim != 1:
        raise ArgumentError("p must be 1-dimensional")
    if not sizes().unify(weights.dims[0], primitives.as_index(length)):
        raise ArgumentError("a and p must have same size")
    if weights.dtype != F64 and not is_narrowed(weights.node):  # NumPy adds them up in float64
        weights = Tracer(current().graph.regraded(weights.node, Precision(Grade.WIDE, exact=True)))
    totals, held = np.cumsum(weights), given.dtype if dtypes.is_float(given.dtype) else F64
    primitives.check(~(weights >= 0), ValueError, "probabilities are negative, or contain NaN")
    eps = elements.epsilon(given) if given.dtype == F64 else float(dtypes.finfo(held).eps)
    wrong = abs(totals[-1] - 1) > eps**0.5
    primitives.check(wrong, ValueError, "probabilities do not sum to 1")
    draws = standard.random(stream, methods.shape_of(size), weights.dtype, weights.dtype != F64)
    found = asarray(np.searchsorted(totals / totals[-1], draws, side="right"))
    return asarray(np.minimum(found, primitives.index(weights.dims[0] - 1)))


def choice(
    stream: Stream,
    /,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = None,
    shuffle: Any = None,
) -> Any:
    """With replacement, the device can draw the positions too. It does where the host may not."""
    options = {"axis": axis, "shuffle": shuffle}
    options = {name: value for name, value in options.items() if value is not None}
    count = a.dims if isinstance(a, Tracer) and a.ndim else () if type(a) in _SEQUENCES else a
    steered = stream.may_be_steered() or (stream.on_device and stream.lacks(count, size))
    on_device = not stream.lacks(replace) and bool(replace) and (steered or stream.lacks(p))
    if (source := _as_array(a, on_device)) is None:
        if type(a) in _SEQUENCES and np.asarray(a).dtype.hasobject:
            raise TraceError("choice gives a Python object")
        if not on_device or type(a) in _SEQUENCES or not _is_count(a):
            given = a, size, replace, p
            return stream.draw("choice", given, options, narrows=type(a) is not np.ndarray)
        at = methods.integers(stream, a, size=size) if p is None else _weighted(stream, a, p, size)
        return methods.result(at, size)
    if stream.is_legacy and source.ndim > 1:
        raise ArgumentError("a must be 1-dimensional")
    along = _axis(stream, source, options.pop("axis", None))
    if not on_device:
        at = stream.draw("choice", (source.dims[along], size, replace, p), options, narrows=False)
    elif p is None:
        at = methods.integers(stream, source.shape[along], size=size)
    else:
        at = _weighted(stream, source.dims[along], p, size)
    picked = np.take(source, at, along)
    return picked if size is None else methods.result(asarray(picked), size)


def _is_count(a: Any) -> bool:
    return dtypes.is_integer(primitives.type_of(a).dtype)


def permutation(stream: Stream, /, x: Any, axis: Any = None) -> Any:
    if (source := _as_array(x)) is None:
        options = {} if axis is None else {"axis": axis}
        return stream.draw("permutation", (x,), options, narrows=type(x) is not np.ndarray)
    along = _axis(stream, source, axis)
    at = stream.draw("permutation", (source.dims[along],), {}, narrows=False)
    return np.take(source, at, along)


def shuffle(stream: Stream, /, x: Any, axis: Any = None) -> None:
    if not isinstance(x, Tracer):
        raise TraceError("shuffle cannot be compiled for anything but an array of numbers")
    x[...] = permutation(stream, x, axis)


def permuted(stream: Stream, /, x: Any, *, axis: Any = None, out: Any = None) -> Any:
    if (source := _as_array(x, wanted=True)) is None:
        raise TraceError("permuted cannot be compiled for anything but an array of numbers")
    if out is None:
        out = np.copy(source, order="K")
    elif not isinstance(out, Tracer):
        raise DTypeError("out= must be an array")
    elif not primitives.same_shape(out.dims, source.dims):
        raise ArgumentError("out= must have the same shape as x")
    target = out
    if axis is None and out.flags.f_contiguous:  # NumPy shuffles them as they lie in memory
        source, target = asarray(np.transpose(source)), np.transpose(out)
    shape = [sizes().pin(extent) for extent in source.dims]
    places = np.arange(math.prod(shape)).reshape(shape)
    at = stream.draw("permuted", (places,), {"axis": axis}, narrows=False)
    np.copyto(target, np.take(source, at), casting="safe")
    return out


METHODS: dict[str, Callable[..., Any]] = {
    method.__name__: method for method in (choice, permutation, shuffle, permuted)
}
