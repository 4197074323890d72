"""Parts of matrices, at places that may follow a loop's counter, and loops over stacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from castwise.frontend.numpy import views
from castwise.frontend.numpy.linalg.elements import adjoint, like, real, shortcut, where
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import I64, DType
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.types import Tensor

_UNBLOCKED = 96
_MANY, _UNBLOCKED_IF_MANY = 16, 320
"""So many matrices fill a device by themselves, and one of this order still fits a cache."""


def block(x: Tracer, row: Index, rows: Index, column: Index, columns: Index) -> Tracer:
    *batch, i, j = axis_symbols(x.ndim)
    return primitives.view(x, (*batch, i + row, j + column), (*x.dims[:-2], rows, columns))


def with_block(x: Tracer, part: Tracer, row: Index, column: Index) -> Tracer:
    *batch, i, j = axis_symbols(x.ndim)
    return primitives.update(x, part, (*batch, i + row, j + column))


def with_zeros(x: Tracer, rows: Index, columns: Index) -> Tracer:
    """One matrix, with so many more rows and columns."""
    shape = (x.dims[0] + rows, x.dims[1] + columns)
    return with_block(primitives.full(shape, 0, x.dtype), x, 0, 0)


def diagonal(x: Tracer) -> Tracer:
    return views.diagonal(x, 0, -2, -1)


def as_row(x: Tracer) -> Tracer:
    return views.expand_dims(x, -2)


def as_column(x: Tracer) -> Tracer:
    return views.expand_dims(x, -1)


def offsets(rows: Index, columns: Index) -> Tracer:
    """How far above the diagonal each element lies."""
    i, j = axis_symbols(2)
    return primitives.index(j - i, (rows, columns))


def counting(length: Index) -> Tracer:
    """A row of the positions along it."""
    return primitives.index(axis_symbols(2)[1], (1, length))


def identity(rows: Index, columns: Index, dtype: DType) -> Tracer:
    ones = where(offsets(rows, columns) == 0, constant(1, dtype), constant(0, dtype))
    return primitives.cast(ones, dtype)


def triangle(x: Tracer, *, lower: bool, unit: bool = False) -> Tracer:
    offset = offsets(*x.dims[-2:])
    return where(offset <= 0 if lower else offset >= 0, where(offset == 0, 1, x) if unit else x, 0)


def hermitian(x: Tracer, *, lower: bool) -> Tracer:
    """The matrix that one triangle of `x` stands for."""
    offset = offsets(*x.dims[-2:])
    mirrored = where(offset < 0 if lower else offset > 0, x, adjoint(x))
    return where(offset == 0, like(real(x), x), mirrored)


def sorted_rows(keys: Tracer, *stacks: Tracer) -> list[Tracer]:
    """Each stack's rows, in the order of the column `keys`. They are few enough to count ranks."""
    n, last = keys.dims[-2], [keys.ndim - 1]
    before = (keys.mT < keys) | (~(keys.mT > keys) & (offsets(n, n) < 0))
    ranks = as_row(primitives.reduce("add", before, last, I64))
    places = counting(n)
    order = as_column(primitives.reduce("add", where(ranks == places.mT, places, 0), last))
    return [primitives.gather(x, order, keys.ndim - 2) for x in stacks]


def stacked(x: Tracer, batch: Shape) -> Tracer:
    return primitives.broadcast(x, (*batch, *x.dims[-2:]))


def batch_of(*stacks: Tracer) -> Shape:
    return sizes().broadcast([each.dims[:-2] for each in stacks])


def exceeds(extent: Index, limit: int) -> bool:
    """One that moves never does, and so gets the plainest loop."""
    return not sizes().moves(extent) and sizes().holds(extent, ">=", limit + 1)


def can_exceed(extent: Index, limit: int) -> bool:
    """One that moves does if its bound does."""
    most = sizes().greatest(extent)
    return most is not None and exceeds(most, limit)


def pays_to_block(order: Index, batch: Shape) -> bool:
    many = exceeds(extents.product(batch), _MANY - 1)
    return exceeds(order, _UNBLOCKED_IF_MANY if many else _UNBLOCKED)


def rounded_up(extent: Index, width: int) -> Index:
    return extents.ceil_div(extent, width) * width


def overlapping(length: Index, width: int) -> tuple[Index, Callable[[Index], Index]]:
    """The count of the runs that cover `length`, and their starts. The last may overlap another."""
    if sizes().holds(length % width, "==", 0):
        return length // width, lambda k: k * width
    return extents.ceil_div(length, width), lambda k: extents.minimum(k * width, length - width)


def with_shortcuts(kind: str, plain: Sequence[Tracer], panel: Tracer) -> list[Tracer]:
    return [shortcut(kind, x, panel, part=k) for k, x in enumerate(plain)]


def each(
    function: Callable[..., Sequence[Tracer]], stacks: Sequence[Tracer], types: Sequence[Tensor]
) -> list[Tracer]:
    """`function` of single matrices, in a loop whose steps are independent.

    The stacks broadcast, and `types` are those of the function's results, which are matrices too.
    """
    batch = batch_of(*stacks)
    count = extents.product(batch)
    if count == 1:
        found = function(*(primitives.reshape(x, x.dims[-2:]) for x in stacks))
        return [primitives.reshape(x, (*batch, *x.dims)) for x in found]
    flat = [primitives.reshape(stacked(x, batch), (count, *x.dims[-2:])) for x in stacks]

    def step(k: Index, *results: Tracer) -> list[Tracer]:
        found = function(*(views.picked(x, 0, k) for x in flat))
        return [primitives.update(r, x, (k, *axis_symbols(2))) for r, x in zip(results, found)]

    blanks = [primitives.full((count, *t.shape), 0, t.dtype) for t in types]
    filled = regions.repeat(count, blanks, step)
    return [primitives.reshape(x, (*batch, *x.dims[1:])) for x in filled]
