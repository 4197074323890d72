"""`matmul` and the other ufuncs with core axes. Each sums over `k`; its other axes broadcast."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.dialects import promotion
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import products, views
from castwise.frontend.numpy.parameters import listed
from castwise.frontend.numpy.pointwise import conjugated
from castwise.frontend.numpy.products import Term
from castwise.frontend.numpy.ufuncs import requested_loop
from castwise.frontend.tracing import layouts, primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import DType

LIBRARY = Library()
implements = LIBRARY.implements

_rule_of = functools.cache(promotion.ufunc_rule)


def _cores(ufunc: np.ufunc, x: Tracer, y: Tracer) -> tuple[str, str, str]:
    """The core axes of the two operands and of the result."""
    if ufunc is np.matmul:
        row, column = "i" * (x.ndim > 1), "j" * (y.ndim > 1)
        return f"{row}k", f"k{column}", row + column
    return {"vecdot": ("k", "k", ""), "matvec": ("ik", "k", "i"), "vecmat": ("k", "kj", "j")}[
        ufunc.__name__
    ]


def _places(
    ufunc: np.ufunc, counts: Sequence[int], axes: Any, axis: Any, keepdims: Any
) -> list[list[Any]]:
    """Where the two operands and the result have their core axes, of which they have `counts`."""
    name = ufunc.__name__
    if ufunc is not np.vecdot and (axis is not None or keepdims):
        raise DTypeError(f"{name} takes neither axis= nor keepdims=; use axes=")
    if axes is None:
        return [[*range(-n, 0)] if axis is None else [axis] * n for n in counts]
    if not isinstance(axes, list):
        raise DTypeError(f"{name}: axes= must be a list")
    places = [listed(each) for each in axes]
    if len(places) == 2 and ufunc is np.vecdot:
        places.append([-1] * counts[2])
    if list(map(len, places)) != list(counts):
        raise ArgumentError(f"{name}: axes= needs three entries, of {tuple(counts)} axes")
    return places


def _result_dtype(
    ufunc: np.ufunc, x: Tracer, y: Tracer, dtype: Any, signature: Any, casting: Any
) -> DType:
    types = [primitives.type_of(x), primitives.type_of(y)]
    if dtype is not None or signature is not None:
        return dtypes.supported(requested_loop(ufunc, types, dtype, signature, casting)[-1])
    result = promotion.resolve(ufunc.__name__, _rule_of(ufunc), types, primitives.mode()).output
    if casting != "same_kind":
        requested_loop(ufunc, types, None, None, casting)
    return result


def _product(ufunc: np.ufunc, x: Tracer, y: Tracer, dtype: DType, order: str) -> Tracer:
    left, right, core = _cores(ufunc, x, y)
    first, second = [*range(len(left) - x.ndim, 0), *left], [*range(len(right) - y.ndim, 0), *right]
    if not sizes().unify(x.dims[first.index("k")], y.dims[second.index("k")]):
        raise products.mismatch(ufunc.__name__, x, y)
    batch = range(min(len(left) - x.ndim, len(right) - y.ndim), 0)
    terms = [Term(x, first), Term(y, second)]
    factors = (
        [Term(conjugated(x), first), terms[1]] if left == "k" and ufunc is not np.matmul else terms
    )
    result = products.contract(ufunc.__name__, factors, [*batch, *core], dtype)
    if order != "K":
        return result.copy(order)
    return result.copy_in((*products.iterated(terms, batch, "K"), *range(len(batch), result.ndim)))


def _traced(ufunc: np.ufunc) -> Callable[..., Tracer]:
    def function(
        x1: Any,
        x2: Any,
        /,
        out: Any = None,
        *,
        axes: Any = None,
        axis: Any = None,
        keepdims: Any = False,
        casting: Any = "same_kind",
        order: Any = "K",
        dtype: Any = None,
        subok: Any = True,
        signature: Any = None,
    ) -> Tracer:
        x, y, letter = asarray(x1), asarray(x2), layouts.letter(order, "K")
        counts = [len(core) for core in _cores(ufunc, x, y)]
        if x.ndim < counts[0] or y.ndim < counts[1]:
            raise ArgumentError(
                f"{ufunc.__name__}: an operand has too few dimensions; use * for a scalar"
            )
        if letter == "A":
            letter = "F" if x.flags.f_contiguous and y.flags.f_contiguous else "C"
        counts[2] += bool(keepdims)
        places = _places(ufunc, counts, axes, axis, keepdims)
        x, y = (views.moveaxis(a, at, range(-len(at), 0)) for a, at in zip((x, y), places))
        result = _product(
            ufunc, x, y, _result_dtype(ufunc, x, y, dtype, signature, casting), letter
        )
        if keepdims:
            result = views.expand_dims(result, -1)
        if places[2]:
            result = views.moveaxis(result, range(-counts[2], 0), places[2])
        return primitives.deliver(result.copy(letter), out, casting)

    return function


implements(np.matmul, np.linalg.matmul)(_traced(np.matmul))
implements(np.vecdot, np.linalg.vecdot)(_traced(np.vecdot))
implements(np.matvec)(_traced(np.matvec))
implements(np.vecmat)(_traced(np.vecmat))
