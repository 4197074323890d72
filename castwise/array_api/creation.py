"""The standard's functions that make an array, convert one, or take one from another library."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.api import eager
from castwise.api.array import Array
from castwise.api.array import asarray as on_device
from castwise.array_api.data_types import result_type
from castwise.array_api.inspection import device_for
from castwise.array_api.operands import (
    AnyArray,
    array,
    as_arrays,
    by_numpy,
    call,
    dtype_of,
    is_tracing,
)
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import makers
from castwise.frontend.python import trees
from castwise.frontend.tracing.operands import host_array
from castwise.frontend.tracing.scalars import HostScalar, is_number, sample_of
from castwise.ir import dtypes
from castwise.ir.dtypes import F64, I64, U64, DType
from castwise.runtime import interchange
from castwise.tracebacks import entry

_NEEDS_COPY = "copy=False was asked for, but {} needs a copy"


def _wanted(dtype: Any) -> DType | None:
    return None if dtype is None else dtypes.supported(dtype)


@entry
def asarray(
    obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None
) -> AnyArray:
    """`obj` as an array on a device. Data from the host is always copied."""
    wanted = _wanted(dtype)
    if is_tracing():
        if copy is False and wanted is not None and wanted != getattr(obj, "dtype", None):
            raise ArgumentError(_NEEDS_COPY.format("another dtype"))
        return makers.array(obj, wanted, copy=copy or None)
    if isinstance(obj, Array) or interchange.is_pyopencl(obj):
        return _moved(obj if isinstance(obj, Array) else on_device(obj), wanted, device, copy)
    if copy is False:
        raise ArgumentError(_NEEDS_COPY.format("data on the host"))
    if isinstance(obj, list | tuple) and _holds_arrays(obj):
        return _gathered(obj, wanted, device)
    if isinstance(obj, list | tuple) or is_number(obj):
        return on_device(by_numpy(np.asarray, obj, wanted), device)  # rounded only once
    values = host_array(obj)
    return on_device(values if wanted is None else dtypes.cast(values, wanted), device)


def _moved(x: Array, dtype: DType | None, device: Any, copy: bool | None) -> AnyArray:
    converts = dtype is not None and dtype != x.dtype
    moves = device is not None and device_for(device) is not x.device
    if copy is False and (converts or moves):
        raise ArgumentError(_NEEDS_COPY.format("another dtype" if converts else "another device"))
    if converts:
        x = x.astype(dtype)
    if moves:
        return on_device(x, device)
    return x.copy() if copy and not converts else x


def _holds_arrays(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, Array) for kind in kinds):
        return True
    nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return nested and any(_holds_arrays(each) for each in items if isinstance(each, list | tuple))


def _gathered(items: Any, dtype: DType | None, device: Any) -> AnyArray:
    """Nested lists that hold arrays. Unlike `stack`, it builds nothing for a new count."""
    leaves = trees.flatten(items)[0]
    outlines = trees.map_leaves(
        lambda each: eager.outline(each) if isinstance(each, Array) else each, items
    )
    model = by_numpy(np.asarray, outlines, dtype)
    first = next(each for each in leaves if isinstance(each, Array))
    result = on_device(model, first.device if device is None else device)

    def fill(key: tuple[int, ...], item: Any) -> None:
        if isinstance(item, Array):
            result[key] = _moved(item, result.dtype, result.device, None)
        elif isinstance(item, list | tuple):
            for k, each in enumerate(item):
                fill((*key, k), each)

    fill((), items)
    return result


@entry
def astype(x: AnyArray, dtype: Any, /, *, copy: bool = True, device: Any = None) -> AnyArray:
    """With `copy=False`, an array that needs no change is returned itself."""
    source, target = array(x), dtype_of(dtype)
    if dtypes.is_complex(source.dtype) and dtypes.kind(target) not in "bc":
        raise DTypeError(
            f"astype from {source.dtype.name} to {target.name} would drop the imaginary part; "
            "take real(x) first"
        )
    if is_tracing():
        return source.astype(target, copy=bool(copy))
    stays = device is None or device_for(device) is source.device
    if stays and target == source.dtype and not copy:
        return source
    return _moved(source, target, device, True)


@entry
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> AnyArray:
    """Another library's array is copied, through the host."""
    if is_tracing():
        return asarray(x, copy=copy)
    if isinstance(x, Array) and (device is None or device_for(device) is x.device):
        return asarray(x, copy=copy)
    if copy is False:
        raise interchange.ExchangeError(_NEEDS_COPY.format("data from elsewhere"))
    return on_device(x if isinstance(x, Array) else interchange.on_host(x), device)


def _made(maker: Callable[..., Any], device: Any, /, *args: Any, **kwargs: Any) -> AnyArray:
    """`maker` is traced. Its positional NumPy scalars are run-time values, and build nothing."""
    if is_tracing():
        return maker(*args, **kwargs)
    return eager.make(Array, maker, args, kwargs, device_for(device))


def _shape(shape: Any) -> Any:
    """Plain ints, for which one trace serves however they were spelt."""
    if is_tracing():
        return shape
    extents = shape if isinstance(shape, tuple | list) else (shape,)
    return tuple([by_numpy(operator.index, each) for each in extents])


@entry
def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> AnyArray:
    """Without a dtype, it has the default one for the kind of `fill_value`."""
    if is_tracing():
        return makers.full(shape, fill_value, dtype)
    if not isinstance(fill_value, Array):
        fill_value = host_array(by_numpy(np.asarray, fill_value, _wanted(dtype)))
    elif device is None:
        device = fill_value.device
    dtype = fill_value.dtype if dtype is None else dtypes.supported(dtype)
    return _made(makers.full, device, _shape(shape), fill_value, dtype)


