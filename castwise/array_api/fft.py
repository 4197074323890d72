"""The standard's `fft` extension."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.array_api.creation import tabulated
from castwise.array_api.operands import AnyArray, call, dtype_of, is_tracing
from castwise.errors import DTypeError
from castwise.frontend.tracing.dispatch import call_function
from castwise.ir import dtypes
from castwise.tracebacks import entry

__all__ = [
    *("fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft"),
    *("irfft", "irfftn", "rfft", "rfftfreq", "rfftn"),
]

_Ints = Sequence[int] | None


@entry
def fft(
    x: AnyArray, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.fft, x, n, axis, norm)


@entry
def ifft(
    x: AnyArray, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.ifft, x, n, axis, norm)


@entry
def rfft(
    x: AnyArray, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.rfft, x, n, axis, norm)


@entry
def irfft(
    x: AnyArray, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.irfft, x, n, axis, norm)


@entry
def hfft(
    x: AnyArray, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.hfft, x, n, axis, norm)


@entry
def ihfft(
    x: AnyArray, /, *, n: int | None = None, axis: int = -1, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.ihfft, x, n, axis, norm)


@entry
def fftn(
    x: AnyArray, /, *, s: _Ints = None, axes: _Ints = None, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.fftn, x, s, axes, norm)


@entry
def ifftn(
    x: AnyArray, /, *, s: _Ints = None, axes: _Ints = None, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.ifftn, x, s, axes, norm)


@entry
def rfftn(
    x: AnyArray, /, *, s: _Ints = None, axes: _Ints = None, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.rfftn, x, s, axes, norm)


@entry
def irfftn(
    x: AnyArray, /, *, s: _Ints = None, axes: _Ints = None, norm: str = "backward"
) -> AnyArray:
    return call(np.fft.irfftn, x, s, axes, norm)


@entry
def fftshift(x: AnyArray, /, *, axes: int | _Ints = None) -> AnyArray:
    return call(np.fft.fftshift, x, axes)


@entry
def ifftshift(x: AnyArray, /, *, axes: int | _Ints = None) -> AnyArray:
    return call(np.fft.ifftshift, x, axes)


def _frequencies(function: Callable[..., Any], n: Any, d: Any, dtype: Any, device: Any) -> AnyArray:
    if dtype is not None and not dtypes.is_float(dtype_of(dtype)):
        raise DTypeError(f"frequencies need a real floating dtype, not {dtype_of(dtype).name}")
    if is_tracing():
        found = call_function(function, (n, d), {})
        return found if dtype is None else found.astype(dtype)
    return tabulated(lambda: np.asarray(function(n, float(d)), dtype), device)


@entry
def fftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: Any = None) -> AnyArray:
    return _frequencies(np.fft.fftfreq, n, d, dtype, device)


@entry
def rfftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: Any = None) -> AnyArray:
    return _frequencies(np.fft.rfftfreq, n, d, dtype, device)
