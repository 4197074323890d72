"""`numpy.fft`: transforms along one axis after another, and their frequencies."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from castwise.dialects import array
from castwise.errors import ArgumentError, DTypeError, IndexingError
from castwise.frontend.numpy import views
from castwise.frontend.numpy.parameters import axis_of, choice, converted, stable
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import context, indices, primitives
from castwise.frontend.tracing.digits import with_all_digits
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.node import Grade
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.operands import narrowed
from castwise.frontend.tracing.primitives import asarray, sizes
from castwise.frontend.tracing.standard import check_numpys_device
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import C64, F64, DType
from castwise.ir.extents import Index, axis_symbols
from castwise.ir.index_maps import replaced
from castwise.ir.types import Tensor

LIBRARY = Library()
implements = LIBRARY.implements

_NORMS = ("backward", "ortho", "forward")


class Kind(NamedTuple):
    inverse: bool
    from_real: bool = False
    to_real: bool = False

    @property
    def on_other_axes(self) -> Kind:
        return Kind(self.inverse)


KINDS = {
    "fft": Kind(False),
    "ifft": Kind(True),
    "rfft": Kind(False, from_real=True),
    "irfft": Kind(True, to_real=True),
    "hfft": Kind(False, to_real=True),
    "ihfft": Kind(True, from_real=True),
}


def norm_of(norm: Any, inverse: bool) -> int:
    """How often the result is divided by the square root of the length."""
    place = _NORMS.index(choice("backward" if norm is None else norm, "norm", _NORMS))
    return 2 - place if inverse else place


def length_of(kind: Kind, x: Tracer, n: Any, axis: int) -> Index:
    """Each length gets kernels of its own, unless it moves."""
    if n is None:
        length = 2 * x.dims[axis] - 2 if kind.to_real else x.dims[axis]
    elif isinstance(n, int | np.integer):
        length = int(n)
    else:
        length = primitives.as_shape([n])[0]
    length = indices.as_usual(length)
    message = "an FFT needs at least 1 data point"
    if sizes().moves(length):
        primitives.require_elements([length], message)
        return length
    if sizes().value(length) < 1:
        raise ArgumentError(f"{message}, not {sizes().value(length)}")
    return sizes().pin(length)


def resized(x: Tracer, axis: int, length: Index) -> Tracer:
    """Cut off, or continued by zeros."""
    have = x.dims[axis]
    if have == length:
        return x
    if not sizes().moves(have, length):
        sizes().unify(have, length)
    kept = views.sliced(x, axis, 0, sizes().smaller(have, length))
    if kept.dims[axis] == sizes().resolve(length):
        return kept
    zeros = primitives.full(replaced(x.dims, axis, length), 0, x.dtype)
    return primitives.update(zeros, kept, axis_symbols(x.ndim))


def working_dtype(x: Tracer) -> DType:
    """The real type of the arithmetic."""
    return dtypes.real_of(dtypes.wide(x.dtype)) if dtypes.is_inexact(x.dtype) else stable(F64, x)


def transformed(kind: Kind, x: Tracer, length: Index, axis: int, norm: int = 0) -> Tracer:
    """A new array in C order, in single or double precision. `length` is fixed, or moves."""
    if kind.from_real and dtypes.is_complex(x.dtype):
        raise DTypeError("this FFT takes real numbers; use the real part, or the complex transform")
    real, half = working_dtype(x), length // 2 + 1
    x = converted(x, real if kind.from_real else dtypes.complex_of(real))

    def apply(source: Tracer) -> list[Tracer]:
        dtype = dtypes.real_of(source.dtype)
        shape = replaced(source.dims, axis, half if kind.from_real else length)
        tensor = Tensor(dtype if kind.to_real else dtypes.complex_of(dtype), shape)
        fields = {"axis": axis, "inverse": kind.inverse, "norm": norm}
        return [Tracer(context.current().add(array.FftOp, [source.node], tensor, **fields))]

    return with_all_digits(apply, resized(x, axis, half if kind.to_real else length))[0]


def _along(kind: Kind, a: Any, n: Any, axis: Any, norm: Any, out: Any) -> Tracer:
    x = asarray(a)
    along = axis_of(axis, x.ndim)
    result = transformed(kind, x, length_of(kind, x, n, along), along, norm_of(norm, kind.inverse))
    if out is not None:
        shape = primitives.type_of(out).shape
        if len(shape) != x.ndim or not sizes().unify(shape[along], result.dims[along]):
            raise ArgumentError("out= has the wrong shape for the result of this FFT")
        return primitives.deliver(result, out)
    if kind.to_real and dtypes.is_half(dtypes.real_of(x.dtype)):
        result = primitives.cast(result, np.result_type(dtypes.real_of(x.dtype), 1.0), "wide")
    return primitives.like(result, x)


@functools.cache
def _heeds_out(function: Callable[..., Any]) -> bool:
    """Some versions of NumPy ignore it in some functions."""
    with context.recording(None):
        out = function(given := np.ones((2, 2), F64 if function in _OF_REALS else C64))
        return function(given, out=out) is out


def _of_one_axis(function: Callable[..., Any], kind: Kind) -> None:
    @implements(function)
    def transform(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        return _along(kind, a, n, axis, norm, out if out is None or _heeds_out(function) else None)


def _lengths(kind: Kind, x: Tracer, s: Any, axes: Any) -> list[tuple[Any, int]]:
    """Each axis after its length. An axis that is named twice has its length in `x` both times."""
    if s is None:
        axes = [axis_of(k, x.ndim) for k in (range(x.ndim) if axes is None else axes)]
        found = [(x.dims[k], k) for k in axes]
        return [*found[:-1], (2 * found[-1][0] - 2, axes[-1])] if kind.to_real and axes else found
    lengths = list(s)
    if axes is None or any(n is None for n in lengths):
        message = "NumPy has deprecated s= without axes=, and None among its lengths"
        warnings.warn(message, DeprecationWarning, stacklevel=1)
    axes = [axis_of(k, x.ndim) for k in (range(-len(lengths), 0) if axes is None else axes)]
    if len(axes) != len(lengths):
        raise ArgumentError(f"s= has {len(lengths)} lengths for {len(axes)} axes")
    return [(x.dims[k] if is_whole_axis(n) else n, k) for n, k in zip(lengths, axes)]


def is_whole_axis(n: Any) -> bool:
    return type(n) is not DeviceNumber and bool(n == -1)


def _of_many_axes(function: Callable[..., Any], kind: Kind, usual: Any) -> None:
    @implements(function)
    def transform(
        a: Any, s: Any = None, axes: Any = usual, norm: Any = None, out: Any = None
    ) -> Any:
        x = asarray(a)
        steps, out = (
            _lengths(kind, x, s, axes),
            out if out is None or _heeds_out(function) else None,
        )
        if not steps and kind != kind.on_other_axes:
            raise IndexingError("a real FFT needs at least one axis")
        if kind.to_real:
            for n, axis in steps[:-1]:
                x = _along(kind.on_other_axes, x, n, axis, norm, None)
            return _along(kind, x, *steps[-1], norm, out)
        for k, (n, axis) in enumerate(reversed(steps)):
            x = _along(kind.on_other_axes if k else kind, x, n, axis, norm, out)
        return x


_OF_REALS = (np.fft.rfft, np.fft.ihfft, np.fft.rfft2, np.fft.rfftn)
for _name, _kind in KINDS.items():
    _of_one_axis(getattr(np.fft, _name), _kind)
    if "h" not in _name:
        _of_many_axes(getattr(np.fft, f"{_name}2"), _kind, (-2, -1))
        _of_many_axes(getattr(np.fft, f"{_name}n"), _kind, None)


def _frequencies(function: Callable[..., Any], n: Any, d: Any, device: Any) -> Tracer:
    check_numpys_device(device)
    if not isinstance(n, int) and not dtypes.is_integer(primitives.type_of(n).dtype):
        raise ArgumentError("n must be an integer")
    if not is_stand_in(n) and isinstance(d, int | float) and not is_stand_in(d):
        return Tracer(narrowed(function(n, d), stable(F64), Grade.WIDE))
    (count,), spacing = primitives.checked_shape([n]), 1.0 / (n * d)
    place = extents.symbol("d0")
    if function is np.fft.rfftfreq:
        steps = primitives.index(place, [count // 2 + 1])
    else:
        steps = primitives.index(extents.wrap(place + count // 2, count) - count // 2, [count])
    return primitives.elementwise("multiply", steps, spacing)


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Tracer:
    return _frequencies(np.fft.fftfreq, n, d, device)


@implements(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Tracer:
    return _frequencies(np.fft.rfftfreq, n, d, device)