@entry
def full_like(
    x: AnyArray, /, fill_value: Any, *, dtype: Any = None, device: Any = None
) -> AnyArray:
    if is_tracing():
        return makers.full_like(x, fill_value, dtype)
    model = array(x)
    dtype, device = model.dtype if dtype is None else dtype, device or model.device
    return full(model.shape, fill_value, dtype=dtype, device=device)


@entry
def zeros(shape: Any, *, dtype: Any = None, device: Any = None) -> AnyArray:
    return full(shape, 0.0, dtype=dtype, device=device)


@entry
def ones(shape: Any, *, dtype: Any = None, device: Any = None) -> AnyArray:
    return full(shape, 1.0, dtype=dtype, device=device)


@entry
def empty(shape: Any, *, dtype: Any = None, device: Any = None) -> AnyArray:
    """It holds zeros, so that the same call gives the same bits."""
    return zeros(shape, dtype=dtype, device=device)


@entry
def zeros_like(x: AnyArray, /, *, dtype: Any = None, device: Any = None) -> AnyArray:
    return full_like(x, 0, dtype=dtype, device=device)


@entry
def ones_like(x: AnyArray, /, *, dtype: Any = None, device: Any = None) -> AnyArray:
    return full_like(x, 1, dtype=dtype, device=device)


@entry
def empty_like(x: AnyArray, /, *, dtype: Any = None, device: Any = None) -> AnyArray:
    return zeros_like(x, dtype=dtype, device=device)


@entry
def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: Any = None
) -> AnyArray:
    rows, columns = _shape((n_rows, n_rows if n_cols is None else n_cols))
    if is_tracing():
        return makers.eye(rows, columns, k, dtype)
    offset = np.int64(_within(k, rows, columns))
    return _made(makers.eye, device, rows, columns, offset, F64 if dtype is None else dtype)


def _within(k: Any, rows: int, columns: int) -> int:
    """The diagonal `k`, or the nearest one that lies outside the matrix too."""
    return max(-rows - 1, min(int(by_numpy(operator.index, k)), columns + 1))


def _triangle(function: Callable[..., Any], x: Any, k: Any) -> AnyArray:
    source = array(x)
    if source.ndim < 2:
        raise ArgumentError(f"{function.__name__} needs two axes, and this has {source.ndim}")
    return call(function, source, k if is_tracing() else np.int64(_within(k, *source.shape[-2:])))


@entry
def tril(x: AnyArray, /, *, k: int = 0) -> AnyArray:
    return _triangle(np.tril, x, k)


@entry
def triu(x: AnyArray, /, *, k: int = 0) -> AnyArray:
    return _triangle(np.triu, x, k)


def _plain(number: Any) -> Any:
    value = number.forced() if type(number) is HostScalar else number
    return value.item() if hasattr(value, "item") else value


def _counting(count: int, start: Any, step: Any, dtype: DType) -> Any:
    """In 64 bits, which wrap round to the right number whenever that fits."""
    return (makers.arange(count, dtype=start.dtype) * step + start).astype(dtype)


@entry
def arange(
    start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: Any = None
) -> AnyArray:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if is_tracing() and not any(type(n) is int and abs(n) >= 2**62 for n in map(sample_of, bounds)):
        return makers.arange(start, stop, step, dtype)  # its extents may follow the sizes
    first, last, stride = map(_plain, bounds)
    if stride == 0:
        raise ArgumentError("the step of arange cannot be zero")
    if not all(isinstance(each, int) for each in (first, last, stride)):
        return tabulated(np.arange, device, first, last, stride, dtype=_wanted(dtype))
    count, wanted = max(-((first - last) // stride), 0), I64 if dtype is None else dtype_of(dtype)
    ends = [first, first + (count - 1) * stride] if count else []
    by_numpy(np.asarray, ends, wanted if dtypes.is_integer(wanted) else I64)
    wide = U64 if wanted == U64 else I64
    numbers = (np.uint64(each % 2**64).view(wide) for each in (first, stride))
    return _made(_counting, device, count, *numbers, wanted)


def tabulated(maker: Callable[..., Any], device: Any, /, *args: Any, **kwargs: Any) -> AnyArray:
    """A table that has NumPy's own roundings. As in a compiled function, NumPy fills it."""
    with np.errstate(all="ignore"):
        return on_device(by_numpy(maker, *args, **kwargs), device)


@entry
def linspace(
    start: Any,
    stop: Any,
    /,
    num: int,
    *,
    dtype: Any = None,
    device: Any = None,
    endpoint: bool = True,
) -> AnyArray:
    if is_tracing():
        return makers.linspace(start, stop, num, endpoint, dtype=dtype)
    if not (held := [each for each in (start, stop) if isinstance(each, Array)]):
        ends = (each if isinstance(each, complex) else float(each) for each in (start, stop))
        return tabulated(np.linspace, device, *ends, num, endpoint, dtype=_wanted(dtype))
    dtype = result_type(start, stop, math.pi) if dtype is None else dtype
    points = by_numpy(operator.index, num)
    return _made(
        makers.linspace, device or held[0].device, start, stop, points, endpoint, dtype=dtype
    )


@entry
def meshgrid(*arrays: AnyArray, indexing: str = "xy") -> tuple[AnyArray, ...]:
    return tuple(call(np.meshgrid, *as_arrays(arrays), indexing=indexing)) if arrays else ()
