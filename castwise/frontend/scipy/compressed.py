"""The three arrays of a sparse matrix, and what is computed from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from castwise.dialects import array
from castwise.errors import ArgumentError
from castwise.frontend.numpy import gathers, views
from castwise.frontend.numpy.parameters import common_dtype, converted
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.digits import with_all_digits
from castwise.frontend.tracing.primitives import asarray, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

PARTS = {
    "csr": ("data", "indices", "indptr"),
    "csc": ("data", "indices", "indptr"),
    "coo": ("data", "row", "col"),
}
"""The attributes that hold each format's arrays."""
TRANSPOSED = {"csr": "csc", "csc": "csr"}


class Stored(NamedTuple):
    """A matrix's arrays, as `PARTS` names them."""

    format: str
    data: Tracer
    first: Tracer
    second: Tracer
    dims: tuple[Index, Index]
    is_converted: bool = False
    """SciPy's own object has other arrays, or has their entries in another order."""

    @staticmethod
    def of(matrix: Any) -> Stored:
        """A copy of a matrix on the host."""
        matrix = matrix if matrix.format in PARTS else matrix.tocsr()
        parts = [asarray(getattr(matrix, name)) for name in PARTS[matrix.format]]
        return Stored.checked(matrix.format, parts, primitives.as_shape(matrix.shape))

    @staticmethod
    def checked(format: str, parts: list[Tracer], dims: Any) -> Stored:
        data, first, second = parts
        if len(dims) != 2 or any(each.ndim != 1 for each in parts):
            raise ArgumentError("a sparse matrix needs a shape of two extents, and three vectors")
        length = data.dims[0] if format == "coo" else dims[format == "csc"] + 1
        if not (
            sizes().unify(data.dims[0], first.dims[0]) and sizes().unify(second.dims[0], length)
        ):
            raise ArgumentError(f"the lengths of {', '.join(PARTS[format])} do not fit together")
        return Stored(format, data, first, second, dims)

    @property
    def arrays(self) -> dict[str, Tracer]:
        return dict(zip(PARTS[self.format], (self.data, self.first, self.second)))

    def with_data(self, data: Tracer) -> Stored:
        """It shares no memory with this one."""
        return self._replace(data=data.copy(), first=self.first.copy(), second=self.second.copy())

    def transposed(self) -> Stored:
        if self.format == "coo":
            return self._replace(first=self.second, second=self.first, dims=self.dims[::-1])
        return self._replace(format=TRANSPOSED[self.format], dims=self.dims[::-1])

    def coordinates(self) -> tuple[Tracer, Tracer]:
        """The row and the column of each value. One of them is outside for a value in no row."""
        if self.format == "coo":
            return _positions(self.first), _positions(self.second)
        starts = _positions(self.second)
        marks = primitives.scatter(
            "add",
            primitives.full(self.data.dims, 0, starts.dtype),
            primitives.full(starts.dims, 1, starts.dtype),
            starts,
            0,
        )
        both = primitives.scan("add", marks, 0) - 1, _positions(self.first)
        return both if self.format == "csr" else both[::-1]

    def times(self, other: Any) -> Tracer:
        x = asarray(other)
        if x.ndim not in (1, 2) or not sizes().unify(self.dims[1], x.dims[0]):
            shapes = f"{sizes().shown(self.dims)} and {sizes().shown(x.dims)}"
            raise ArgumentError(f"a sparse product cannot take the shapes {shapes}")
        dtype = dtypes.wide(common_dtype("matmul", [self.data, x]))
        return with_all_digits(self._product, converted(self.data, dtype), converted(x, dtype))[0]

    def _product(self, data: Tracer, x: Tracer) -> list[Tracer]:
        shape = sizes().resolve_all((self.dims[0], *x.dims[1:]))
        if 0 in (*data.dims, *x.dims, *shape):
            return [primitives.full(shape, 0, x.dtype)]
        if self.format == "coo":
            rows, columns = self.coordinates()
            terms = views.placed(data, [0], x.ndim) * gathers.lookup(x, columns)
            zeros = primitives.full(shape, 0, x.dtype)
            return [primitives.scatter("add", zeros, terms, views.placed(rows, [0], x.ndim), 0)]
        nodes = [each.node for each in (data, _positions(self.first), _positions(self.second), x)]
        tensor, transposed = Tensor(x.dtype, shape), self.format == "csc"
        return [Tracer(current().add(array.SparseProductOp, nodes, tensor, transposed=transposed))]

    def gathered(self, length: Index, place: Callable[[Any, Any], Any]) -> Tracer:
        """The sums of the values for which `place(row, column)` is the same."""
        rows, columns = (converted(each, I64) for each in self.coordinates())
        inside = (rows < primitives.index(self.dims[0])) & (
            columns < primitives.index(self.dims[1])
        )
        zeros = primitives.full([length], 0, self.data.dtype)
        return primitives.scatter(
            "add", zeros, self.data, np.where(inside, place(rows, columns), -1), 0
        )


def _positions(x: Tracer) -> Tracer:
    return x if x.dtype in (I32, I64) else converted(x, I64)
