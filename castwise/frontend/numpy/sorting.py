"""Sorts and partitions. A partition is a sort, which becomes a selection where little is read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import views
from castwise.frontend.numpy.gathers import positions
from castwise.frontend.numpy.parameters import axis_of, converted, shape_text, stable
from castwise.frontend.tracing import primitives, regions, scalars
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, elementwise, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, C64, C128, I64, U8
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

LIBRARY = Library()
implements = LIBRARY.implements

_LONG, _SHORT_END = 2**15, 512
_MANY_KEYS = 5
_NO_KEYS = "np.lexsort needs at least one key"


def _keys(x: Tracer) -> list[Tracer]:
    """Real arrays that together give the order of `x`, the least important first."""
    if not dtypes.is_complex(x.dtype):
        return [x]
    parts = [primitives.part(x, name) for name in ("imag", "real")]
    imag_nan, real_nan = (converted(elementwise("isnan", part), U8) for part in parts)
    return [*parts, real_nan + real_nan + imag_nan]


def precedes(x: Tracer, y: Tracer) -> Any:
    """The order of `np.sort`, which puts NaN last."""
    if not dtypes.is_inexact(y.dtype):
        return x < y
    if dtypes.is_complex(y.dtype):
        (a, *rest), (b, *others) = _keys(x), _keys(y)
        before = precedes(a, b)
        for a, b in zip(rest, others):
            before = precedes(a, b) | (before & ~precedes(b, a))
        return before
    return (x < y) | ((y != y) & (x == x))


def _order_by(keys: Sequence[Tracer], axis: int) -> Tracer:
    """The least important key comes first."""
    order = None
    for key in (part for each in keys for part in _keys(each)):
        key = key if order is None else primitives.gather(key, order, axis)
        tensor = Tensor(I64, key.dims)
        step = Tracer(current().add(array.SortOp, [key.node], tensor, axis=axis, positions=True))
        order = step if order is None else primitives.gather(order, step, axis)
    assert order is not None
    return order


def order_of(x: Tracer, axis: int) -> Tracer:
    """The stable `argsort`, along an axis that is not negative."""
    if x.dims[axis] in (0, 1):
        return positions(x.dims, axis)
    return _order_by([x], axis)


def order_of_stacked(keys: Tracer, axis: int) -> Tracer:
    """`lexsort` of the keys along the first axis, which `axis` does not count. Many take a loop."""
    count, unchanged = keys.dims[0], positions(keys.dims[1:], axis)
    if count == 0:
        return unchanged
    if not sizes().moves(count) and sizes().holds(count, "<", _MANY_KEYS):
        return _order_by(views.unstack(keys), axis)

    def refined(k: Index, order: Tracer) -> list[Tracer]:
        key = primitives.gather(views.picked(keys, 0, k), order, axis)
        return [primitives.gather(order, order_of(key, axis), axis)]

    return regions.repeat(count, [unchanged], refined)[0]


def in_order(x: Tracer, axis: int) -> Tracer:
    """`sort`, along an axis that is not negative, in C order. -0.0 comes before 0.0.

    If only a few places of the result are read, through views or by one `primitives.gather`
    along that axis, the rest is never computed.
    """
    if x.dims[axis] in (0, 1):
        return x.copy()
    if dtypes.is_complex(x.dtype):
        return primitives.gather(x, order_of(x, axis), axis)
    return Tracer(current().add(array.SortOp, [x.node], primitives.type_of(x), axis=axis))


def _mirrored(x: Tracer, descending: Any) -> Tracer:
    """If `descending`, in the opposite order but for NaN, which stays last. It undoes itself."""
    return (-x if dtypes.is_inexact(x.dtype) else ~x) if descending else x


def _is_stable(kind: Any, stable_: Any, order: Any, descending: Any = None) -> bool:
    """Checks the options. NumPy knows a kind by its first letter."""
    if order is not None:
        raise ArgumentError("order= needs an array with fields, which cannot be compiled")
    if kind is None:
        return bool(stable_)
    if stable_ is not None or descending is not None:
        raise ArgumentError("kind cannot be given with stable or descending")
    if not isinstance(kind, str):
        raise DTypeError(f"kind must be a str, not {type(kind).__name__}")
    if not kind.lower().startswith(("q", "h", "m", "s")):
        raise ArgumentError(f"kind must be 'quicksort', 'heapsort' or 'stable', not {kind!r}")
    return kind[0].lower() in "ms"


def _along(a: Any, axis: Any) -> tuple[Tracer, int]:
    """Unlike `argsort`, `sort` takes an array without axes only to flatten it."""
    x = views.ravel(a) if axis is None else asarray(a)
    return x, axis_of(0 if axis is None else axis, x.ndim)


@implements(np.sort)
def sort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Tracer:
    x, axis = _along(a, axis)
    keys, is_stable = _mirrored(x, descending), _is_stable(kind, stable, order, descending)
    if is_stable and dtypes.is_float(x.dtype):  # zeros keep their order
        return primitives.like(primitives.gather(x, order_of(keys, axis), axis), x)
    return primitives.like(_mirrored(in_order(keys, axis), descending), x)


@implements(np.argsort)
def argsort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Tracer:
    _is_stable(kind, stable, order, descending)
    x, axis = views.along(a, axis)
    return order_of(_mirrored(x, descending), axis)


@implements(np.ndarray.sort)
def sort_in_place(
    a: Tracer,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> None:
    axis = axis_of(axis, a.ndim)
    primitives.assign(a, sort(a, axis, kind, order, stable=stable, descending=descending))


@implements(np.sort_complex)
def sort_complex(a: Any) -> Tracer:
    x = sort(a)
    if dtypes.is_complex(x.dtype):
        return x
    is_short = dtypes.is_integer(x.dtype) and x.dtype.itemsize <= 2
    return converted(x, C64 if is_short else stable(C128, x))


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Tracer:
    if not isinstance(keys, list | tuple):
        x = asarray(keys)
        if not x.ndim:
            raise DTypeError("np.lexsort needs a sequence of keys")
        if x.ndim > 1 and x.dims[0] != 0:
            if sizes().moves(x.dims[0]):
                primitives.check(primitives.index(x.dims[0]) == 0, TypeError, _NO_KEYS)
            return order_of_stacked(x, axis_of(axis, x.ndim - 1))
        keys = views.unstack(x)
    given = [asarray(key) for key in keys]
    if not given:
        raise DTypeError(_NO_KEYS)
    first = given[0]
    if not all(
        key.ndim == first.ndim and all(map(sizes().unify, key.dims, first.dims)) for key in given
    ):
        shapes = " and ".join(dict.fromkeys(map(shape_text, given)))
        raise ArgumentError(f"the keys of np.lexsort need one shape, not {shapes}")
    axis = axis_of(axis, max(first.ndim, 1))
    if not first.ndim:
        return primitives.full((), 0, I64)
    return _order_by(given, axis)


def _check_partition(x: Tracer, kth: Any, axis: int, kind: Any, order: Any) -> None:
    _is_stable(None, None, order)
    if not isinstance(kind, str):
        raise DTypeError(f"kind must be a str, not {type(kind).__name__}")
    if kind != "introselect":
        raise ArgumentError(f"kind must be 'introselect', not {kind!r}")
    places, message = asarray(kth), "kth is out of bounds"
    if places.dtype == BOOL:
        raise ArgumentError("kth must hold integers, not bool")
    if not dtypes.is_integer(places.dtype):
        raise DTypeError(f"kth must hold integers, not {places.dtype.name}")
    if places.ndim > 1:
        raise ArgumentError(f"kth needs at most one dimension, not the shape {shape_text(places)}")
    if 0 in x.dims:
        return
    length = x.dims[axis]
    if type(kth) is int and not sizes().moves(length):
        if not -sizes().value(length) <= kth < sizes().value(length):
            raise ArgumentError(f"{message}: {kth} for the size {sizes().value(length)}")
        return
    places, limit = converted(places, I64), primitives.index(length)
    primitives.check(((places < -limit) | (places >= limit)) & (limit > 0), ValueError, message)


@implements(np.partition)
def partition(
    a: Any,
    kth: Any,
    axis: Any = -1,
    kind: Any = "introselect",
    order: Any = None,
    descending: Any = None,
) -> Tracer:
    x, axis = _along(a, axis)
    _check_partition(x, kth, axis, kind, order)
    return sort(x, axis, descending=descending)


def _inner_place(x: Tracer, kth: Any, axis: int) -> Index | None:
    """`kth`, if it lies deep inside a long row. To group the rest by sides is then much faster."""
    length = x.dims[axis]
    is_one = scalars.is_number(kth) and not dtypes.is_complex(x.dtype) and 0 not in x.dims
    if not is_one or sizes().moves(length) or sizes().holds(length, "<", _LONG):
        return None
    if sizes().moves(k := primitives.as_index(kth)):
        return None
    k = k + length if sizes().holds(k, "<", 0) else k
    return k if all(sizes().holds(n, ">=", _SHORT_END) for n in (k, length - k)) else None


@implements(np.argpartition)
def argpartition(
    a: Any,
    kth: Any,
    axis: Any = -1,
    kind: Any = "introselect",
    order: Any = None,
    descending: Any = None,
) -> Tracer:
    x, axis = views.along(a, axis)
    _check_partition(x, kth, axis, kind, order)
    x = _mirrored(x, descending)
    if (k := _inner_place(x, kth, axis)) is None:
        return order_of(x, axis)
    pivot = views.sliced(in_order(x, axis), axis, k, 1)
    return order_of(converted(~precedes(x, pivot), U8) + converted(precedes(pivot, x), U8), axis)


@implements(np.ndarray.partition)
def partition_in_place(
    a: Tracer,
    kth: Any,
    axis: Any = -1,
    kind: Any = "introselect",
    order: Any = None,
    descending: Any = None,
) -> None:
    primitives.assign(a, partition(a, kth, axis_of(axis, a.ndim), kind, order, descending))
