"""`cw.Array` and `cw.asarray`: data that stays on a device."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from castwise.api import eager
from castwise.api.array import lost_writes
from castwise.api.array.standard import StandardMethods
from castwise.api.eager import batches, forms
from castwise.api.eager.batches import LazyArray, record
from castwise.api.eager.forecasts import Kind
from castwise.api.eager.forms import NUMBERS
from castwise.backends.storage import Storage
from castwise.errors import ArgumentError, AttributeMissingError, DTypeError, Error, IndexingError
from castwise.frontend.python import trees
from castwise.frontend.tracing.operands import host_array
from castwise.ir.dtypes import DType
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import WRITING, DeviceArray
from castwise.runtime.interchange import from_pyopencl, is_pyopencl, to_pyopencl
from castwise.runtime.rectangles import Rectangle
from castwise.runtime.selection import select_device

_PROPERTIES = ("T", "mT", "real", "imag")
_METHODS = frozenset(
    """
    all any argmax argmin argpartition argsort astype clip compress conj conjugate cumprod cumsum
    diagonal dot flatten max mean min nonzero prod put ravel repeat reshape round squeeze std sum
    swapaxes take trace transpose var view
    """.split()  # noqa: SIM905
)
_NEED_NO_DATA = (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj)
_RUN_TIME: dict[Any, dict[str, Any]] = {
    **{each: {"numbers": NUMBERS} for each in (np.where, np.clip, "clip", np.full_like)},
    **{
        each: {"numbers": NUMBERS, "extents": True}
        for each in (np.reshape, "reshape", np.broadcast_to)
    },
}
"""The functions, and by name the methods, whose ints are values or extents, and never axes."""
_MARGIN = 4
_NO_BYTES = np.dtype([])
_frame = sys._getframe
_EXPORTS = (np.save, np.savez, np.savez_compressed, np.savetxt, np.array2string, np.array_str)


@functools.cache
def _form_of(ufunc: np.ufunc) -> forms.Form:
    return forms.of_operands(ufunc, ufunc.nin)


def _operator(ufunc: np.ufunc, *, reflected: bool = False) -> Callable[[Array, Any], Any]:
    """Spares the commonest operators NumPy's dispatch, which takes as long as recording them."""
    form, name = _form_of(ufunc), {"divide": "truediv", "subtract": "sub", "multiply": "mul"}
    usual = getattr(
        NDArrayOperatorsMixin, f"__{'r' * reflected}{name.get(ufunc.__name__, 'add')}__"
    )

    def method(self: Array, other: Any) -> Any:
        try:
            result = record(Array, form, (other, self) if reflected else (self, other), _frame(1))
        except Error as error:
            raise eager.for_the_user(error) from error.__cause__
        return usual(self, other) if result is None else result

    return method


def _reflected(ufunc: np.ufunc) -> Callable[[Array, Any], Any]:
    return _operator(ufunc, reflected=True)


def _in_place(ufunc: np.ufunc) -> Callable[[Array, Any], Any]:
    # A NumPy scalar is immutable, so `total += x` makes a new one.
    return lambda self, other: ufunc(self, other, **({} if self._scalar else {"out": (self,)}))


