"""Functions that make an array or ask about one. `interception` brings here those that NumPy
does not dispatch. A maker without a dtype gives the working float where NumPy gives float64."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.dialects.promotion import PYTHON_TYPES, stabilize
from castwise.errors import ArgumentError, DTypeError, TraceError
from castwise.frontend.numpy.parameters import axes_of
from castwise.frontend.python import trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import dispatch, gaps, layouts, primitives
from castwise.frontend.tracing.indices import count_of, extent_from_data, is_from_data, python_int
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.node import Grade
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.operands import implied, is_traced, narrowed, node_of
from castwise.frontend.tracing.precision import is_narrowed
from castwise.frontend.tracing.primitives import checked_shape
from castwise.frontend.tracing.scalars import is_number, sample_of
from castwise.frontend.tracing.standard import check_numpys_device
from castwise.frontend.tracing.tracer import AS_NUMBER, Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import DType
from castwise.ir.extents import Expr

LIBRARY = Library()
implements = LIBRARY.implements

_ZERO_STEP = "the step of np.arange cannot be zero"
_ROW, _COLUMN = extents.axis_symbols(2)


def _chosen(dtype: Any, usual: DType = dtypes.F64) -> DType:
    if dtype is not None:
        return dtypes.supported(dtype)
    return stabilize(usual, [], primitives.mode()) if dtypes.is_double(usual) else usual


def _new(result: Tracer, order: Any = "C") -> Tracer:
    result.scalar = False
    return result.copy(layouts.letter(order, "C", "CF"))


def _check_placement(device: Any = None, like: Any = None) -> None:
    check_numpys_device(device)
    if like is not None and not hasattr(like, "__array_function__"):
        raise DTypeError(f"like= must be an array, not a {type(like).__name__}")


def _of_numbers(value: Any, dtype: DType) -> Tracer:
    """`value` in a `dtype` that the user did not name, and that may stand for float64."""
    return Tracer(implied(node_of(value), dtype, least=Grade.NUMBERS))


def _from_host(values: Any, dtype: Any, grade: Grade = Grade.WIDE) -> Tracer:
    """What NumPy has computed from numbers alone. It is a constant of the trace."""
    if dtype is not None or not dtypes.is_double(values.dtype):
        return primitives.asarray(values.astype(_chosen(dtype, values.dtype)))
    return Tracer(narrowed(values, _chosen(None, values.dtype), grade))


@implements(np.full)
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Tracer:
    _check_placement(device, like)
    fill = array(fill_value) if dtype is None else primitives.cast(fill_value, _chosen(dtype))
    return _new(primitives.full(checked_shape(shape), fill, fill.dtype), order)


def _filled(fill_value: int) -> Callable[..., Tracer]:
    def make(
        shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
    ) -> Tracer:
        return full(shape, float(fill_value), dtype, order, device=device, like=like)

    return make


zeros = implements(np.zeros, np.empty)(_filled(0))
implements(np.ones)(_filled(1))


@implements(np.ndarray)
def _ndarray(
    shape: Any,
    dtype: Any = None,
    buffer: Any = None,
    offset: Any = 0,
    strides: Any = None,
    order: Any = None,
) -> Any:
    for name, value in (("buffer", buffer), ("strides", strides)):
        if value is not None:
            raise TraceError(f"np.ndarray cannot be compiled with {name}=; use views and reshape")
    return zeros(shape, dtype, order or "C")


@implements(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tracer:
    _check_placement(device)
    model = asarray(a)
    dims = model.dims if shape is None else checked_shape(shape)
    if dtype is None and is_narrowed(model.cell.node):
        fill = _of_numbers(fill_value, model.dtype)
    else:
        fill = primitives.cast(fill_value, model.dtype if dtype is None else _chosen(dtype))
    result = _new(primitives.full(dims, fill, fill.dtype))
    return primitives.like(result, model, layouts.letter(order, "K"))


def _filled_like(fill_value: int) -> Callable[..., Tracer]:
    def like(
        a: Any,
        dtype: Any = None,
        order: Any = "K",
        subok: Any = True,
        shape: Any = None,
        *,
        device: Any = None,
    ) -> Tracer:
        return full_like(a, fill_value, dtype, order, subok, shape, device=device)

    return like


implements(np.zeros_like)(_filled_like(0))
implements(np.ones_like)(_filled_like(1))


@implements(np.empty_like)
def _empty_like(
    prototype: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tracer:
    return full_like(prototype, 0, dtype, order, subok, shape, device=device)


@implements(np.eye)
def eye(
    N: Any,
    M: Any = None,
    k: Any = 0,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Tracer:
    _check_placement(device, like)
    offsets = primitives.index(_COLUMN - _ROW, checked_shape((N, N if M is None else M)))
    convert = _of_numbers if dtype is None else primitives.cast
    return _new(convert(offsets == k, _chosen(dtype)), order)


@implements(np.identity)
def identity(n: Any, dtype: Any = None, *, like: Any = None) -> Tracer:
    return eye(n, dtype=dtype, like=like)


def _plain(number: Any) -> Any:
    if isinstance(number, Tracer):
        return number.forced(AS_NUMBER)[()]
    return number.forced() if is_stand_in(number) else number


def _is_signed_int(number: Any) -> bool:
    if type(number) is DeviceNumber:
        return number.kind is int
    if is_from_data(number):
        return dtypes.kind(number.dtype) == "i"
    return isinstance(number, int | np.signedinteger | Expr)


@implements(np.arange)
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Tracer:
    _check_placement(device, like)
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    bounds: tuple[Any, Any, Any] = (start, stop, 1 if step is None else step)
    if (not is_stand_in(bounds[2]) or bounds[2].known) and bounds[2] == 0:
        raise ArgumentError(_ZERO_STEP)
    unknown = [each for each in bounds if is_stand_in(each) and not each.known]
    if unknown and (unknown[-1] is bounds[2] or not all(map(_is_signed_int, bounds))):
        return _of_any_numbers(*bounds, dtype=dtype)
    if not all(map(_is_signed_int, bounds)):
        # NumPy's own values, whose roundings no formula on the device would repeat.
        return _from_host(np.arange(*map(_plain, bounds), dtype=dtype), dtype)
    if any(map(is_from_data, bounds[:2])):
        return primitives.cast(_from_data(*bounds), _chosen(dtype, dtypes.I64))
    first, last, stride = *map(primitives.as_index, bounds[:2]), operator.index(bounds[2])
    distance = last - first if stride > 0 else first - last
    count = count_of(distance, abs(stride))
    return primitives.cast(
        primitives.index(first + stride * _ROW, [count]), _chosen(dtype, dtypes.I64)
    )


def _from_data(start: Any, stop: Any, step: Any) -> Tracer:
    gap = gaps.constant_gap(start, stop)
    start, stop, stride = python_int(start), python_int(stop), operator.index(step)
    if gap is None:
        distance = extent_from_data(stop - start if stride > 0 else start - stop)
    else:
        distance = gap if stride > 0 else -gap
    steps: Tracer = primitives.index(stride * _ROW, [count_of(distance, abs(stride))]) + start
    return steps


def _of_any_numbers(start: Any, stop: Any, step: Any, dtype: Any) -> Tracer:
    """As in NumPy, the first two elements are computed in the operands' types and give the rest."""
    types = [primitives.type_of(each) for each in (start, stop, step)]
    usual = np.result_type(dtypes.I64, *(tensor.dtype for tensor in types))
    if dtypes.is_complex(usual) or any(tensor.shape for tensor in types):
        raise DTypeError("np.arange is compiled for real numbers")
    primitives.check(np.equal(step, 0), ValueError, _ZERO_STEP)
    if dtypes.is_integer(usual):
        start, stop, step = (primitives.cast(each, usual) for each in (start, stop, step))
        count = -((start - stop) // step)
    else:
        steps = np.ceil(np.true_divide(np.subtract(stop, start), step))
        primitives.check(~np.isfinite(steps), ValueError, "np.arange cannot compute its length")
        count = primitives.cast(np.minimum(steps, np.float32(2**31)), dtypes.I64)
    convert = _of_numbers if dtype is None else primitives.cast
    given = start, np.add(start, step), primitives.index(_ROW, [extent_from_data(count)])
    first, second, position = (convert(each, _chosen(dtype, usual)) for each in given)
    values: Tracer = first + position * (second - first)
    return values


def _made_on_host(maker: Callable[..., Any]) -> Callable[..., Any]:
    """For a maker whose arguments are all numbers. Its result is a constant of the trace."""

    @functools.wraps(maker)
    def make(*arguments: Any, **options: Any) -> Any:
        _check_placement(like=options.pop("like", None))
        made = dispatch.unsupported(f"np.{maker.__name__}", maker, arguments, options)
        dtype = inspect.signature(maker).bind(*arguments, **options).arguments.get("dtype")
        return trees.map_leaves(lambda values: _from_host(values, dtype, grade), made)

    grade = Grade.SMALL if maker is np.tri else Grade.WIDE
    return make


for _maker in (np.logspace, np.geomspace, np.tri, np.indices):
    implements(_maker)(_made_on_host(_maker))
for _window in (np.bartlett, np.blackman, np.hamming, np.hanning, np.kaiser):
    implements(_window)(_made_on_host(_window))


class Grid:
    """`np.mgrid` or `np.ogrid`."""

    def __init__(self, original: Any) -> None:
        self._make = _made_on_host(original.__getitem__)

    def __getitem__(self, key: Any) -> Any:
        def plain(run: slice) -> slice:
            return slice(*map(_plain, (run.start, run.stop, run.step)))

        return self._make(trees.map_leaves(plain, key))


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    _check_placement(device)
    (count,) = checked_shape((num,))
    moves = primitives.sizes().moves(count)
    if all(map(is_number, (start, stop))) and not moves:
        first, last, points = map(_plain, (start, stop, num))
        values, step = np.linspace(first, last, points, endpoint, retstep=True, dtype=dtype)
        result = _from_host(values, dtype)
        return (result, step) if retstep else result
    span = primitives.elementwise("subtract", stop, start) * 1.0
    intervals = count - endpoint
    position = primitives.index(_ROW, (count, *[1] * span.ndim))
    if moves:
        divisor = _of_numbers(primitives.index(intervals), span.dtype)
        step = span / np.where(divisor > 0, divisor, np.nan)
    else:
        step = span / (intervals if primitives.sizes().holds(0, "<", intervals) else np.nan)
    result = np.where(position == 0, start, _of_numbers(position, span.dtype) * step + start)
    if endpoint and count not in (0, 1):
        result = np.where(
            position == (np.maximum(primitives.index(intervals), 1) if moves else intervals),
            stop,
            result,
        )
    if dtype is not None:
        result = (np.floor(result) if dtypes.is_integer(_chosen(dtype)) else result).astype(dtype)
    result = np.moveaxis(result, 0, axis)
    return (result, step) if retstep else result


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: Any = False,
    ndmin: int = 0,
    ndmax: int = 0,
    like: Any = None,
) -> Tracer:
    _check_placement(like=like)
    wanted = None if dtype is None else dtypes.supported(dtype)
    if wanted is not None and isinstance(object, list | tuple) and not is_traced(object):
        object = np.array(object, wanted)  # at once, so that nothing is rounded twice
        copy = True
    result = primitives.asarray(object, wanted)
    if result is object and wanted is not None and is_narrowed(result.node):
        result = primitives.cast(result, wanted)
    if 0 < ndmax < max(result.ndim, ndmin):
        raise ArgumentError(f"the array has more dimensions than ndmax={ndmax} allows")
    letter = layouts.letter(order, "K")
    if letter == "A" and not (copy and result.dtype == getattr(object, "dtype", None)):
        letter = "K"  # NumPy heeds "A" only in a plain copy
    if result is not object or copy or result.scalar or not primitives.has_order(result, letter):
        model = object if isinstance(object, Tracer | np.ndarray) else result
        result = primitives.like(_new(result.copy()), model, letter)
        # A write would have to reach the array outside.
        result.writable = copy or type(object) is not np.ndarray or object.dtype != result.dtype
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Tracer:
    _check_placement(device)
    return array(a, dtype, copy=copy, order=order, like=like)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Tracer:
    result = array(a, dtype, copy=None, ndmin=1, like=like)
    return result if result.flags.c_contiguous else result.copy()


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Tracer:
    result = array(a, dtype, copy=None, ndmin=1, like=like)
    return result if result.flags.f_contiguous else _new(result.copy(), "F")


