"""Products of arrays, stated as `array.contract`s of two operands each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import joining, product_order, reductions, views
from castwise.frontend.numpy.linalg import solving
from castwise.frontend.numpy.linalg.operands import LinAlgError
from castwise.frontend.numpy.parameters import (
    axes_of,
    common_dtype,
    converted,
    is_sequence,
    listed,
    rounded,
    shape_text,
    widened,
)
from castwise.frontend.numpy.pointwise import conjugated
from castwise.frontend.tracing import layouts, primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, deliver, elementwise, integer, sizes
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, DType
from castwise.ir.extents import Index, axis_symbols

LIBRARY = Library()
implements = LIBRARY.implements


class Term(NamedTuple):
    array: Tracer
    labels: Sequence[Hashable]
    """One for each axis, as in einsum."""

    def aligned(self, labels: Sequence[Hashable]) -> Tracer:
        """A view with one axis for each of `labels`. A repeated label makes a diagonal."""
        position = dict(zip(labels, axis_symbols(len(labels))))
        found = dict(zip(self.labels, self.array.dims))
        at = [position[label] for label in self.labels]
        return primitives.view(self.array, at, [found.get(label, 1) for label in labels])

    def layout(self, labels: Sequence[Hashable]) -> layouts.Layout:
        """With one axis for each of `labels`. Its other axes are left out."""
        own = list(dict.fromkeys([*labels, *self.labels]))
        return self.aligned(own).layout.of_axes(range(len(labels)))


def _joined(x: Tracer, axes: Sequence[int]) -> Tracer:
    return primitives.reduce("logical_or" if x.dtype == BOOL else "add", x, axes)


def _plain(term: Term, lengths: Mapping[Hashable, Index]) -> Term:
    """With each label once, and without the axes of 1 that are broadcast."""
    found = dict(zip(term.labels, term.array.dims))
    labels = [label for label, extent in found.items() if extent != 1 or lengths[label] == 1]
    if labels == list(term.labels):
        return term
    position = dict(zip(labels, axis_symbols(len(labels))))
    at = [position.get(label, 0) for label in term.labels]
    return Term(primitives.view(term.array, at, [found[label] for label in labels]), labels)


def _only(term: Term, wanted: Container[Hashable]) -> Term:
    """Summed over its other labels."""
    others = [axis for axis, label in enumerate(term.labels) if label not in wanted]
    if not others:
        return term
    return Term(_joined(term.array, others), [label for label in term.labels if label in wanted])


def _pair(x: Term, y: Term, kept: Sequence[Hashable]) -> Term:
    labels = list(dict.fromkeys([*kept, *x.labels, *y.labels]))
    summed = set(labels[len(kept) :])
    if not summed or not summed <= set(x.labels) & set(y.labels):
        product = elementwise("multiply", x.aligned(labels), y.aligned(labels))
        return Term(_joined(product, range(len(kept), len(labels))), kept)
    left, right = ([labels.index(label) for label in term.labels] for term in (x, y))
    return Term(primitives.contract(x.array, left, y.array, right, len(kept)), kept)


def contract(
    name: str, terms: Sequence[Term], output: Sequence[Hashable], dtype: Any = None
) -> Tracer:
    """einsum, in C order, and with the fewest multiplications."""
    arrays = [term.array for term in terms]
    result: DType = common_dtype(name, arrays) if dtype is None else dtypes.supported(dtype)
    lengths: dict[Hashable, Index] = {}
    for array, labels in terms:
        for label, extent in zip(labels, array.dims, strict=True):
            if lengths.setdefault(label, extent) == 1:
                lengths[label] = extent
            elif extent != 1 and not sizes().unify(lengths[label], extent):
                raise mismatch(name, *arrays)
    pending = [_plain(Term(widened(array, result), labels), lengths) for array, labels in terms]
    if len(pending) == 1:
        total = _only(pending[0], output).aligned(output)
        return rounded(total, result).copy()
    counts = Counter(label for term in pending for label in term.labels)
    # A sum of no terms is 0, even beside an infinity. So one that may be empty cannot go first.
    late = [label for label, n in lengths.items() if n == 0 or sizes().moves(n)]
    shared = {*output, *late, *(label for label, count in counts.items() if count > 1)}
    pending = [_only(term, shared) for term in pending]

    def product(tree: product_order.Tree, kept: Sequence[Hashable] | None = None) -> Term:
        if isinstance(tree, int):
            return pending[tree]
        x, y = map(product, tree)
        if kept is None:
            inside = product_order.operands_of(tree)
            wanted = set(output).union(
                *(t.labels for k, t in enumerate(pending) if k not in inside)
            )
            kept = [label for label in dict.fromkeys([*x.labels, *y.labels]) if label in wanted]
        return _pair(x, y, kept)

    order: product_order.Tree = (0, 1)
    if len(pending) > 2:
        typical = dict(zip(lengths, sizes().typical(tuple(lengths.values()))))
        labelled = [frozenset(term.labels) for term in pending]
        order = product_order.of_network(labelled, frozenset(output), typical)
    return rounded(product(order, output).array, result).copy()


def iterated(terms: Sequence[Term], labels: Sequence[Hashable], order: str) -> layouts.Order:
    """How NumPy's iterator runs over `labels`."""
    if order == "A":
        order = "F" if all(term.array.flags.f_contiguous for term in terms) else "C"
    spread = [term.layout(labels) for term in terms]
    return layouts.of_ufunc(spread, len(labels), order) or tuple(range(len(labels)))