class Array(StandardMethods, NDArrayOperatorsMixin, LazyArray):
    """An array on a device, made by `cw.asarray` or a compiled function.

    Operators, indexing and NumPy's functions run on the device, fused when a value is needed.
    `np.asarray(a)` copies to the host.
    """

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._facts().shape

    @property
    def dtype(self) -> DType:
        return self._facts().dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that it takes on the device."""
        return self._facts().nbytes

    @property
    def device(self) -> Device:
        return self._facts().device

    def _facts(self) -> Kind | DeviceData:
        """Has its shape, dtype and device, and computes nothing."""
        return self._data if self._batch is None else self._kind

    def block_until_ready(self) -> Self:
        """Waits until the device has computed this array, and all that this thread asked before."""
        batches.run_own()
        self._data.device.finish()
        return self

    def copy(self) -> Array:
        if self._batch is not None:
            return _eagerly(_call_method, (self, "copy"), {})  # type: ignore[no-any-return]
        return Array(self._data.part(0, self.shape), self._scalar)

    def to_pyopencl(self) -> Any:
        """A `pyopencl.array.Array` on the same buffer. Each sees what is written to the other."""
        with WRITING:
            batches.run_readers_of(self._data)
            self._data = self._data.stored_as(Storage(self.dtype), "the array")
            return to_pyopencl(self._data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a cw.Array cannot come to the host without a copy")
        return np.asarray(self._data.download(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs:
            try:
                if (result := record(Array, _form_of(ufunc), inputs, _frame(1))) is not None:
                    return result
            except Error as error:
                raise eager.for_the_user(error) from error.__cause__
        for value in (*inputs, *kwargs.get("out", ())):
            if hasattr(value, "__array_ufunc__") and not isinstance(value, Array | np.ndarray):
                return NotImplemented
        if method != "__call__":
            return _eagerly(getattr(ufunc, method), inputs, kwargs)
        inputs = tuple([host_array(x) if isinstance(x, list | tuple) else x for x in inputs])
        if list(kwargs) == ["out"] and len(out := kwargs["out"]) == 1:
            with WRITING:
                if _takes_a_new_value(out[0]) and eager.update(Array, ufunc, inputs, out[0]):
                    return out[0]
        return _eagerly(ufunc, inputs, kwargs, NUMBERS)

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        if not all(issubclass(kind, Array | np.ndarray) for kind in types):
            return NotImplemented
        if function in _NEED_NO_DATA:
            args, kwargs = trees.map_leaves(_outline, (args, kwargs))
            return function(*args, **kwargs)
        if function in _EXPORTS:
            args, kwargs = trees.map_leaves(_on_host, (args, kwargs))
            return function(*args, **kwargs)
        result = _eagerly(function, args, kwargs, **_RUN_TIME.get(function, {}))
        lost_writes.note_views(function, args, kwargs, result)
        return result

    def __getattr__(self, name: str) -> Any:
        if name == "_data":
            return self._computed()
        if name in _PROPERTIES:
            result = _eagerly(getattr, (self, name), {})
            lost_writes.note_views(name, (self,), {}, result)
            return result
        if name in _METHODS:
            return functools.partial(_method, self, name)
        raise AttributeMissingError(
            f"a cw.Array has no attribute {name!r}; np.asarray(a) gives a NumPy array"
        )

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_PROPERTIES, *_METHODS]

    def __getitem__(self, key: Any) -> Array:
        if _is_basic(key):
            with _as_index_errors():
                shape = np.empty(self.shape, _NO_BYTES)[key].shape
            if shape or any(part is ... for part in _parts(key)):
                return _View(self, key, shape)
        selected = self._select(key)
        selected._scalar = not selected.shape
        return selected

    def _select(self, key: Any) -> Array:
        """A copy, for which a new position builds nothing."""
        if (place := _place_of(self, key)) and place.is_contiguous:
            return Array(self._data.part(place.start, place.shape), scalar=False)
        moves = _is_basic(key) and not _is_margin(key)
        selected: Array = _eagerly(operator.getitem, (self, _parts(key)), {}, extents=moves)
        selected._scalar = False
        return selected

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, list | tuple):
            value = host_array(value)
        lost_writes.with_operands(value, _Stale.mark, self._store, key, value)

    def _store(self, key: Any, value: Any, *, checked: bool = False) -> None:
        """A small part is computed apart and copied in, so a loop over positions builds once."""
        with WRITING:
            owner, keys = self._origin()
            data, place = owner._data, _place_of(owner, *keys, key)
            if place and not (place.is_contiguous or 2 * place.cost <= math.prod(data.shape)):
                place = None
            if not checked:
                self._check_reach(key if _is_basic(key) else ...)
            part = Array(data.blank(place.shape) if place else self._data, scalar=False)
            _eagerly(operator.setitem, (part, ... if place else _parts(key), value), {}, NUMBERS)
            if place:
                owner._put(place, part._data)
            else:
                self._replace(part._data)

    def _assign_part(self, key: tuple[slice, ...], values: DeviceData | NDArray[Any]) -> None:
        owner, keys = self._origin()
        self._check_reach(key)
        if _place_of(owner, *keys, key):
            super()._assign_part(key, values)
        elif place := _place_of(self, key):  # it is a view that runs backwards
            self._replace(self._data.with_part(place, self._uploaded(values)))

    def _put(self, place: Rectangle, values: DeviceData) -> None:
        with WRITING:
            batches.run_readers_of(self._data)
            super()._put(place, values)
            self._writes += 1

    def _write(self, values: DeviceData) -> None:
        self._check_reach(...)
        self._replace(values)

    def _check_reach(self, key: Any) -> None:
        owner, keys = self._origin()
        lost_writes.check(owner, (*keys, key))

    def _replace(self, values: DeviceData) -> None:
        with WRITING:
            DeviceArray._write(self, values)
            self._writes += 1

    __add__, __radd__ = _operator(np.add), _reflected(np.add)
    __sub__, __rsub__ = _operator(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _operator(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _operator(np.divide), _reflected(np.divide)

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ifloordiv__, __imod__ = _in_place(np.floor_divide), _in_place(np.remainder)
    __ilshift__, __irshift__ = _in_place(np.left_shift), _in_place(np.right_shift)
    __iand__, __ior__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or)
    __ixor__, __ipow__ = _in_place(np.bitwise_xor), _in_place(np.power)

    def __hash__(self) -> int:
        if not self._scalar:
            raise DTypeError("a cw.Array can be written to, and so is unhashable")
        return hash(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: Any = -1, *arguments: Any, **options: Any) -> None:
        self[...] = np.sort(self, operator.index(axis), *arguments, **options)

    def partition(self, kth: Any, axis: Any = -1, *arguments: Any, **options: Any) -> None:
        self[...] = np.partition(self, kth, operator.index(axis), *arguments, **options)

    def item(self) -> Any:
        if self.size != 1:
            raise ArgumentError(
                f"an array of {self.size} elements is not one number; reduce it, as with a.all()"
            )
        return self._data.download().item()

    def tolist(self) -> Any:
        return self._data.download().tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self._data.download() if not self.shape else eager.outline(self))

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item()) if digits is None else self.round(digits)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._scalar:
            return operator.getitem, (asarray(self), ())
        return asarray, (self._data.download(),)

    def __repr__(self) -> str:
        form = ("", ", float64 as float32", ", float64 as pairs of float32")
        text = np.array2string(self._data.download(), separator=", ", prefix="cw.Array(")
        return (
            f"cw.Array({text}, shape={self.shape}, dtype={self.dtype.name}, "
            f"device={self.device.name!r}{form[self._data.storage.floats]})"
        )


def _eagerly(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    numbers: tuple[type, ...] = forms.FLOATS,
    extents: bool = False,
) -> Any:
    return lost_writes.with_operands(
        args, _Stale.mark, eager.call, Array, function, args, kwargs, numbers, extents
    )


def _takes_a_new_value(array: Any) -> bool:
    """Whether a write to all of `array` concerns no other array, and so can wait."""
    return type(array) is Array and not array._scalar and not lost_writes.is_shared(array)


def _method(array: Array, name: str, /, *args: Any, **kwargs: Any) -> Any:
    result = _eagerly(_call_method, (array, name, *args), kwargs, **_RUN_TIME.get(name, {}))
    lost_writes.note_views(name, (array, *args), kwargs, result)
    return result


class _Stale(Array):
    """A copy that has missed a write. When it is next used it warns, and is an `Array` again."""

    __slots__ = ()

    @staticmethod
    def mark(array: Array) -> None:
        array.__class__ = _Stale

    def _as_operand(self) -> tuple[Array, tuple[Any, ...]]:
        self.__class__ = Array  # type: ignore[assignment]
        lost_writes.warn_of_stale_copy()
        return self, ()

    @property
    def _data(self) -> DeviceData:  # type: ignore[override]
        return self._as_operand()[0]._data


class _View(Array):
    """`base[key]`. Once its data is needed it holds a copy, and keeps that in step with its base."""

    __slots__ = ("_base", "_copy", "_key", "_seen")

    def __init__(self, base: Array, key: Any, shape: tuple[int, ...]) -> None:
        facts = base._facts()
        self._base, self._key, self._kind = base, key, Kind(facts.dtype, shape, facts.device, False)
        self._scalar, self._footprint, self._batch = False, None, None
        self._copy: Array
        self._seen = -1
        """How many writes its owner had had when the copy was taken."""

    @property
    def nbytes(self) -> int:
        return self.size and self.size * self._base.nbytes // self._base.size

    def _facts(self) -> Kind:
        return self._kind

    def _as_operand(self) -> tuple[LazyArray, tuple[Any, ...]]:
        if not _is_margin(self._key):
            return self._present_copy(), ()
        array, indices = self._base._as_operand()
        return array, (*indices, forms.fixed(self._key))

    def _present_copy(self) -> Array:
        owner: Any = self._origin()[0]._as_operand()[0]
        writes = owner._writes
        if writes != self._seen or (owner._batch is None and owner._data.shared):
            self._copy, self._seen = self._base._select(self._key), writes
        return self._copy

    @property
    def _data(self) -> DeviceData:  # type: ignore[override]
        return self._present_copy()._data

    def _origin(self) -> tuple[Array, tuple[Any, ...]]:
        owner, keys = self._base._origin()
        return owner, (*keys, self._key)

    def _replace(self, values: DeviceData) -> None:
        self._base._store(self._key, Array(values), checked=True)

    def to_pyopencl(self) -> Any:
        return self.copy().to_pyopencl()


def _on_host(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Array) else value


def _outline(value: Any) -> Any:
    return eager.outline(value) if isinstance(value, Array) else value


def _call_method(array: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


def _is_integer(index: object) -> bool:
    return isinstance(index, int | np.integer) and not isinstance(index, bool)


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_basic(key: Any) -> bool:
    return all(_is_integer(k) or k is None or k is ... or type(k) is slice for k in _parts(key))


def _is_margin(key: Any) -> bool:
    """Whether a basic index leaves out at most a few elements at each end, as a stencil's does.

    There are so few such that each can be compiled in.
    """
    for part in _parts(key):
        if type(part) is slice:
            start, stop = part.start or 0, -1 if part.stop is None else part.stop
            if not (type(start) is type(stop) is int and _MARGIN >= start >= 0 > stop >= -_MARGIN):
                return False
        elif _is_integer(part):
            return False
    return True


def _place_of(array: Array, *keys: Any) -> Rectangle | None:
    """Where the elements are that the keys lead to, if they are basic and run forwards."""
    with _as_index_errors():
        return Rectangle.of(array.shape, keys) if all(map(_is_basic, keys)) else None


@contextlib.contextmanager
def _as_index_errors() -> Iterator[None]:
    try:
        yield
    except (IndexError, TypeError) as error:
        raise IndexingError(str(error)) from None
    except ValueError as error:
        raise ArgumentError(str(error)) from None


def asarray(x: Any, device: Any = None) -> Array:
    """`x` on a device. A host array is copied, and a pyopencl array shares its buffer."""
    if is_pyopencl(x):
        return Array(from_pyopencl(x, device), scalar=False)
    if isinstance(x, Array) and (device is None or x.device is select_device(device)):
        return Array(x._data.part(0, ()), scalar=False) if x._scalar else x
    return Array(DeviceData.upload(select_device(device), host_array(x)), scalar=False)
