"""`cw.Array` and `cw.asarray`: data that stays on a device."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from castwise import tracebacks
from castwise.api import eager
from castwise.api.array import keys, lost_writes, methods, operators, scipy_fft
from castwise.api.array.standard import StandardMethods
from castwise.api.eager import batches, forms
from castwise.api.eager.batches import LazyArray, record
from castwise.api.eager.forecasts import Kind
from castwise.api.eager.forms import NUMBERS
from castwise.api.eager.routes import caller_of
from castwise.backends.storage import Storage
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.python import frames, trees
from castwise.frontend.tracing import context
from castwise.frontend.tracing.operands import host_array
from castwise.ir.dtypes import DType
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import WRITING, DeviceArray
from castwise.runtime.footprints import VIEWS
from castwise.runtime.interchange import from_pyopencl, is_pyopencl, to_pyopencl
from castwise.runtime.rectangles import Rectangle
from castwise.runtime.selection import select_device

_MOST_COPIED = 1 << 16
"""The cost up to which a driver's copy of a rectangle beats a kernel."""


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

    def _origin(self) -> tuple[Array, tuple[Any, ...]]:
        return self, ()

    def _facts(self) -> Kind | DeviceData:
        """Has its shape, dtype and device, and computes nothing."""
        return self._stored or self._kind

    def block_until_ready(self) -> Self:
        """Waits until the device has computed this array, and all that this thread asked before."""
        try:
            batches.run_own()
            self._data.device.finish()
        except Exception as error:
            tracebacks.hide(error)
            raise
        return self

    @tracebacks.entry
    def copy(self) -> Array:
        if self._batch is not None:
            return _eagerly(methods.caller("copy"), (self,), {})  # type: ignore[no-any-return]
        return Array(self._data.copy(), self._scalar)

    @tracebacks.entry
    def to_pyopencl(self) -> Any:
        """A `pyopencl.array.Array` on the same buffer. Each sees what is written to the other."""
        with WRITING:
            batches.run_readers_of(self._data)
            self._data = self._data.stored_as(Storage(self.dtype), "the array")
            return to_pyopencl(self._data)

    @tracebacks.entry
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a cw.Array cannot come to the host without a copy")
        return np.asarray(self._data.download(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        try:
            if method == "__call__" and not kwargs and ufunc is not np.power:
                frame = caller_of(sys._getframe(1))
                if (result := record(Array, forms.of_ufunc(ufunc), inputs, frame)) is not None:
                    return result
            return _call_ufunc(ufunc, method, inputs, kwargs)
        except Exception as error:
            tracebacks.hide(error)
            raise

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        for kind in types:
            if not issubclass(kind, (Array, np.ndarray)):
                return NotImplemented
        try:
            if function in _ON_HOST:
                args, kwargs = trees.map_leaves(_ON_HOST[function], (args, kwargs))
                return function(*args, **kwargs)
            result = _eagerly(function, args, kwargs, *methods.RUN_TIME.get(function, ()))
            if function in VIEWS:
                lost_writes.note_views(function, args, kwargs, result)
        except Exception as error:
            tracebacks.hide(error)
            raise
        return result

    if TYPE_CHECKING:  # `_add` gives it more. A real `__getattr__` would slow every attribute.

        def __getattr__(self, name: str) -> Any: ...

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in _MISSING]

    @tracebacks.entry
    def __getitem__(self, key: Any) -> Array:
        if type(key) is int and (shape := self.shape)[1:] and -shape[0] <= key < shape[0]:
            return self._view(key, shape[1:])  # a row, in a third of the time
        if keys.is_basic(key):
            shape = keys.shape_after(self.shape, key := keys.fixed_ends(key))
            if shape or any(part is ... for part in keys.parts(key)):
                return self._view(key, shape)
            element = self._select(key)
            element._scalar = True
            return element
        # The indices are checked, or the mask is counted, at once.
        selected: Array = eager.call(Array, operator.getitem, (self, key), {}, (), can_wait=False)
        return selected

    def _view(self, key: Any, shape: tuple[int, ...]) -> Array:
        return _View(self, key, shape)

    def _select(self, key: Any) -> Array:
        """A copy of what a basic index selects. A new position builds nothing."""
        place = keys.place_of(self.shape, key)
        if place and (place.is_contiguous or (len(place.axes) == 2 and place.cost <= _MOST_COPIED)):
            return Array(self._data.part(place), scalar=False)
        moves = keys.may_move(key)
        selected: Array = _eagerly(operator.getitem, (self, keys.parts(key)), {}, (), moves)
        selected._scalar = False
        return selected

    @tracebacks.entry
    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, list | tuple):
            value = host_array(value)
        lost_writes.with_operands(value, _Stale.mark, self._store, key, value)

    def _store(self, key: Any, value: Any, *, checked: bool = False) -> None:
        """A small part is computed apart and copied in, so a loop over positions builds once."""
        with WRITING:
            owner, path = self._origin()
            data, place = owner._data, keys.place_of(owner.shape, *path, key)
            if place and not (place.is_contiguous or 2 * place.cost <= math.prod(data.shape)):
                place = None
            if not checked:
                self._check_reach(key if keys.is_basic(key) else ...)
            part = Array(data.blank(place.shape) if place else self._data, scalar=False)
            index = ... if place else keys.parts(key)
            _eagerly(operator.setitem, (part, index, value), {}, NUMBERS, keys.may_move(index))
            if place:
                owner._put(place, part._data)
            else:
                self._replace(part._data)

    def _assign_part(self, key: tuple[slice, ...], values: DeviceData | NDArray[Any]) -> None:
        owner, path = self._origin()
        self._check_reach(key)
        if keys.place_of(owner.shape, *path, key):
            super()._assign_part(key, values)
        elif place := keys.place_of(self.shape, key):  # it is a view that runs backwards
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
        owner, path = self._origin()
        lost_writes.check(owner, (*path, key))

    def _replace(self, values: DeviceData) -> None:
        with WRITING:
            DeviceArray._write(self, values)
            self._writes += 1

    @tracebacks.entry
    def __hash__(self) -> int:
        if not self._scalar:
            raise DTypeError("a cw.Array can be written to, and so is unhashable")
        return hash(self.item())

    @tracebacks.entry
    def __len__(self) -> int:
        if not self.shape:
            raise DTypeError("a 0-d array has no length")
        return self.shape[0]

    @tracebacks.entry
    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    @tracebacks.entry
    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    @tracebacks.entry
    def fill(self, value: Any) -> None:
        self[...] = value

    @tracebacks.entry
    def sort(self, axis: Any = -1, *arguments: Any, **options: Any) -> None:
        self[...] = np.sort(self, operator.index(axis), *arguments, **options)

    @tracebacks.entry
    def partition(self, kth: Any, axis: Any = -1, *arguments: Any, **options: Any) -> None:
        self[...] = np.partition(self, kth, operator.index(axis), *arguments, **options)

    @tracebacks.entry
    def item(self) -> Any:
        if self.size != 1:
            raise ArgumentError(
                f"an array of {self.size} elements is not one number; reduce it, as with a.all()"
            )
        return self._data.download().item()

    @tracebacks.entry
    def tolist(self) -> Any:
        return self._data.download().tolist()

    @tracebacks.entry
    def __bool__(self) -> bool:
        return bool(self.item())

    @tracebacks.entry
    def __int__(self) -> int:
        return int(self.item())

    @tracebacks.entry
    def __index__(self) -> int:
        return operator.index(self._data.download() if not self.shape else eager.outline(self))

    @tracebacks.entry
    def __float__(self) -> float:
        return float(self.item())

    @tracebacks.entry
    def __complex__(self) -> complex:
        return complex(self.item())

    @tracebacks.entry
    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item()) if digits is None else self.round(digits)

    @tracebacks.entry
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
    return eager.call(Array, function, args, kwargs, numbers, extents, _minding_copies)


