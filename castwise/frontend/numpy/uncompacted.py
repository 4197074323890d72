"""What NumPy's functions can do with `x[mask]` without compacting it.

An elementwise or row-wise function is traced twice, on the compacted arrays and on the wholes, and
only what is used is emitted. A reduction takes the whole, with the mask as its `where`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.frontend.numpy import masks
from castwise.frontend.numpy.masks import Selection, selection_of
from castwise.frontend.numpy.parameters import identity
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents

Traced = Callable[..., Any]

_RULES = Library()
"""Each gets NumPy's function, its traced form, and the arguments, of which one is a selection."""

_WIDE_ROW, _MANY_ELEMENTS = 64, 2**21
_STREAMED_BYTES = 2**29
"""An array of this size may exceed the largest buffer, and a compaction cannot be streamed."""
_EXTREMES = {np.max: "max", np.amax: "max", np.min: "min", np.amin: "min"}
_SUMS = (np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all)
_SKIPPING_NAN = (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd)


def _beside(compact: Callable[[], Any], make: Callable[[], Selection | None]) -> Any:
    """`make` goes first, since `compact` may write to an operand."""
    selection = masks.unchecked(make)
    result = compact()
    masks.note(result, selection)
    return result


@_RULES.implements(np.ufunc)
def _ufunc(_: Any, traced: Traced, ufunc: np.ufunc, /, *inputs: Any, **options: Any) -> Any:
    out = options.get("out") or (None,)
    others = {name: value for name, value in options.items() if name != "out"}

    def on_wholes() -> Selection | None:
        if "where" in options or (out[0] is not None and not selection_of(out[0])):
            return None
        made = masks.elementwise(lambda *wholes: traced(ufunc, *wholes, **others), inputs)
        if made is None or (target := selection_of(out[0])) is None:
            return made
        new = primitives.deliver(made.whole, target.whole.copy("K"), "unsafe")
        return made._replace(whole=new) if made.admits(out[0]) else None

    return _beside(lambda: traced(ufunc, *inputs, **options), on_wholes)


@_RULES.implements(np.where, np.clip)
def _of_several(function: Any, traced: Traced, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) < 3 or any(each is not None for each in args[3:]):
        return traced(*args, **kwargs)
    return _beside(lambda: traced(*args), lambda: masks.elementwise(traced, args[:3]))


