"""The methods of `Generator` that the device runs, with NumPy's parameters, results and errors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.dialects.promotion import stabilize
from castwise.errors import ArgumentError, DTypeError, RangeError
from castwise.frontend.numpy.parameters import constant, converted
from castwise.frontend.numpy.random import standard
from castwise.frontend.numpy.random.standard import Stream
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import python_int
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.precision import is_narrowed
from castwise.frontend.tracing.primitives import asarray, cast, sizes, type_of
from castwise.frontend.tracing.scalars import HostScalar, compute, is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, F32, F64, I64, U64, DType
from castwise.ir.extents import Shape


def python_number(value: Tracer) -> Any:
    """A scalar as a Python float, int or bool."""
    if value.dtype == BOOL:
        return DeviceNumber.of_node(value.node)
    if dtypes.is_integer(value.dtype):
        return python_int(value)
    trace = current()
    if is_narrowed(value.node):
        return DeviceNumber.of_node(trace.graph.in_double(value.node, F64, trace.here()))
    return DeviceNumber.of_node(cast(value, F64).node)


def _array(values: Tracer) -> Tracer:
    made = Tracer(values.node)
    made.scalar = False
    return made


@functools.cache
def _judge() -> Any:
    """A generator whose draws nothing uses."""
    return np.random.default_rng(0)


def _judged(method: str, *given: Any) -> int:
    try:
        getattr(_judge(), method)(*given)
    except ValueError as error:
        raise ArgumentError(str(error)) from None
    except OverflowError as error:
        raise RangeError(str(error)) from None
    except TypeError as error:
        raise DTypeError(str(error)) from None
    return 0


def _on_host(function: Callable[..., Any], *given: Any) -> Any:
    return compute(function, *given) if HostScalar in map(type, given) else function(*given)


def _passes_on_host(method: str, parameters: Sequence[Any], *options: Any) -> bool:
    """Whether they are all numbers. NumPy then tests them, in each call if they may change."""
    if not all(map(is_number, parameters)):
        return False
    _on_host(_judged, method, *parameters, *options)
    return True


def shape_of(size: Any, *parameters: Tracer) -> Shape:
    common = sizes().broadcast([each.dims for each in parameters])
    if size is None:
        return common
    shape = sizes().settle(primitives.checked_shape(size))
    if not primitives.same_shape(sizes().broadcast([common, shape]), shape):
        raise ArgumentError(
            f"the size {sizes().shown(shape)} does not hold parameters of shape "
            f"{sizes().shown(common)}"
        )
    return sizes().resolve_all(shape)


def result(values: Tracer, size: Any) -> Any:
    return python_number(values) if size is None and not values.ndim else _array(values)


def _filled(
    name: str, draw: Callable[[Shape, DType, bool], Tracer], size: Any, dtype: Any, out: Any
) -> Any:
    named = F64 if dtype is None else np.dtype(dtype)
    if named not in (F32, F64):
        raise DTypeError(f"{name} gives float32 or float64, not {named}")
    if out is None:
        held = stabilize(F64, [], primitives.mode()) if dtype is None else named
        return result(draw(shape_of(size), held, held != named), size)
    if not isinstance(out, Tracer) or out.scalar:
        raise DTypeError(f"out= must be an array, not a {out.__class__.__name__}")
    narrowed = named == F64 and is_narrowed(out.cell.node)
    if out.dtype != named and not narrowed:
        raise DTypeError(f"out= has the dtype {out.dtype.name}, but the draws have {named.name}")
    if not (out.writable and primitives.has_order(out, "A")):
        raise ArgumentError("out= must be contiguous and writable")
    if size is not None and not primitives.same_shape(shape_of(size), out.dims):
        raise ArgumentError("size must match out.shape when used together")
    in_memory = out if out.flags.c_contiguous else np.transpose(out)
    assert isinstance(in_memory, Tracer)
    primitives.assign(in_memory, draw(in_memory.dims, out.dtype, narrowed))
    return out


def random(stream: Stream, /, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _filled("random", functools.partial(standard.random, stream), size, dtype, out)


def standard_normal(stream: Stream, /, size: Any = None, dtype: Any = None, out: Any = None) -> Any:
    draw = functools.partial(standard.ziggurat, stream, "normal")
    return _filled("standard_normal", draw, size, dtype, out)


def standard_exponential(
    stream: Stream, /, size: Any = None, dtype: Any = None, method: Any = "zig", out: Any = None
) -> Any:
    def draw(shape: Shape, held: DType, narrowed: bool) -> Tracer:
        if method == "zig":
            return standard.ziggurat(stream, "exponential", shape, held, narrowed)
        return asarray(-np.log1p(-standard.random(stream, shape, held, narrowed)))

    return _filled("standard_exponential", draw, size, dtype, out)


def reals(*parameters: Any) -> list[Tracer]:
    """In the dtype of the result, which is float64 unless the promotion mode narrows that."""
    types = list(map(type_of, parameters))
    if any(dtypes.is_complex(each.dtype) for each in types):
        raise DTypeError("the parameters of a distribution cannot be complex")
    return [converted(each, stabilize(F64, types, primitives.mode())) for each in parameters]


def _refuse_negative(values: Any, message: str) -> None:
    primitives.check(np.signbit(values) & ~np.isnan(values), ValueError, message)


def _affine(draws: Tracer, scale: Tracer, offset: Tracer, given: Any) -> Tracer:
    """Adding 0 changes only the sign of a zero, but would make a narrowed draw need its digits."""
    scaled: Tracer = scale * draws
    is_zero = type(given) in (int, float) and given == 0
    return scaled if is_zero and is_narrowed(scaled.node) else offset + scaled


def _distance(low: Any, high: Any) -> float:
    return float(high) - float(low)


def uniform(stream: Stream, /, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    if _passes_on_host("uniform", (low, high)):
        start, length = reals(low, _on_host(_distance, low, high))
    else:
        start, end = reals(low, high)
        length = end - start
        primitives.check(~np.isfinite(length), OverflowError, "high - low exceeds valid bounds")
        if not stream.is_legacy:
            _refuse_negative(length, "high - low < 0")
    draws = standard.random(stream, shape_of(size, length), start.dtype, start.dtype != F64)
    return result(_affine(draws, length, start, low), size)


def normal(stream: Stream, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    centre, spread = reals(loc, scale)
    if not _passes_on_host("exponential", (scale,)):
        _refuse_negative(spread, "scale < 0")
    shape = shape_of(size, centre, spread)
    draws = standard.ziggurat(stream, "normal", shape, spread.dtype, spread.dtype != F64)
    return result(_affine(draws, spread, centre, loc), size)


def exponential(stream: Stream, /, scale: Any = 1.0, size: Any = None) -> Any:
    (mean,) = reals(scale)
    if not _passes_on_host("exponential", (scale,)):
        _refuse_negative(mean, "scale < 0")
    draws = standard.ziggurat(
        stream, "exponential", shape_of(size, mean), mean.dtype, mean.dtype != F64
    )
    return result(mean * draws, size)


def _lognormal(stream: Stream, /, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return result(asarray(np.exp(normal(stream, mean, sigma, size))), size)


def _shifted(
    method: str, stream: Stream, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None
) -> Any:
    centre, spread = reals(loc, scale)
    _refuse_negative(spread, "scale < 0")
    draws = standard.on_host(stream, method, shape_of(size, centre, spread), spread.dtype)
    return result(centre + spread * draws, size)


def _rayleigh(stream: Stream, /, scale: Any = 1.0, size: Any = None) -> Any:
    (spread,) = reals(scale)
    _refuse_negative(spread, "scale < 0")
    return result(
        spread * standard.on_host(stream, "rayleigh", shape_of(size, spread), spread.dtype), size
    )


def _gamma(stream: Stream, /, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    form, spread = reals(shape, scale)
    _refuse_negative(spread, "scale < 0")
    draws = standard.on_host(stream, "gamma", shape_of(size, form, spread), spread.dtype, shape)
    return result(spread * draws, size)


def _multivariate_normal(
    stream: Stream,
    /,
    mean: Any,
    cov: Any,
    size: Any = None,
    check_valid: Any = "warn",
    tol: Any = 1e-8,
    **options: Any,
) -> Tracer:
    (centre,) = reals(mean)
    given = np.zeros([sizes().pin(extent) for extent in centre.dims]), cov, size, check_valid, tol
    draws = stream.draw("multivariate_normal", given, options, narrows=centre.dtype != F64)
    return asarray(centre + converted(draws, centre.dtype))


def _wrapped(number: Any, less: int) -> np.uint64:
    return np.uint64((int(number) - less) % 2**64)


def _whole(bound: Any, less: int) -> tuple[Any, Tracer]:
    """A bound as an integer, and the low 64 bits of that minus `less`."""
    if is_number(bound):
        return _on_host(int, bound), asarray(_on_host(_wrapped, bound, less))
    values = Tracer(bound.node) if type(bound) is DeviceNumber else asarray(bound)
    if dtypes.is_complex(values.dtype):
        raise DTypeError("the bounds of integers cannot be complex")
    if dtypes.is_inexact(values.dtype):
        primitives.check(~np.isfinite(values), ValueError, "a bound of integers is not finite")
    values = values if values.dtype == U64 else cast(values, I64)
    return values, cast(values, U64) - constant(less, U64)


def _refuse_bounds(low: Any, high: Any, dtype: DType, less: int) -> None:
    least, most = (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))

    def refuse(left: Any, right: Any, message: str, *, or_equal: bool = False) -> None:
        failed = left >= right if or_equal else left > right
        if failed is True:
            raise ArgumentError(message)
        if failed is not False:
            primitives.check(failed, ValueError, message)

    def outside(bound: Any, limit: int) -> bool:
        """Whether its dtype lets it lie beyond `limit`."""
        held = np.iinfo(bound.dtype) if isinstance(bound, Tracer) else None
        return held is None or held.min < limit < held.max or limit == 0 > held.min

    if outside(low, least):
        refuse(least, low, f"low is out of bounds for {dtype.name}")
    if outside(high, most + less):
        refuse(high, most + less, f"high is out of bounds for {dtype.name}")
    if is_number(high) and less:  # it may be 2**64
        refuse(low, high - 1, "low >= high")
    else:
        refuse(low, high, "low >= high" if less else "low > high", or_equal=bool(less))


def integers(
    stream: Stream,
    /,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    named, less = np.dtype(dtype), 0 if endpoint else 1
    _judged("integers", 0, 1, None, named)
    if size is not None and 0 in (shape := shape_of(size)):
        return _array(primitives.full(shape, False, named))
    low, high = (0, low) if high is None else (low, high)
    passed = _passes_on_host("integers", (low, high), None, named, not less)
    (least, first), (beyond, last) = _whole(low, 0), _whole(high, less)
    if 0 in (shape := shape_of(size, first, last)):
        return _array(primitives.full(shape, False, named))
    if not passed:
        _refuse_bounds(least, beyond, named, less)
    largest, count = last - first, extents.product(shape)
    if named.itemsize < 8:  # after a check has failed, the draw must still end
        largest = largest & constant(1 if named == BOOL else 2 ** (8 * named.itemsize) - 1, U64)
    if set(largest.dims) <= {1}:
        largest = primitives.reshape(largest, ())
    else:
        largest = primitives.reshape(primitives.broadcast(largest, shape), [count])
    form = "bool" if named == BOOL else f"u{8 * named.itemsize}"
    values, state = standard.rejecting(stream.state, "integers", form, largest, count)
    stream.advance(state, "integers", shape, low=low, high=high, dtype=named, endpoint=not less)
    values = cast(cast(primitives.reshape(values, shape), U64) + first, named)
    if size is not None or values.ndim:
        return _array(values)
    return python_number(values) if dtype is int or dtype is bool else values


ON_DEVICE: dict[str, Callable[..., Any]] = {
    method.__name__: method
    for method in (
        *(random, uniform, integers),
        *(standard_normal, normal, standard_exponential, exponential),
    )
}
SCALED: dict[str, Callable[..., Any]] = {
    **{method.__name__: method for method in (uniform, normal, exponential)},
    **{name: functools.partial(_shifted, name) for name in ("laplace", "logistic", "gumbel")},
    **{"lognormal": _lognormal, "rayleigh": _rayleigh, "gamma": _gamma},
    "multivariate_normal": _multivariate_normal,
}
"""For parameters that the device computes. It applies them to a draw that has none."""
