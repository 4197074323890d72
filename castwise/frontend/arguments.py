"""Sorts a call's arguments into arrays, numbers, and what the trace is specialised on."""

from __future__ import annotations

import functools
import inspect
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numpy import labelled
from castwise.frontend.python import classes, trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.python.trees import Structure
from castwise.frontend.scipy.names import is_sparse_class
from castwise.frontend.tracing import context
from castwise.frontend.tracing.operands import host_array
from castwise.ir import dtypes
from castwise.ir.dtypes import DType
from castwise.runtime.device_array import DeviceArray
from castwise.runtime.interchange import from_pyopencl, is_pyopencl


class ArrayKind(NamedTuple):
    """What a trace assumes of an array. For speed, common calls use a tuple of its first fields."""

    dtype: DType
    shape: tuple[int, ...]
    device: Any = None
    scalar: bool = False
    """It is on a device, and stands for a NumPy scalar."""
    order: tuple[int, ...] = ()
    """The axes from slowest to fastest in memory, when that is not C order."""
    repeated: tuple[int, ...] = ()
    """The axes whose stride is zero. Only one element along them is sent to the device."""
    listed: bool = False
    """It is a Python list of numbers."""
    strides: tuple[int, ...] = ()
    """In elements, if it is contiguous in no order. They decide whether a reshape is a view."""
    swapped: bool = False
    """Its bytes are in the other order than the host's."""
    labels: Any = None
    """Its class and the names of its axes, if it is from pandas or xarray."""


@dataclass(frozen=True)
class Outline:
    """Stands for an array in a call that is only traced."""

    dtype: DType
    shape: tuple[int, ...]


class Static:
    """An argument that the trace is specialised on: by value if it is plain, else by identity."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value  # kept alive, so that its id is not reused
        plain = value is None or isinstance(value, _BY_VALUE)
        self.key: tuple[Any, Any] = (type(value), value if plain else id(value))
        if isinstance(value, slice):
            self.key = (slice, repr(value))
        elif inspect.ismethod(value):
            self.key = (id(value.__self__), value.__func__)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Static and self.key == other.key


class OfType:
    """An object that the trace knows only by its type. The tape checks what it has read of it."""

    __slots__ = ("kind",)

    def __init__(self, kind: type) -> None:
        self.kind = kind


@classes.by_class
def _of_type(kind: type) -> OfType | None:
    is_array = any(hasattr(kind, name) for name in _ARRAY_PROTOCOLS)
    seen_through = (
        kind in classes.CONTAINERS or classes.is_transparent(kind) or is_sparse_class(kind)
    )
    seen_through = seen_through or classes.is_random(kind)
    flattened = kind in (dict, list, OrderedDict, defaultdict)
    return OfType(kind) if seen_through and not (is_array or flattened) else None


_LOG = OfType(list)
_BY_VALUE = (bool, str, bytes, range, frozenset, np.dtype)


def _ndarray_kind(values: NDArray[Any]) -> tuple[Any, ...]:
    if dtypes.name_of(values.dtype):
        return _layout(values, values.dtype)
    kind = ArrayKind(*_layout(values, dtypes.supported(values.dtype)))
    return kind._replace(swapped=not values.dtype.isnative)


def _layout(values: NDArray[Any], dtype: DType) -> tuple[Any, ...]:
    if values.flags.c_contiguous:
        return dtype, values.shape
    axes, shape, strides = range(values.ndim), values.shape, values.strides
    repeated = tuple(axis for axis in axes if strides[axis] == 0 and shape[axis] > 1)
    order = tuple(sorted(axes, key=lambda axis: -strides[axis]))
    permuted = not repeated and values.transpose(order).flags.c_contiguous
    if permuted:
        return ArrayKind(dtype, shape, order=order)
    steps = tuple(-(-step // dtype.itemsize) for step in strides)
    return ArrayKind(dtype, shape, repeated=repeated, strides=steps)


def _device_kind(array: DeviceArray) -> Hashable:
    data = array._data
    return data.dtype, data.shape, data.device, array._scalar


_KIND_BY_TYPE: Mapping[type, Callable[[Any], Hashable]] = {
    np.ndarray: _ndarray_kind,
    Outline: lambda outline: ArrayKind(dtypes.supported(outline.dtype), outline.shape),
    **dict.fromkeys((int, float, complex), type),
    **{dtype.type: type for dtype in dtypes.NUMPY_DTYPES},
    **dict.fromkeys((bool, str, type(None)), Static),
}
"""How to describe a leaf of each type that needs no conversion."""


def plain_key(args: Sequence[Any]) -> Hashable | None:
    """A short cut to `describe_call(args, {}).key`, or None if that must walk or convert them."""
    kinds: list[Any] = []
    for arg in args:
        if type(arg) is np.ndarray and arg.flags.c_contiguous and dtypes.name_of(arg.dtype):
            kinds.append((arg.dtype, arg.shape))  # `_ndarray_kind`, without the cost of two calls
        elif issubclass(type(arg), DeviceArray):
            data = arg._data  # `_device_kind`, without the cost of a call
            kinds.append((data.dtype, data.shape, data.device, arg._scalar))
        elif type(arg) in _KIND_BY_TYPE:
            try:
                kinds.append(_KIND_BY_TYPE[type(arg)](arg))
            except DTypeError:
                return None
        elif kind := _of_type(type(arg)):
            kinds.append(kind)
        else:
            return None
    return tuple(kinds)


def kind_of_array(array: Any) -> Any:
    """The fields of an `ArrayKind`, for a NumPy array or a device's."""
    return _ndarray_kind(array) if type(array) is np.ndarray else _device_kind(array)


