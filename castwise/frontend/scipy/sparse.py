"""What the traced code gets in place of a sparse matrix or array, and its products."""

from __future__ import annotations

import copy
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from castwise.errors import TraceError, UnknownFunctionError
from castwise.frontend.numpy import gathers
from castwise.frontend.numpy.on_data import are_constants
from castwise.frontend.numpy.parameters import axis_of
from castwise.frontend.python.stand_ins import StandIn, is_stand_in
from castwise.frontend.scipy.compressed import PARTS, TRANSPOSED, Stored
from castwise.frontend.scipy.names import is_scipys, is_sparse_class
from castwise.frontend.scipy.twins import Twin
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.numbers import number_of
from castwise.frontend.tracing.primitives import asarray, sizes
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL, F64, I64, DType

LIBRARY = Library()
implements = LIBRARY.implements

_ATTRIBUTES = ("data", "indices", "indptr", "coords", "offsets", "rows")
"""Those that an instance has and its class lacks."""
_CHANGING = """
    eliminate_zeros imul itruediv prune resize setdiag setitem sort_indices sum_duplicates
""".split()  # noqa: SIM905


def is_sparse(value: Any) -> bool:
    """Whether it is SciPy's own sparse matrix or array, with two axes."""
    return is_sparse_class(type(value)) and value.ndim == 2


def traced_if_sparse(value: Any) -> Any:
    """For a matrix that the traced code has made on the host."""
    return SparseTracer(type(value), Twin.of(value)) if is_sparse(value) else value


def _forced(value: Any) -> Any:
    return value.forced() if is_stand_in(value) else value


def _left_to_scipy(function: Callable[..., Any], *, swap: bool = False) -> Callable[..., Any]:
    def method(self: SparseTracer, *others: Any) -> Any:
        given = [self.on_host(function.__name__, *others), *map(_forced, others)]
        result = function(*(given[::-1] if swap else given))
        return self if result is given[0] else result

    return method