def mismatch(name: str, *arrays: Tracer) -> ArgumentError:
    return ArgumentError(f"{name}: the shapes {' and '.join(map(shape_text, arrays))} do not match")


def _paired(name: str, x: Tracer, y: Tracer, left: Sequence[int], right: Sequence[int]) -> Tracer:
    """tensordot: the other axes of `x`, and then those of `y`."""
    if len(left) != len(right) or not all(
        sizes().unify(x.dims[a], y.dims[b]) for a, b in zip(left, right)
    ):
        raise mismatch(name, x, y)
    partner = dict(zip(right, left))
    second = [partner.get(axis, x.ndim + axis) for axis in range(y.ndim)]
    output = [label for label in (*range(x.ndim), *second) if label not in left]
    return contract(name, [Term(x, range(x.ndim)), Term(y, second)], output)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    x, y = asarray(a), asarray(b)
    if not is_sequence(axes):
        count = integer(axes, "axes")
        axes = range(-count, 0), range(count)
    left, right = axes
    result = _paired("tensordot", x, y, axes_of(left, x.ndim), axes_of(right, y.ndim))
    result.scalar = False
    return result


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Tracer:
    x, y = asarray(a), asarray(b)
    axes = ([x.ndim - 1], [max(y.ndim - 2, 0)]) if x.ndim and y.ndim else ((), ())
    return deliver(_as_dot(_paired("dot", x, y, *axes), x, y), out)


def _as_dot(result: Tracer, x: Tracer, y: Tracer) -> Tracer:
    """NumPy leaves a product with a scalar to `multiply`, unless BLAS can compute it."""
    if (x.ndim and y.ndim) or (result.ndim <= 2 and result.dtype.char in "fdFD"):
        return result
    return result.copy_in(primitives.order_of([x, y], result.ndim))


@implements(np.inner)
def inner(a: Any, b: Any) -> Tracer:
    x, y = asarray(a), asarray(b)
    axes = ([x.ndim - 1], [y.ndim - 1]) if x.ndim and y.ndim else ((), ())
    return _as_dot(_paired("inner", x, y, *axes), x, y)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Tracer:
    x, y = asarray(a), asarray(b)
    if x.ndim < 2 or x.dims != y.dims:  # else the sum can share a kernel with what it reads
        x, y = views.ravel(x), views.ravel(y)
    return _paired("vdot", conjugated(x), y, range(x.ndim), range(x.ndim))


_OUTER_TAKES_NUMBERS = np.add.outer(1.0, np.ones(1, np.float32)).dtype == np.float32
"""Before NumPy 2.6, it makes an array of a Python number."""


@implements(np.ufunc.outer)
def ufunc_outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    if _OUTER_TAKES_NUMBERS and (is_number(a) or is_number(b)):
        return ufunc(*(each if is_number(each) else asarray(each) for each in (a, b)), **options)
    x, y = asarray(a), asarray(b)
    return ufunc(views.placed(x, range(x.ndim), x.ndim + y.ndim), y, **options)


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return ufunc_outer(np.multiply, views.ravel(a), views.ravel(b), out=out)


def _labels(subscript: str, rank: int) -> list[Hashable]:
    """Letters, and for the axes under an ellipsis the numbers up to -1."""
    before, dots, after = subscript.partition("...")
    letters, spare = before + after, rank - len(before) - len(after)
    if letters and not (letters.isascii() and letters.isalpha()):
        raise ArgumentError(f"einsum: the subscripts {subscript!r} must be letters and one '...'")
    if spare < 0 or (spare and not dots):
        raise ArgumentError(f"einsum: the subscripts {subscript!r} do not fit {rank} dimensions")
    return [*before, *range(-spare, 0), *after]