def _minding_copies(args: Any, run: Callable[[], Any]) -> Any:
    return lost_writes.with_operands(args, _Stale.mark, run)


def _is_fixed_exponent(exponent: Any) -> bool:
    """One that is compiled in becomes products, a root or a shorter formula."""
    is_number = type(exponent) in (int, float)
    return is_number and (exponent in (2, 3, 4, 0.5, -1) or frames.is_written_out(exponent))


def _call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    for value in (*inputs, *kwargs.get("out", ())):
        if hasattr(value, "__array_ufunc__") and not isinstance(value, (Array, np.ndarray)):
            return NotImplemented
    if method != "__call__":
        return _eagerly(getattr(ufunc, method), inputs, kwargs)
    inputs = tuple([host_array(x) if isinstance(x, (list, tuple)) else x for x in inputs])
    if ufunc is np.power and _is_fixed_exponent(inputs[1]):
        return _eagerly(ufunc, inputs, kwargs, ())
    out = kwargs.get("out", ())
    if len(kwargs) == 1 == len(out) and operators.update(Array, ufunc, out[0], inputs):
        return out[0]
    return _eagerly(ufunc, inputs, kwargs, NUMBERS)


def _add(members: dict[str, Any]) -> frozenset[str]:
    for name, member in members.items():
        setattr(Array, name, member)
    return frozenset(members)