class SparseTracer(StandIn):
    """Its arrays are inputs of the program, so new values and a new pattern need no new trace."""

    __array_ufunc__ = None  # so that an array on the left of an operator gives way
    _kind: type
    _twin: Twin

    def __init__(self, kind: type, twin: Twin) -> None:
        vars(self).update(_kind=kind, _twin=twin)

    @property
    def imitated(self) -> type:
        return self._kind

    @property
    def known(self) -> bool:
        return self._twin.can_be_made

    def forced(self) -> Any:
        if not self.known:
            raise TraceError(
                "this sparse matrix has traced values, so it can only be scaled, transposed, "
                "summed, made dense, or multiplied by a dense array"
            )
        return self._twin.matrix()

    def on_host(self, name: str, *others: Any) -> Any:
        known = all(each.known for each in (self, *others) if is_stand_in(each))
        if not known or (name in _CHANGING and self._twin.family.has_lent_arrays):
            raise UnknownFunctionError.of(f"scipy.sparse.{self._kind.__name__}.{name}")
        return self.forced()

    @property
    def stored(self) -> Stored:
        return self._twin.stored

    def _derived(
        self, stored: Callable[[Stored], Stored], real: Callable[..., Any] | None, format: str = ""
    ) -> Any:
        """`real` makes the same of SciPy's own object, if SciPy can."""
        twin, name = self._twin, (format or self.format) + self._kind.__name__[3:]
        if real and twin.made is not None:
            return real(twin.matrix())
        derived = Twin(stored(self.stored), real, twin if real else None)
        return SparseTracer(getattr(sys.modules["scipy.sparse"], name), derived)

    ndim = 2

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(number_of(extent) for extent in sizes().resolve_all(self.stored.dims))

    @property
    def dtype(self) -> DType:
        return self.stored.data.dtype

    @property
    def format(self) -> str:
        return str(self._kind.__name__[:3])

    @property
    def T(self) -> Any:
        format = TRANSPOSED.get(self.format, "")
        return self._derived(Stored.transposed, operator.attrgetter("T"), format)

    @property
    def _is_matrix(self) -> bool:
        """Then `*` is the matrix product."""
        return bool(self._kind.__name__.endswith("matrix"))

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        if axes is not None:
            return self.on_host("transpose").transpose(axes, copy)
        return self.T.copy() if copy else self.T

    def asformat(self, format: str | None, copy: bool = False) -> Any:
        """The arrays stay as they are, since a product can take any of the three."""
        if format in (None, self.format):
            return self.copy() if copy else self
        if format not in PARTS or self.dtype == BOOL:  # SciPy joins repeated entries by "or"
            return self.on_host(f"to{format}").asformat(format, copy)

        def converted(stored: Stored) -> Stored:
            shares = format == "coo" and not copy
            return (stored if shares else stored.with_data(stored.data))._replace(is_converted=True)

        return self._derived(converted, lambda matrix: matrix.asformat(format, copy), format)

    def _with_data(self, change: Callable[[Any], Any], *, on_host: bool = True) -> Any:
        """`change` takes the values, or SciPy's whole matrix."""
        return self._derived(lambda s: s.with_data(change(s.data)), change if on_host else None)

    def copy(self) -> Any:
        return self._with_data(lambda x: x.copy())

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __copy__(self) -> Any:
        return self._derived(lambda stored: stored, copy.copy)

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Any:
        if self.dtype == dtype:
            return self.copy() if copy else self
        if np.dtype(dtype) == BOOL:  # SciPy joins repeated entries by "or"
            return self.on_host("astype").astype(dtype, casting)

        def converted(stored: Stored) -> Stored:  # SciPy sorts the entries
            data = stored.data.astype(dtype, casting=casting)
            return stored.with_data(data)._replace(is_converted=True)

        return self._derived(converted, lambda matrix: matrix.astype(dtype, casting))

    def conjugate(self, copy: bool = True) -> Any:
        if self.dtype.kind != "c":
            return self.copy() if copy else self
        return self._with_data(lambda x: x.conj())

    conj = conjugate

    def __neg__(self) -> Any:
        return self._with_data(operator.neg)

    def _scaled(self, factor: Any) -> Any:
        def change(x: Any) -> Any:
            return x * (factor if isinstance(x, Tracer) else _forced(factor))

        if not is_stand_in(factor):
            return self._with_data(change)
        return self._with_data(change, on_host=factor.known and self._twin.made is None)

    def __imul__(self, other: Any) -> Any:
        if not (_is_scalar(other) and self._twin.has_scipys_arrays):
            return _left_to_scipy(operator.imul)(self, other)
        data = self.stored.data
        data *= other
        return self

    def __itruediv__(self, other: Any) -> Any:
        if _is_scalar(other):
            return self.__imul__(1.0 / other)
        return _left_to_scipy(operator.itruediv)(self, other)

    def __truediv__(self, other: Any) -> Any:
        if _is_scalar(other):
            widens = primitives.mode().name == "numpy" and np.can_cast(self.dtype, F64)
            return (self.astype(F64, copy=False) if widens else self) * (1 / other)
        return _left_to_scipy(operator.truediv)(self, other)

    def __mul__(self, other: Any) -> Any:
        if _is_scalar(other):
            return self._scaled(other)
        return self @ other if self._is_matrix else _left_to_scipy(operator.mul)(self, other)

    def __rmul__(self, other: Any) -> Any:
        return (
            self.__rmatmul__(other) if self._is_matrix and not _is_scalar(other) else self * other
        )

    def __matmul__(self, other: Any) -> Any:
        if type(other) is SparseTracer or is_scipys(type(other)):
            return _left_to_scipy(operator.matmul)(self, other)
        return self.stored.times(other)

    def __rmatmul__(self, other: Any) -> Any:
        if is_scipys(type(other)):
            return _left_to_scipy(operator.matmul, swap=True)(self, other)
        return self.stored.transposed().times(asarray(other).T).T

    def dot(self, other: Any) -> Any:
        return self * other if _is_scalar(other) else self @ other

    def sum(self, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        """A sparse matrix gives an `np.matrix` along an axis, which only the host can hold."""
        if (self._is_matrix and axis is not None) or dtype is not None or out is not None:
            return self.on_host("sum", out).sum(axis, dtype, out)
        stored = (
            self.stored.transposed() if axis is not None and axis_of(axis, 2) == 0 else self.stored
        )
        exact = I64 if self.dtype == BOOL else np.sum(np.zeros(0, self.dtype)).dtype
        totals = stored.times(primitives.full(stored.dims[1:], 1, exact))
        return np.sum(totals) if axis is None else totals

    def diagonal(self, k: Any = 0) -> Tracer:
        stored, offset = self.stored, primitives.integer(k, "k")
        rows, columns = stored.dims[0] + min(offset, 0), stored.dims[1] - max(offset, 0)
        length = sizes().larger(sizes().smaller(rows, columns), 0)
        return stored.gathered(length, lambda i, j: np.where(j - i == offset, np.minimum(i, j), -1))

    def toarray(self, order: Any = None, out: Any = None) -> Any:
        if out is not None:
            return self.on_host("toarray", out).toarray(order, out)
        stored = self.stored
        rows, columns = stored.dims
        flat = stored.gathered(rows * columns, lambda i, j: i * primitives.index(columns) + j)
        return primitives.reshape(flat, stored.dims).copy(order or "CF"[self.format == "csc"])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not (hasattr(self._kind, name) or name in _ATTRIBUTES):
            raise AttributeError(f"{self._kind.__name__!r} object has no attribute {name!r}")
        if self._twin.has_scipys_arrays:
            if name in self.stored.arrays:
                self._twin.family.has_lent_arrays = True
                return self.stored.arrays[name]
            if name in ("nnz", "size"):
                return self.stored.data.shape[0]
        if name.startswith("to") and name[2:] in (self.format, *PARTS):
            return functools.partial(self.asformat, name[2:])
        if not callable(getattr(self._kind, name, None)):
            return getattr(self.on_host(name), name)

        def method(*args: Any, **kwargs: Any) -> Any:
            matrix = self.on_host(name, *args, *kwargs.values())
            return getattr(matrix, name)(*map(_forced, args), **kwargs)

        return method

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ATTRIBUTES and value is getattr(self, name):  # as after `matrix.data *= 2`
            return
        if not self.known or (is_stand_in(value) and not value.known):
            raise TraceError(f"a sparse matrix's {name} cannot be replaced here; write into it")
        setattr(self.forced(), name, np.array(value.forced()) if is_stand_in(value) else value)

    def __repr__(self) -> str:
        return f"<traced {self._kind.__name__}>"

    __add__, __radd__ = _left_to_scipy(operator.add), _left_to_scipy(operator.add, swap=True)
    __sub__, __rsub__ = _left_to_scipy(operator.sub), _left_to_scipy(operator.sub, swap=True)
    __pow__, __abs__ = _left_to_scipy(operator.pow), _left_to_scipy(operator.abs)
    __lt__, __le__ = _left_to_scipy(operator.lt), _left_to_scipy(operator.le)
    __gt__, __ge__ = _left_to_scipy(operator.gt), _left_to_scipy(operator.ge)
    __eq__, __ne__ = _left_to_scipy(operator.eq), _left_to_scipy(operator.ne)
    __getitem__, __setitem__ = _left_to_scipy(operator.getitem), _left_to_scipy(operator.setitem)
    __iter__, __bool__ = _left_to_scipy(iter), _left_to_scipy(bool)
    __hash__ = object.__hash__


def _is_scalar(value: Any) -> bool:
    return is_number(value) or (is_stand_in(value) and getattr(value, "ndim", 0) == 0)


@implements("scipy.sparse.issparse")
def issparse(x: Any) -> bool:
    return type(x) is SparseTracer


def _constructor(name: str) -> None:
    @implements(f"scipy.sparse.{name}")
    def construct(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Any:
        """From `(data, indices, indptr)`, or from `(data, (row, col))`."""
        format, kind = name.partition("_")[0], getattr(sys.modules["scipy.sparse"], name)
        known = are_constants(arg1)
        shares = type(arg1) is tuple and len(arg1) == 3 - (format == "coo") and not copy
        if known and shares and isinstance(arg1[0], Tracer) and dtype in (None, arg1[0].dtype):
            arg1[0].cell.copied_for = f"{name} that was made from this constant array"
        if type(arg1) is not tuple or shape is None or known:
            raise TraceError(
                f"scipy.sparse.{name} can be compiled from a tuple of arrays, with its shape"
            )
        data, *where = arg1 if len(arg1) == 3 else (arg1[0], *arg1[1])
        data = asarray(data)
        parts = [data.astype(dtype or data.dtype, copy=copy), *map(gathers.integers, where)]
        if len(arg1) == 2 and format != "coo" and parts[0].dtype == BOOL:
            raise TraceError(f"scipy.sparse.{name} would join repeated bools; give it numbers")
        stored = Stored.checked(
            format if len(arg1) == 3 else "coo", parts, primitives.as_shape(shape)
        )
        for places, extent in zip(parts[1:], stored.dims) if stored.format == "coo" else ():
            outside = (places < 0) | (places >= primitives.index(extent))
            primitives.check(outside, ValueError, "an index lies outside the sparse matrix")
        if stored.format != "coo":
            primitives.check(parts[2][0] != 0, ValueError, "indptr must start with 0")
        if stored.format != format:
            stored = stored.with_data(stored.data)._replace(is_converted=True)
        return SparseTracer(kind, Twin(stored))


for _format in PARTS:
    _constructor(f"{_format}_array")
    _constructor(f"{_format}_matrix")