def _as_subscript(numbers: Any) -> str:
    """The form of einsum in which axes have numbers."""
    letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
    if not all(k is Ellipsis or 0 <= integer(k, "a subscript") < 52 for k in numbers):
        raise ArgumentError("einsum: a subscript must be from 0 to 51")
    return "".join("..." if k is Ellipsis else letters[k] for k in numbers)


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    optimize: Any = False,
    order: Any = "K",
    casting: Any = "safe",
) -> Tracer:
    if isinstance(operands[0], str):
        inputs, arrow, output = operands[0].replace(" ", "").partition("->")
        subscripts, arrays = inputs.split(","), [asarray(each) for each in operands[1:]]
    else:
        subscripts = [_as_subscript(each) for each in operands[1::2]]
        arrays = [asarray(each) for each in operands[:-1:2]]
        arrow, output = ("->", _as_subscript(operands[-1])) if len(operands) % 2 else ("", "")
    if len(subscripts) != len(arrays):
        raise ArgumentError(f"einsum: {len(subscripts)} subscripts for {len(arrays)} operands")
    terms = [Term(x, _labels(subscript, x.ndim)) for x, subscript in zip(arrays, subscripts)]
    for x, labels in terms:
        if not all(sizes().unify(x.dims[labels.index(k)], n) for k, n in zip(labels, x.dims)):
            raise ArgumentError(f"einsum: the diagonal of the shape {shape_text(x)} is not square")
        if dtype is not None and not np.can_cast(x.dtype, dtype, casting):
            raise DTypeError(f"einsum: cannot cast {x.dtype} to {dtype} by the rule {casting!r}")
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        once = (label for label, n in counts.items() if n == 1 and isinstance(label, str))
        output = "..." + "".join(sorted(once))
    batch = sum(isinstance(label, int) for label in counts)
    kept = _labels(output, len(output.replace("...", "")) + batch)
    if len(set(kept)) < len(kept) or not counts.keys() >= set(kept):
        raise ArgumentError(f"einsum: each letter of {output!r} must be new to it, and in an input")
    if len(terms) == 1 and kept and len(kept) == len(counts) and dtype is None:
        return deliver(terms[0].aligned(kept), out)  # a view, as in NumPy
    result = contract("einsum", terms, kept, dtype)
    labels = [*kept, *sorted(counts.keys() - set(kept), key=str)]
    chosen = iterated(terms, labels, layouts.letter(order, "K"))
    return deliver(result.copy_in(tuple(k for k in chosen if k < len(kept))), out, casting)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Tracer:
    factors = [asarray(each) for each in arrays]
    if len(factors) < 2:
        raise ArgumentError("multi_dot needs at least two arrays")
    if len(factors) == 2:
        return dot(factors[0], factors[1], out)
    first, *inner, last = factors
    if {first.ndim, last.ndim} - {1, 2} or any(each.ndim != 2 for each in inner):
        raise np.linalg.LinAlgError("multi_dot needs matrices, or a vector at either end")
    rows = [(1, *first.dims)[-2], *(each.dims[0] for each in (*inner, last))]

    def product(tree: product_order.Tree) -> Tracer:
        return factors[tree] if isinstance(tree, int) else dot(*map(product, tree))

    order = product_order.of_chain(sizes().typical((*rows, (*last.dims, 1)[1])))
    return deliver(product(order), out)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Tracer:
    x, exponent = asarray(a), integer(n, "the exponent")
    if x.ndim < 2 or not sizes().unify(*x.dims[-2:]):
        raise LinAlgError(f"matrix_power needs square matrices, not the shape {shape_text(x)}")
    if exponent < 0:
        x, exponent = asarray(solving.inv(x)), -exponent
    if not exponent:
        row, column = axis_symbols(x.ndim)[-2:]
        return primitives.like(converted(primitives.index(row - column, x.dims) == 0, x.dtype), x)
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = result @ result
        result = result @ x if bit == "1" else result
    return result


@implements(np.trace)
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Tracer:
    return reductions.reduce(np.add, views.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.trace)
def last_trace(x: Any, *, offset: Any = 0, dtype: Any = None) -> Tracer:
    return trace(x, offset, -2, -1, dtype)


@implements(np.kron)
def kron(a: Any, b: Any) -> Tracer:
    rank = max(asarray(a).ndim, asarray(b).ndim)
    x, y = views.with_rank(asarray(a), rank), views.with_rank(asarray(b), rank)
    even, odd = range(0, 2 * rank, 2), range(1, 2 * rank, 2)
    blocks = views.placed(x, even, 2 * rank) * views.placed(y, odd, 2 * rank)
    return primitives.reshape(blocks, list(map(extents.product, zip(x.dims, y.dims))))


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Tracer:
    axes = (axisa, axisb, axisc) if axis is None else listed(axis) * 3
    dtype = common_dtype("cross", [a, b])
    x, y = (views.moveaxis(converted(each, dtype), k, -1) for each, k in zip((a, b), axes))
    if not (sizes().unify(x.dims[-1], 3) and sizes().unify(y.dims[-1], 3)):
        raise ArgumentError("np.cross needs vectors of three elements")
    u, v = views.unstack(x, axis=-1), views.unstack(y, axis=-1)
    parts = [u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)]
    return views.moveaxis(joining.stack(parts, -1).copy(), -1, axes[2])


@implements(np.linalg.cross)
def last_cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Tracer:
    return cross(x1, x2, axis=axis)