def _is_number_list(item: Any) -> bool:
    first = item
    while type(first) in (list, tuple) and first:
        first = first[0]
    if type(item) is not list or not isinstance(
        first, int | float | complex | np.number | np.bool_
    ):
        return False
    if not all(isinstance(n, int | float | complex | np.generic) for n in trees.flatten(item)[0]):
        return False
    try:
        return dtypes.is_supported(np.asarray(item).dtype)
    except ValueError:  # ragged
        return False


def _convert(leaf: Any) -> tuple[Any, Hashable]:
    if is_stand_in(leaf):
        raise context.escaped()
    if type(leaf) is list:
        values = host_array(leaf)
        return leaf, ArrayKind(values.dtype, values.shape, listed=True)
    if is_pyopencl(leaf):
        resident = DeviceArray(from_pyopencl(leaf, None))
        return resident, _device_kind(resident)
    if isinstance(leaf, np.generic) and not isinstance(leaf, str):
        scalar: Any = dtypes.supported(leaf.dtype).type
        return scalar(leaf), scalar
    if labels := labelled.signature(leaf):
        carrier = labelled.carrier(leaf)
        return carrier, ArrayKind(*_ndarray_kind(carrier))._replace(labels=labels)
    owner = type(leaf) if isinstance(leaf, dict) else leaf  # its `__getattr__` may raise KeyError
    if not isinstance(leaf, type) and any(hasattr(owner, name) for name in _ARRAY_PROTOCOLS):
        leaf = host_array(leaf)
    return leaf, _of_type(type(leaf)) or _KIND_BY_TYPE.get(type(leaf), Static)(leaf)


_ARRAY_PROTOCOLS = ("__array__", "__dlpack__", "__array_interface__")


class DescribedCall(NamedTuple):
    leaves: Sequence[Any]
    structure: Structure
    """Of `(args, kwargs)`."""
    kinds: tuple[Any, ...]
    given: Sequence[Any]
    """The first slots of the tape: the leaves, and then the lists and dicts that hold them."""

    @property
    def key(self) -> Hashable:
        """Equal for calls that can share a trace. For flat positional arguments, their kinds."""
        flat = self.structure == _positional(len(self.leaves))
        return self.kinds if flat else (self.structure, self.kinds, None)


@functools.cache
def _positional(count: int) -> Structure:
    return trees.flatten(((None,) * count, {}))[1]


def parts_of_key(key: Any) -> tuple[Structure, tuple[Any, ...]]:
    """The structure and the kinds that a `DescribedCall.key` stands for."""
    return key[:2] if key and key[-1] is None else (_positional(len(key)), key)


def _entry(container: Any, key: Any) -> Any:
    return container.get(key) if isinstance(container, dict) else None


def describe_call(
    args: Sequence[Any], kwargs: Mapping[str, Any], logs: Iterable[tuple[Any, ...]] = ()
) -> DescribedCall:
    """`logs` lead to the lists that are appended to. Their content is no part of the call's key."""
    passed: dict[Any, Any] = {**dict(enumerate(args)), **kwargs} if logs else {}
    found: list[Any] = [functools.reduce(_entry, path, passed) for path in logs]
    grown = [id(each) for each in found if type(each) is list]
    is_leaf = (
        (lambda item: id(item) in grown or _is_number_list(item)) if grown else _is_number_list
    )
    mutable: list[Any] = []
    leaves, structure = trees.flatten((tuple(args), dict(kwargs)), is_leaf, mutable)
    kinds = []
    for k, leaf in enumerate(leaves):
        try:
            if type(leaf) in _KIND_BY_TYPE:
                kinds.append(_KIND_BY_TYPE[type(leaf)](leaf))
            elif issubclass(type(leaf), DeviceArray):
                kinds.append(_device_kind(leaf))
            elif id(leaf) in grown:
                kinds.append(_LOG)
            else:
                leaves[k], kind = _convert(leaf)
                kinds.append(kind)
        except (DTypeError, ArgumentError) as error:
            name = leaf_names(_anonymous, structure)[k].removeprefix("__")
            error.message = f"argument {name}: {error.message}"
            raise
    return DescribedCall(leaves, structure, tuple(kinds), leaves + mutable[:-1])


def _anonymous(*_: Any, **__: Any) -> None:
    """A signature that names positional arguments by their numbers."""


def leaf_names(function: Callable[..., Any], structure: Structure) -> list[str]:
    """A name for each leaf, from the parameter that it is passed for."""
    assert structure is not None
    args, kwargs = structure[2]
    assert args is not None and kwargs is not None
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "arg")
    names += [f"{rest}_{k}" for k in range(len(args[2]))]
    named = [*zip(names, args[2]), *zip(kwargs[1], kwargs[2])]
    return [each for name, child in named for each in trees.leaf_names(child, name)]
