"""What the traced function gets in place of an array."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from castwise.errors import AttributeMissingError, DTypeError, PlainArrayError, TraceError
from castwise.frontend.python.stand_ins import StandIn
from castwise.frontend.tracing import aliasing, context, layouts, standard
from castwise.frontend.tracing.aliasing import Cell, Path, ViewStep
from castwise.frontend.tracing.constants import captured
from castwise.frontend.tracing.dispatch import call_function, call_ufunc
from castwise.frontend.tracing.folding import fold, fold_for_python
from castwise.frontend.tracing.graph import Node
from castwise.frontend.tracing.layouts import Layout, Order
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.numbers import number_of
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import DType
from castwise.ir.extents import Shape
from castwise.ir.types import Tensor

LIKE_FUNCTIONS = frozenset(
    """all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot max
    mean min nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take
    trace var""".split()  # noqa: SIM905
)
"""Methods that take the arguments of the function of their name."""

AS_NUMBER = (
    "a traced array has no value yet, and this needs it as a Python number; keep it an array, "
    "as with np.exp for math.exp, or pass it as a Python int or float"
)
_AS_TRUTH = (
    "a traced array has no value yet, and castwise cannot follow the test of it here, as in a "
    "generator, a library or a function without source; write a plain "
    "`if` statement, or np.where(condition, a, b)"
)
_AS_ARRAY = (
    "a traced array has no values yet, so it cannot become a NumPy array or be stored in one; "
    "to store it, pass the other array as an argument, and in place of a function that needs "
    "its values, write the formula with NumPy's own or call that function outside"
)


def _in_place(ufunc: np.ufunc) -> Callable[[Tracer, Any], Any]:
    # A NumPy scalar is immutable, so `total += x` makes a new one.
    return lambda self, other: ufunc(self, other, **({} if self.scalar else {"out": (self,)}))


def _conversion(convert: Callable[[Any], Any], message: str) -> Callable[[Tracer], Any]:
    return lambda self: convert(self.forced(message))


class Tracer(NDArrayOperatorsMixin, StandIn):
    """`Tracer(node)` is a new array. `through` makes a view, which shares its memory."""

    __slots__ = ("_seen", "_tensor", "cell", "path", "scalar", "writable")
    is_array = True
    """False for what stands for a list, of which `np.asarray` makes a new array."""

    def __init__(self, node: Node, order: Order = ()) -> None:
        self.cell = Cell(context.current(), node, order if order != (*range(len(order)),) else ())
        self.path: Path = ()
        self.writable = True
        self.scalar = not node.type.shape
        """Whether NumPy would give a scalar here, and not an array without axes."""
        self._tensor = node.type
        self._seen: tuple[Node, Node] | None = None

    def through(self, step: ViewStep, tensor: Tensor, *, writable: bool = True) -> Tracer:
        view = Tracer(self.cell.node)
        # A NumPy scalar is immutable, so its views are views of a copy.
        source = self.copy() if self.scalar else self
        view.cell, view.path, view._tensor = source.cell, aliasing.extend(source.path, step), tensor
        view.writable, view.scalar = self.writable and writable, False
        return view

    @property
    def node(self) -> Node:
        """The present content."""
        if self.cell.trace is not context.THREAD.trace:
            self._adopt()
        cell = self.cell
        cell.last_read = cell.trace.ops
        content = cell.content
        if not self.path:
            return content
        if self._seen is None or self._seen[0] is not content or not self._seen[1].region.open:
            self._seen = cell.node, aliasing.read(cell, self.path)
        return self._seen[1]

    def _adopt(self) -> None:
        """Moves a constant that outlived its trace, as in a memo, into the running trace."""
        trace = context.current()
        with trace.outermost():
            node, order = captured(trace, self.forced()), layouts.of_copy(self.layout)
            self.cell, self.path = Cell(trace, node, order), ()
        self._tensor, self.writable = node.type, False

    def _library(self) -> Library:
        return (context.THREAD.trace or self.cell.trace).library

    @property
    def known(self) -> bool:
        return self.cell.node.known and aliasing.Chosen not in map(type, self.path)

    @property
    def imitated(self) -> type:
        return self.dtype.type if self.scalar else np.ndarray

    def forced(self, message: str | None = None) -> NDArray[Any]:
        """`message` is for the error, where something else than a NumPy array is wanted."""
        trace = self.cell.trace
        if not self.known:
            if trace is not context.THREAD.trace:
                raise context.escaped()
            raise PlainArrayError(_AS_ARRAY) if message is None else TraceError(message)
        with context.recording(trace):
            values = (fold if message is None else fold_for_python)(trace, self.node)
        with context.recording(None):
            return layouts.arranged(values, layouts.of_ufunc([self.layout], self.ndim))

    @property
    def dims(self) -> Shape:
        """The shape in named sizes. Unlike `shape`, reading it ties the trace to no size."""
        if context.THREAD.trace not in (self.cell.trace, None):
            self._adopt()
        return self.cell.trace.symbols.resolve_all(self._tensor.shape)

    @property
    def dtype(self) -> DType:
        return self._tensor.dtype

    @property
    def ndim(self) -> int:
        return len(self._tensor.shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        """Ints, but a `DeviceNumber` for an extent that moves."""
        return tuple(number_of(extent, self.cell.trace) for extent in self.dims)

    @shape.setter
    def shape(self, shape: Any) -> None:
        if self.scalar or not self.is_array:
            raise AttributeMissingError(f"the shape of a {self.imitated.__name__} cannot be set")
        view, trace = self.reshape(shape), context.current()
        if view.cell is not self.cell:
            raise AttributeMissingError("this shape needs a copy; write x = x.reshape(...)")
        if self.cell.region is not trace.graph.region:
            trace.need_certainty("this sets the shape of an older array")
        self.path, self._tensor, self._seen = view.path, view._tensor, None
        trace.reshaped.append(self)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        return self.size * self.itemsize

    @property
    def layout(self) -> Layout:
        """Like `dims`, it ties the trace to no size."""
        return aliasing.layout(self.cell, self.path)

    @property
    def is_plain(self) -> bool:
        """A quick test that implies C order without gaps."""
        return not (self.path or self.cell.order or self.cell.strides)

    @property
    def flags(self) -> Any:
        return self.layout.flags(self.writable)

    def __len__(self) -> int:
        if not self.ndim:
            raise DTypeError("an array without axes has no len(), and cannot be iterated over")
        dims = self.dims
        return self.cell.trace.symbols.reveal(dims[:1])[0]

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1 and self.known and dtypes.is_integer(self.dtype):
            return iter(self.forced())  # `for i in np.arange(n)` counts
        dims = self.dims
        count = self.cell.trace.symbols.pin(dims[0]) if dims else len(self)
        return (self[k] for k in range(count))

    def __repr__(self) -> str:
        shape = self.cell.trace.symbols.shown(self._tensor.shape)
        return f"<traced {self.dtype.name} array of shape {shape}>"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call_function(function, arguments, options)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return standard.namespace(api_version)

    device = standard.TRACED_DEVICE

    def to_device(self, device: Any, /, *, stream: Any = None) -> Tracer:
        """A compiled function runs on one device, so nothing moves."""
        standard.check_no_stream(stream)
        return self

    def __getitem__(self, key: Any) -> Any:
        if context.THREAD.trace is None:
            return self.forced()[key]
        return self._library()[np.ndarray.__getitem__](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.scalar and sys._getframe(1).f_globals.get("__name__", "").startswith("scipy."):
            self.scalar = False  # it follows the array API, in which this is a writable array
        self._library()[np.ndarray.__setitem__](self, key, value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.forced(), dtype, copy=copy)

    __bool__ = _conversion(bool, _AS_TRUTH)
    __int__, __float__ = _conversion(int, AS_NUMBER), _conversion(float, AS_NUMBER)
    __complex__ = _conversion(complex, AS_NUMBER)
    __index__ = _conversion(operator.index, AS_NUMBER)
    tolist = _conversion(np.ndarray.tolist, AS_NUMBER)

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ifloordiv__, __imod__ = _in_place(np.floor_divide), _in_place(np.remainder)
    __ilshift__, __irshift__ = _in_place(np.left_shift), _in_place(np.right_shift)
    __iand__, __ior__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or)
    __ixor__ = _in_place(np.bitwise_xor)

    def _power(self, exponent: Any, **out: Any) -> Any:
        # NumPy's operator takes these short cuts, which differ from np.power in dtype and at -inf.
        if type(exponent) is int and exponent == 2:
            return np.square(self, **out)
        roots = dtypes.is_inexact(self.dtype) and not dtypes.is_bfloat16(self.dtype)
        if roots and type(exponent) is float and exponent == 0.5:
            return np.sqrt(self, **out)
        if dtypes.is_inexact(self.dtype) and type(exponent) is int and exponent == -1:
            return np.reciprocal(self, **out)
        return np.power(self, exponent, **out)

    def __pow__(self, exponent: Any) -> Any:
        return self._power(exponent)

    def __ipow__(self, exponent: Any) -> Any:
        return self._power(exponent, **({} if self.scalar else {"out": (self,)}))

    def item(self, *position: Any) -> Any:
        if self.known or context.THREAD.trace is None:
            return self.forced(AS_NUMBER).item(*position)
        return self._library()[np.ndarray.item](self, *position)

    def __round__(self, digits: int | None = None) -> Any:
        return np.round(self, digits) if digits is not None else np.rint(self).astype(np.int64)

    def __hash__(self) -> int:
        return hash(self.forced(AS_NUMBER)[()])

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def copy(self, order: Any = "C") -> Tracer:
        letter = layouts.letter(order, "C")
        return self.copy_in(() if letter == "C" else layouts.of_copy(self.layout, letter))

    def copy_in(self, order: Order) -> Tracer:
        copy = Tracer(self.node, order)
        copy.scalar = self.scalar
        return copy

    def __deepcopy__(self, memo: object = None) -> Tracer:
        return self.copy("K")

    __copy__ = __deepcopy__

    def astype(self, dtype: Any, *arguments: Any, **options: Any) -> Tracer:
        result: Tracer = self._library()[np.ndarray.astype](self, dtype, *arguments, **options)
        return result

    def view(self, *arguments: Any, **options: Any) -> Tracer:
        result: Tracer = self._library()[np.ndarray.view](self, *arguments, **options)
        return result

    def sort(self, *arguments: Any, **options: Any) -> None:
        self._library()[np.ndarray.sort](self, *arguments, **options)

    def partition(self, *arguments: Any, **options: Any) -> None:
        self._library()[np.ndarray.partition](self, *arguments, **options)

    def fill(self, value: Any) -> None:
        self[...] = value

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return call_function(np.reshape, (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> Any:
        return call_function(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def flatten(self, order: Any = "C") -> Any:
        return call_function(np.ravel, (self, order), {}).copy()

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return call_function(np.clip, (self, min, max, out), options)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Any:
        return call_function(np.compress, (condition, self, axis, out), {})

    def conj(self) -> Any:
        return np.conjugate(self) if dtypes.is_complex(self.dtype) else self

    conjugate = conj

    T = property(transpose)
    flat = property(lambda self: Flat(self))
    real = property(np.real, lambda self, value: np.real(self).fill(value))
    imag = property(np.imag, lambda self, value: np.imag(self).fill(value))

    @property
    def mT(self) -> Tracer:
        swapped: Tracer = np.swapaxes(self, -1, -2)  # type: ignore[assignment]
        return swapped

    def __getattr__(self, name: str) -> Any:
        if name in LIKE_FUNCTIONS:
            return lambda *given, **options: call_function(
                getattr(np, name), (self, *given), options
            )
        if name.startswith("_"):
            raise AttributeError(name)
        remedy = "; use it outside the compiled function" * hasattr(np.ndarray, name)
        raise AttributeMissingError(f"a traced array has no attribute {name!r}{remedy}")


class Flat(StandIn):
    """`x.flat`."""

    def __init__(self, array: Tracer) -> None:
        self._array = array
        self.count = extents.product(array.dims)

    @property
    def known(self) -> bool:
        return self._array.known

    def forced(self) -> Any:
        return self._array.forced().flat

    @property
    def imitated(self) -> type:
        return np.flatiter

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(context.current().symbols.pin(self.count)))

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        flat = self._array.flatten()
        flat[key] = value
        self._array[...] = flat.reshape(self._array.dims)