@implements(np.copy)
def _copy(a: Any, order: Any = "K", subok: Any = False) -> Tracer:
    return array(a, order=order)


@implements(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    given, dtype = primitives.type_of(src), primitives.type_of(dst).dtype
    source = np.result_type(PYTHON_TYPES[given.dtype](), dtype) if given.weak else given.dtype
    primitives.check_cast(source, dtype, casting)
    src = Tracer(implied(node_of(src), dtype))
    primitives.assign(
        dst, src if where is True else primitives.elementwise("where", where, src, dst)
    )


@implements(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> None:
    shape = primitives.asarray(a).dims
    if primitives.type_of(values).shape:  # NumPy repeats them, and does not broadcast
        values = np.resize(primitives.asarray(values), shape)
    chosen = primitives.reshape(primitives.cast(mask, dtypes.BOOL), shape)
    _copyto(a, values, "safe" if isinstance(values, Tracer) else "unsafe", chosen)


def _asking_of_type(question: Callable[..., Any]) -> None:
    def outline(value: Any) -> Any:
        if isinstance(value, Tracer):
            return np.empty([0] * value.ndim, value.dtype)
        return value.kind() if type(value) is DeviceNumber else sample_of(value)

    implements(question)(lambda *given, **options: question(*map(outline, given), **options))


for _question in (
    np.ndim,
    np.result_type,
    np.can_cast,
    np.common_type,
    np.iscomplexobj,
    np.isrealobj,
):
    _asking_of_type(_question)


@implements(np.shape)
def _shape_of(a: Any) -> tuple[int, ...]:
    shape: tuple[int, ...] = a.shape if isinstance(a, Tracer) else ()
    return shape


@implements(np.size)
def _size(a: Any, axis: Any = None) -> int:
    shape = _shape_of(a)
    return math.prod(shape[k] for k in axes_of(axis, len(shape)))