_add(operators.methods(Array) | methods.traced(Array, _eagerly))
_MISSING = _add(methods.refusals(Array))
scipy_fft.register(Array)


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

    @property  # type: ignore[misc]
    def _data(self) -> DeviceData:  # type: ignore[override]
        return self._as_operand()[0]._data


class _View(Array):
    """`base[key]`. Once its data is needed it holds a copy, which it keeps in step with `base`."""

    __slots__ = ("_base", "_copy", "_key", "_seen")

    def __init__(self, base: Array, key: Any, shape: tuple[int, ...]) -> None:
        facts = base._facts()
        self._base, self._key, self._kind = base, key, Kind(facts.dtype, shape, facts.device, False)
        self._scalar, self._footprint, self._batch, self._stored = False, None, None, None
        self._copy: Array
        self._seen = -1
        """How many writes its owner had had when the copy was taken."""

    @property
    def nbytes(self) -> int:
        return self.size and self.size * self._base.nbytes // self._base.size

    def _facts(self) -> Kind:
        return self._kind

    def _as_operand(self) -> tuple[LazyArray, tuple[Any, ...]]:
        if (margin := keys.margin(self._key)) is None:
            return self._present_copy(), ()
        array, indices = self._base._as_operand()
        return array, (*indices, margin)

    def _view(self, key: Any, shape: tuple[int, ...]) -> Array:
        """Two indices make one, so that a loop of them piles nothing up."""
        both = keys.is_basic(self._key) and keys.composed(self._base.shape, self._key, key)
        return _View(self._base, both, shape) if both else _View(self, key, shape)

    def _selected(self) -> Array:
        selected: Array = self._base._select(self._key)
        return selected

    def _present_copy(self) -> Array:
        owner = self._origin()[0]._as_operand()[0]
        writes = owner._writes
        if writes != self._seen or (owner._stored is not None and owner._stored.shared):
            with context.recording(None):  # a function that is being traced may have captured it
                self._copy, self._seen = self._selected(), writes
        return self._copy

    @property  # type: ignore[misc]
    def _data(self) -> DeviceData:  # type: ignore[override]
        return self._present_copy()._data

    def _origin(self) -> tuple[Array, tuple[Any, ...]]:
        owner, path = self._base._origin()
        return owner, (*path, self._key)

    def _replace(self, values: DeviceData) -> None:
        self._base._store(self._key, Array(values), checked=True)

    def to_pyopencl(self) -> Any:
        return self.copy().to_pyopencl()


def _on_host(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Array) else value


def _outline(value: Any) -> Any:
    return eager.outline(value) if isinstance(value, Array) else value


_NEED_NO_DATA = (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj)
_EXPORTS = (np.save, np.savez, np.savez_compressed, np.savetxt, np.array2string, np.array_str)
_ON_HOST: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys(_NEED_NO_DATA, _outline),
    **dict.fromkeys(_EXPORTS, _on_host),
}
"""The functions that NumPy runs itself, each with what it gets in place of an array."""


@tracebacks.entry
def asarray(x: Any, device: Any = None) -> Array:
    """`x` on a device. A host array is copied, and a pyopencl array shares its buffer."""
    if is_pyopencl(x):
        return Array(from_pyopencl(x, device), scalar=False)
    if isinstance(x, Array) and (device is None or x.device is select_device(device)):
        return Array(x._data.copy(), scalar=False) if x._scalar else x
    return Array(DeviceData.upload(select_device(device), host_array(x)), scalar=False)
