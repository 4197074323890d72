"""`cw.Array` and `cw.asarray`: data that stays on a device."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from castwise.api import eager
from castwise.api.array import lost_writes
from castwise.api.array.standard import StandardMethods
from castwise.backends.storage import Storage
from castwise.errors import ArgumentError, AttributeMissingError, DTypeError, IndexingError
from castwise.frontend.python import trees
from castwise.frontend.tracing.operands import host_array
from castwise.ir.dtypes import DType
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import WRITING, DeviceArray
from castwise.runtime.interchange import from_pyopencl, is_pyopencl, to_pyopencl
from castwise.runtime.rectangles import Rectangle
from castwise.runtime.selection import select_device

_NUMBERS = (int, float, complex)
_PROPERTIES = ("T", "mT", "real", "imag")
_METHODS = frozenset(
    """
    all any argmax argmin argpartition argsort astype clip compress conj conjugate cumprod cumsum
    diagonal dot flatten max mean min nonzero prod put ravel repeat reshape round squeeze std sum
    swapaxes take trace transpose var view
    """.split()  # noqa: SIM905
)
_NEED_NO_DATA = (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj)
_EXPORTS = (np.save, np.savez, np.savez_compressed, np.savetxt, np.array2string, np.array_str)


def _in_place(ufunc: np.ufunc) -> Callable[[Array, Any], Any]:
    # A NumPy scalar is immutable, so `total += x` makes a new one.
    return lambda self, other: ufunc(self, other, **({} if self._scalar else {"out": (self,)}))


class Array(StandardMethods, NDArrayOperatorsMixin, DeviceArray):
    """An array on a device, made by `cw.asarray` or a compiled function.

    Operators, indexing and NumPy's functions run on the device. `np.asarray(a)` copies to the host.
    """

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._data.shape

    @property
    def dtype(self) -> DType:
        return self._data.dtype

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
        return self._data.nbytes

    @property
    def device(self) -> Device:
        return self._data.device

    def block_until_ready(self) -> Self:
        """Waits until the device has computed this array."""
        self._data.device.finish()
        return self

    def copy(self) -> Array:
        return Array(self._data.part(0, self.shape), self._scalar)

    def to_pyopencl(self) -> Any:
        """A `pyopencl.array.Array` on the same buffer. Each sees what is written to the other."""
        self._data = self._data.stored_as(Storage(self.dtype), "the array")
        return to_pyopencl(self._data)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a cw.Array cannot come to the host without a copy")
        return np.asarray(self._data.download(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        for value in (*inputs, *kwargs.get("out", ())):
            if hasattr(value, "__array_ufunc__") and not isinstance(value, Array | np.ndarray):
                return NotImplemented
        if method != "__call__":
            return _eagerly(getattr(ufunc, method), inputs, kwargs)
        inputs = tuple([host_array(x) if isinstance(x, list | tuple) else x for x in inputs])
        return _eagerly(ufunc, inputs, kwargs, _NUMBERS)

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
        result = _eagerly(function, args, kwargs)
        lost_writes.note_views(function, args, kwargs, result)
        return result

    def __getattr__(self, name: str) -> Any:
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
        seen, selected = self._data, self._select(key)
        is_element = not selected.shape and not any(part is ... for part in _parts(key))
        if is_element or not _is_basic(key):
            return Array(selected)
        return _View(self, key, selected, seen)

    def _select(self, key: Any) -> DeviceData:
        if (place := _place_of(self, key)) and place.is_contiguous:
            return self._data.part(place.start, place.shape)
        selected: Array = _eagerly(operator.getitem, (self, key), {})
        return selected._data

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
            _eagerly(operator.setitem, (part, ... if place else _parts(key), value), {}, _NUMBERS)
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

    def _write(self, values: DeviceData) -> None:
        self._check_reach(...)
        self._replace(values)

    def _check_reach(self, key: Any) -> None:
        owner, keys = self._origin()
        lost_writes.check(owner, (*keys, key))

    def _replace(self, values: DeviceData) -> None:
        DeviceArray._write(self, values)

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
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], *numbers: Any
) -> Any:
    return lost_writes.with_operands(
        args, _Stale.mark, eager.call, Array, function, args, kwargs, *numbers
    )


def _method(array: Array, name: str, /, *args: Any, **kwargs: Any) -> Any:
    result = _eagerly(_call_method, (array, name, *args), kwargs)
    lost_writes.note_views(name, (array, *args), kwargs, result)
    return result


class _Stale(Array):
    """A copy that has missed a write. When it is next used it warns, and is an `Array` again."""

    __slots__ = ()

    @staticmethod
    def mark(array: Array) -> None:
        array.__class__ = _Stale

    @property
    def _data(self) -> DeviceData:  # type: ignore[override]
        self.__class__ = Array  # type: ignore[assignment]
        lost_writes.warn_of_stale_copy()
        return self._data


class _View(Array):
    """`base[key]`. It holds a contiguous copy, and keeps that in step with its base."""

    __slots__ = ("_base", "_copy", "_key", "_seen")

    def __init__(self, base: Array, key: Any, copy: DeviceData, seen: DeviceData) -> None:
        """`seen` is what the base held before `copy` was taken."""
        self._base, self._key, self._copy, self._seen = base, key, copy, seen
        self._scalar, self._footprint = False, None

    @property
    def _data(self) -> DeviceData:  # type: ignore[override]
        current = self._base._data
        if current is not self._seen or current.shared:
            self._copy, self._seen = self._base._select(self._key), current
        return self._copy

    def _origin(self) -> tuple[DeviceArray, tuple[Any, ...]]:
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


def _place_of(array: DeviceArray, *keys: Any) -> Rectangle | None:
    """Where the elements are that the keys lead to, if they are basic and run forwards."""
    try:
        return Rectangle.of(array._data.shape, keys) if all(map(_is_basic, keys)) else None
    except (IndexError, TypeError) as error:
        raise IndexingError(str(error)) from None
    except ValueError as error:
        raise ArgumentError(str(error)) from None


def asarray(x: Any, device: Any = None) -> Array:
    """`x` on a device. A host array is copied, and a pyopencl array shares its buffer."""
    if is_pyopencl(x):
        return Array(from_pyopencl(x, device), scalar=False)
    if isinstance(x, Array) and (device is None or x.device is select_device(device)):
        return Array(x._data, scalar=False) if x._scalar else x
    return Array(DeviceData.upload(select_device(device), host_array(x)), scalar=False)
