"""The labels of a pandas or xarray object. Its indexes stay on the host, in the trace's tape."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from castwise.errors import DTypeError
from castwise.frontend.tracing import context
from castwise.frontend.tracing.operands import host_array
from castwise.frontend.tracing.tape import Slot

_CLASSES = (
    ("pandas", "Series"),
    ("pandas", "DataFrame"),
    ("pandas", "Index"),
    ("xarray", "DataArray"),
    ("xarray", "Variable"),
)


def kind_of(value: Any) -> str | None:
    """The name of the class of pandas or xarray that `value` has. It imports neither."""
    for module, name in _CLASSES:
        if issubclass(type(value), getattr(sys.modules.get(module), name, ())):
            return name
    return None


def is_pandas_2() -> bool:
    """Before version 3, slices were views, and some defaults were others."""
    return int(sys.modules["pandas"].__version__.partition(".")[0]) < 3


def on_host(function: Callable[..., Any], *operands: Any) -> Slot:
    """The host computes this again in every call."""
    trace = context.current()
    return trace.tape.record(trace.values, function, *operands)


def asked(function: Callable[..., Any], *operands: Any) -> Any:
    """An answer about labels. The trace serves the calls whose labels give the same one."""
    return context.current().guard(on_host(function, *operands))


@dataclass(frozen=True)
class Axis:
    name: Hashable
    """Its dimension in xarray. In pandas, "index" or "columns"."""
    index: Slot | None
    """Where the tape holds its pandas index, if it has one."""
    picks: tuple[Any, ...] = ()
    """What was done to the index since, in steps that the host cannot follow."""

    def sliced(self, part: slice) -> Axis:
        if self.index is None or part == slice(None):
            return self
        if self.picks:
            return self.picked(part)
        return replace(self, index=on_host(operator.getitem, self.index, part))

    def picked(self, how: Any) -> Axis:
        return replace(self, picks=(*self.picks, how))

    def agrees_with(self, other: Axis) -> bool:
        if self.index is None or other.index is None:
            return True
        if self.picks != other.picks:
            return False
        return self.index == other.index or bool(asked(_are_equal, self.index, other.index))


def _are_equal(left: Any, right: Any) -> bool:
    return bool(left.equals(right))


class Labels(NamedTuple):
    kind: str
    """The class's name, such as "Series"."""
    axes: tuple[Axis, ...]
    rounded: bool = False
    """It is a DataFrame, and its one dtype for all columns does not hold all of its integers."""

    @property
    def by_name(self) -> bool:
        """Whether axes meet by their names, as in xarray."""
        return self.kind in ("DataArray", "Variable")

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(axis.name for axis in self.axes)

    def with_axes(self, axes: Iterable[Axis]) -> Labels:
        kept = tuple(axes)
        is_line = self.kind == "DataFrame" and len(kept) == 1
        return Labels("Series", kept) if is_line else self._replace(axes=kept)


class _Carrier(np.ndarray[Any, Any]):
    """The values of an argument, from which the tape can reach its labels."""

    source: Any


def carrier(source: Any) -> NDArray[Any]:
    """What stands for a pandas or xarray argument among a call's leaves."""
    if kind_of(source) in ("Series", "DataFrame", "Index") and _holds_na(source):
        raise DTypeError(
            f"this {kind_of(source)} holds pd.NA, which compares unlike any number; "
            "pass x.to_numpy(float, na_value=np.nan)"
        )
    values = host_array(source).view(_Carrier)
    values.source = source
    if values.flags.writeable and not _is_own_memory(values, source):
        values.flags.writeable = False
    return values


def _holds_na(source: Any) -> bool:
    dtypes = source.dtypes if source.ndim == 2 else [source.dtype]
    missing = sys.modules["pandas"].NA
    nullable = [getattr(dtype, "na_value", None) is missing for dtype in dtypes]
    return any(nullable) and bool(np.any(np.asarray(source.isna()) & nullable))


def _is_own_memory(values: NDArray[Any], source: Any) -> bool:
    """Whether a write to `values` would reach `source`."""
    if kind_of(source) in ("DataArray", "Variable"):
        return isinstance(source.data, np.ndarray)
    return is_pandas_2() and np.may_share_memory(values, np.asarray(source))


def signature(value: Any) -> tuple[str, tuple[Hashable, ...]] | None:
    """The class and the names of the axes, on which a trace is specialised. None without labels."""
    kind = kind_of(value)
    if kind is None:
        return None
    is_xarray = kind in ("DataArray", "Variable")
    return kind, tuple(value.dims) if is_xarray else ("index", "columns")[: value.ndim]


def _index(holder: Any, axis: int) -> Any:
    source = holder.source if type(holder) is _Carrier else holder
    match kind_of(source):
        case "Series" | "DataFrame":
            return source.axes[axis]
        case "DataArray":
            return source.indexes.get(source.dims[axis])
    return None


def _is_rounded(holder: Any) -> bool:
    frame = holder.source if type(holder) is _Carrier else holder
    kinds = [dtype.kind for dtype in frame.dtypes]
    if len(set(kinds)) < 2:
        return False
    integers = (np.asarray(frame.iloc[:, k]) for k, kind in enumerate(kinds) if kind in "iu")
    return any(np.any(abs(column) > 2**53) for column in integers)


def read(holder: Any, kind: str, names: tuple[Hashable, ...]) -> Labels:
    """The labels of an object, or of the carrier that a slot holds."""
    trace = context.current()
    slots = [on_host(_index, holder, axis) for axis in range(len(names))]
    indexes = [None if trace.values[slot] is None else slot for slot in slots]
    rounded = kind == "DataFrame" and asked(_is_rounded, holder)
    return Labels(kind, tuple(map(Axis, names, indexes)), rounded)
