"""`scipy.fft`: NumPy's transforms under SciPy's rules, and the cosine and sine transforms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import ArgumentError, TraceError
from castwise.frontend.numpy import fft, padding, repeating, views
from castwise.frontend.numpy.fft import KINDS, Kind
from castwise.frontend.numpy.parameters import axes_of, axis_of, constant, converted, listed
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.digits import with_all_digits
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.index_maps import replaced

LIBRARY = Library()
implements = LIBRARY.implements

implements("scipy.fft.fftshift")(repeating.fftshift)
implements("scipy.fft.ifftshift")(repeating.ifftshift)

_Steps = list[tuple[Any, int]]
"""Each axis after its length, which is None for the usual one."""


def _frequencies(name: str, function: Callable[..., Tracer]) -> None:
    @implements(f"scipy.fft.{name}")
    def frequencies(n: Any, d: Any = 1.0, *, xp: Any = None, device: Any = None) -> Tracer:
        if xp not in (None, np):
            raise TraceError(f"scipy.fft.{name} can be compiled only for NumPy's arrays")
        return function(n, d, device)


_frequencies("fftfreq", fft.fftfreq)
_frequencies("rfftfreq", fft.rfftfreq)


def _check_options(workers: Any, plan: Any = None) -> None:
    """The number of workers changes nothing here. Nor does `overwrite_x`, which only permits."""
    if plan is not None:
        raise TraceError("SciPy's own transforms take no plan=")
    if workers is not None and integer(workers, "workers") == 0:
        raise ArgumentError("workers must not be zero")


def _steps(x: Tracer, s: Any, axes: Any) -> _Steps:
    if s is None:
        return [(None, axis) for axis in axes_of(axes, x.ndim)]
    lengths = listed(s)
    if any(n is None or isinstance(n, float) for n in lengths):
        raise ArgumentError("s= must hold integers")
    chosen = axes_of(range(-len(lengths), 0) if axes is None else axes, x.ndim)
    if len(chosen) != len(lengths):
        raise ArgumentError(f"s= has {len(lengths)} lengths for {len(chosen)} axes")
    return [(x.dims[k] if fft.is_whole_axis(n) else n, k) for n, k in zip(lengths, chosen)]


def _fourier(kind: Kind, x: Tracer, steps: _Steps, norm: Any) -> Tracer:
    if not steps and kind != kind.on_other_axes:
        raise ArgumentError("a real FFT needs at least one axis")
    kinds = [*[kind.on_other_axes] * (len(steps) - 1), kind]
    for each, (n, axis) in list(zip(kinds, steps))[:: 1 if kind.to_real else -1]:
        length = fft.length_of(each, x, n, axis)
        x = fft.transformed(each, x, length, axis, fft.norm_of(norm, kind.inverse))
    return x


def _fourier_forms(name: str, kind: Kind) -> None:
    @implements(f"scipy.fft.{name}")
    def along(
        x: Any,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        *,
        plan: Any = None,
    ) -> Tracer:
        _check_options(workers, plan)
        source = asarray(x)
        return _fourier(kind, source, [(n, axis_of(axis, source.ndim))], norm)

    def over(suffix: str, usual: Any) -> None:
        @implements(f"scipy.fft.{name}{suffix}")
        def transform(
            x: Any,
            s: Any = None,
            axes: Any = usual,
            norm: Any = None,
            overwrite_x: Any = False,
            workers: Any = None,
            *,
            plan: Any = None,
        ) -> Tracer:
            _check_options(workers, plan)
            source = asarray(x)
            return _fourier(kind, source, _steps(source, s, axes), norm)

    over("2", (-2, -1))
    over("n", None)


for _name, _kind in KINDS.items():
    _fourier_forms(_name, _kind)


class _Cosines:
    """The transforms of real lines, each as part of an FFT of twice the length."""

    def __init__(self, axis: int, n: int, norm: int, orthogonal: bool) -> None:
        self.axis, self.n, self.norm, self.orthogonal = axis, n, norm, orthogonal

    def _fft(self, name: str, x: Tracer, length: int, first: int = 0) -> Tracer:
        found = fft.transformed(KINDS[name], x, length, self.axis, self.norm)
        return views.sliced(found, self.axis, first, self.n)

    def _turned(self, x: Tracer, offset: float, step: float) -> Tracer:
        """Times `exp(pi i (offset + step * k) / (2 n))`."""
        turns = np.exp(0.5j * np.pi * (offset + step * np.arange(self.n)) / self.n)
        table = asarray(turns.astype(dtypes.complex_of(dtypes.real_of(x.dtype))))
        return elementwise("multiply", x, views.placed(table, [self.axis], x.ndim))

    def _places(self, x: Tracer) -> Tracer:
        shape = replaced([1] * x.ndim, self.axis, self.n)
        return primitives.index(extents.symbol(f"d{self.axis}"), shape)

    def _weighted(self, x: Tracer, power: float, *, both_ends: bool = False) -> Tracer:
        if not self.orthogonal:
            return x
        ends = (self._places(x) == 0) | (self._places(x) == (self.n - 1) * both_ends)
        return elementwise("where", ends, x * constant(2**power, x.dtype), x)

    def _alternating(self, x: Tracer) -> Tracer:
        return elementwise("where", self._places(x) & 1 == 0, x, -x)

    def cosine(self, kind: int, x: Tracer) -> Tracer:
        n = self.n
        if kind == 1:
            found = self._fft("hfft", self._weighted(x, 0.5, both_ends=True), 2 * n - 2)
            return self._weighted(found, -0.5, both_ends=True)
        if kind == 2:
            return self._weighted(2 * self._turned(self._fft("rfft", x, 2 * n), 0, -1).real, -0.5)
        if kind == 3:
            return self._fft("irfft", self._turned(self._weighted(x, 0.5), 0, 1), 2 * n)
        turned = self._turned(self._fft("fft", self._turned(x, 0, -1), 2 * n), -0.5, -1)
        return elementwise("multiply", 2, turned.real)

    def sine(self, kind: int, x: Tracer) -> Tracer:
        if kind == 1:
            shifted = padding.pad(x, [(int(k == self.axis), 0) for k in range(x.ndim)])
            return elementwise("multiply", -2, self._fft("rfft", shifted, 2 * self.n + 2, 1).imag)
        if kind == 2:
            return views.flip(self.cosine(2, self._alternating(x)), self.axis)
        return self._alternating(self.cosine(kind, views.flip(x, self.axis)))


def _real_to_real(name: str, x: Tracer, kind: Any, steps: _Steps, norm: Any, even: Any) -> Tracer:
    inverse, sine, number = name[0] == "i", name.endswith("st"), integer(kind, "type")
    if number not in (1, 2, 3, 4):
        raise ArgumentError(f"type must be 1, 2, 3 or 4, not {number}")
    number = 5 - number if inverse and number in (2, 3) else number
    orthogonal = norm == "ortho" if even is None else bool(even)

    def transformed(part: Tracer) -> list[Tracer]:
        for n, axis in steps:
            length = sizes().pin(fft.length_of(KINDS["fft"], part, n, axis))
            if (length, number, sine) == (1, 1, False):
                raise ArgumentError("a cosine transform of type 1 needs at least 2 data points")
            lines = _Cosines(axis, length, fft.norm_of(norm, inverse), orthogonal)
            part = (lines.sine if sine else lines.cosine)(number, fft.resized(part, axis, length))
        return [part]

    if not steps:
        return x
    parts = [x.real, x.imag] if dtypes.is_complex(x.dtype) else [x]
    found = [with_all_digits(transformed, converted(p, fft.working_dtype(x)))[0] for p in parts]
    return functools.reduce(functools.partial(elementwise, "complex"), found).copy()


def _real_forms(name: str) -> None:
    @implements(f"scipy.fft.{name}")
    def along(
        x: Any,
        type: Any = 2,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Tracer:
        _check_options(workers)
        source = asarray(x)
        steps = [(n, axis_of(axis, source.ndim))]
        return _real_to_real(name, source, type, steps, norm, orthogonalize)

    @implements(f"scipy.fft.{name}n")
    def over(
        x: Any,
        type: Any = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Tracer:
        _check_options(workers)
        source = asarray(x)
        return _real_to_real(name, source, type, _steps(source, s, axes), norm, orthogonalize)


for _name in ("dct", "idct", "dst", "idst"):
    _real_forms(_name)