@_RULES.implements(np.round, np.around, np.real, np.imag, np.ndarray.astype)
def _of_one(function: Any, traced: Traced, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    def apply(x: Any) -> Any:
        return traced(x, *args, **kwargs)

    if any(isinstance(each, Tracer) for each in (*args, *kwargs.values())):
        return apply(first)
    return _beside(lambda: apply(first), lambda: masks.elementwise(apply, [first]))


@_RULES.implements(np.ndarray.__getitem__)
def _get(_: Any, traced: Traced, x: Any, key: Any, /) -> Any:
    """A key that keeps every row, as in `points[:, 0]` and `radii[:, None]`."""
    rows, (first, *rest) = selection_of(x), key if type(key) is tuple and key else [key]
    keeps = type(first) is slice and first.start is first.stop is first.step is None
    basic = all(each is None or type(each) in (int, slice, DeviceNumber) for each in rest)
    if not (rows and rows.is_rows and keeps and basic):
        return traced(x, key)
    return _beside(lambda: traced(x, key), lambda: rows.rows_of(traced(rows.whole, key)))


def _within_rows(traced: Traced, x: Any, **options: Any) -> Any:
    rows, axis = selection_of(x), options.get("axis")
    along_rows = rows and rows.is_rows and type(axis) is int and axis not in (0, -x.ndim)
    if not (rows and along_rows) or _has_wide_rows(rows):
        return traced(x, **options)
    return _beside(
        lambda: traced(x, **options), lambda: rows.rows_of(traced(rows.cleared(), **options))
    )


def _has_wide_rows(found: Selection) -> bool:
    """Whether to find the rows costs so little, beside them, that the others are better skipped."""
    sizes, dims = primitives.sizes(), found.whole.dims
    if current().is_lazy or sizes.moves(*dims) or not found.is_rows or not found.trailing:
        return False
    count, width = extents.product(dims), extents.product(dims[1:])
    if sizes.holds(count, "<", _MANY_ELEMENTS) or sizes.holds(width, "<", _WIDE_ROW):
        return False
    return sizes.holds(count * found.whole.itemsize, "<", _STREAMED_BYTES)


@_RULES.implements(*_EXTREMES, *_SUMS, *_SKIPPING_NAN)
def _reduced(function: Any, traced: Traced, /, *args: Any, **options: Any) -> Any:
    """Of all its elements, or along one axis of the rows that a mask has chosen."""
    found = selection_of(args[0])
    if (
        not found
        or _has_wide_rows(found)
        or args[2:]
        or options.keys() - {"axis", "dtype", "ddof", "keepdims"}
    ):
        return traced(*args, **options)
    x, axis = args[0], args[1] if args[1:] else options.pop("axis", None)
    by_rows = found.is_rows and type(axis) is int and axis in (0, -x.ndim)
    if not (axis is None or by_rows) or (options.get("keepdims") and not found.is_rows):
        return _within_rows(traced, x, axis=axis, **options)
    if name := _EXTREMES.get(function):
        if dtypes.is_complex(x.dtype):
            return traced(x, axis, **options)
        chosen = found.mask if by_rows else primitives.broadcast(found.mask, found.whole.dims)
        primitives.check(~chosen.any(), ValueError, f"{name} of a zero-size array")
        options["initial"] = identity(f"{name}imum", x.dtype)
    return traced(found.whole, axis, where=found.mask, **options)


@_RULES.implements(np.ptp)
def _range(_: Any, traced: Traced, /, *args: Any, **options: Any) -> Any:
    if args[2:] or "out" in options:
        return traced(*args, **options)
    return np.max(*args, **options) - np.min(*args, **options)


@_RULES.implements(np.count_nonzero)
def _count(_: Any, traced: Traced, x: Any, /, *args: Any, **options: Any) -> Any:
    found = None if args or options else selection_of(x)
    return traced(x if found is None else found.cleared(), *args, **options)


@_RULES.implements(np.linalg.norm)
def _norm(_: Any, traced: Traced, x: Any, /, *args: Any, **options: Any) -> Any:
    return traced(x, *args, **options) if args else _within_rows(traced, x, **options)


@_RULES.implements(np.dot, np.outer, np.matmul)
def _product(function: Any, traced: Traced, /, *args: Any, **options: Any) -> Any:
    """Chosen rows times an array, or a chosen vector times the same rows of another."""
    rows = selection_of(args[0])
    if options or len(args) != 2 or not (rows and rows.is_rows) or _has_wide_rows(rows):
        return traced(*args, **options)
    left, right = args
    if (other := selection_of(right)) is not None:
        same = other.is_rows and rows.has_the_mask_of(other)
        if function is np.outer or rows.trailing or other.trailing > 1 or not same:
            return traced(left, right)
        return traced(rows.cleared(), other.cleared())
    ranks = left.ndim, len(primitives.type_of(right).shape)
    if ranks not in ([(1, 1)] if function is np.outer else [(2, 1), (2, 2)]):
        return traced(left, right)
    return _beside(lambda: traced(left, right), lambda: rows.rows_of(traced(rows.cleared(), right)))


def _sparing(function: Any, traced: Traced) -> Traced:
    @functools.wraps(traced)
    def call(*args: Any, **kwargs: Any) -> Any:
        if any(type(each) is Tracer and selection_of(each) for each in args):
            return _RULES[function](function, traced, *args, **kwargs)
        return traced(*args, **kwargs)

    return call


def sparing_compaction(library: Library) -> Library:
    """`library`, with these rules in front of it."""
    ruled = Library(library)
    ruled.update((function, _sparing(function, library[function])) for function in _RULES)
    return ruled
