"""Where NumPy would keep the elements of a device array, and which other arrays would share them.

A reshape or a transpose on a device is a copy. Its footprint tells which writes then go astray.
"""

from __future__ import annotations

import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.typing import NDArray

from castwise.ir.dtypes import DType
from castwise.runtime.view_paths import followed

_OVERLAP_WORK = 100_000
"""Deciding overlap exactly can take exponential time. Past this effort it is assumed."""


class Holders:
    """The living arrays that NumPy would keep in the same memory."""

    __slots__ = ("_references", "_room")

    def __init__(self, first: Any) -> None:
        self._references, self._room = [weakref.ref(first)], 8

    def add(self, array: Any) -> None:
        self._references.append(weakref.ref(array))
        if len(self._references) > self._room:
            self._room = 8 + 2 * len(self.living())

    def living(self) -> list[Any]:
        arrays = [array for each in self._references if (array := each()) is not None]
        self._references = list(map(weakref.ref, arrays))
        return arrays


@functools.lru_cache(maxsize=256)
def _contiguous_model(shape: tuple[int, ...], dtype: DType) -> NDArray[Any]:
    strides = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    return as_strided(np.empty(1, dtype), shape, strides)


class Footprint:
    """`_model` has the strides, but no memory behind them, so nothing may ever read it."""

    __slots__ = ("_model", "holders", "is_original")

    def __init__(self, model: NDArray[Any], holders: Holders, is_original: bool = False) -> None:
        self._model, self.holders = model, holders
        self.is_original = is_original
        """Whether the others were made from this array."""

    @staticmethod
    def of_original(array: Any) -> Footprint:
        return Footprint(_contiguous_model(array.shape, array.dtype), Holders(array), True)

    def part(self, keys: Iterable[Any]) -> Footprint:
        """Of the view that these steps lead to."""
        return Footprint(followed(self._model, keys), self.holders)

    def overlaps(self, other: Footprint) -> bool:
        try:
            return np.shares_memory(self._model, other._model, _OVERLAP_WORK)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def views(self, operation: Any, /, *args: Any, **kwargs: Any) -> list[Footprint]:
        """Of the results of one of `VIEWS`, or none where NumPy would copy."""
        try:
            made = VIEWS[operation](self._model, *args, **kwargs)
        except (TypeError, ValueError):  # NumPy has no such view of these strides
            return []
        if isinstance(made, np.ndarray):
            return [Footprint(made, self.holders)]
        return (
            [Footprint(each, self.holders) for each in made] if type(made) in (list, tuple) else []
        )


def _reshaped(model: NDArray[Any], *shape: Any, order: Any = "C", copy: Any = None) -> Any:
    return None if copy else model.reshape(*shape, order=order, copy=False)


def _reshaped_by_function(model: NDArray[Any], shape: Any, order: Any = "C", **copy: Any) -> Any:
    return _reshaped(model, shape, order=order, **copy)


def _raveled(model: NDArray[Any], order: Any = "C") -> Any:
    if order == "K":
        model = model.transpose(sorted(range(model.ndim), key=lambda k: -model.strides[k]))
    if order == "F" or (order == "A" and model.flags.f_contiguous):
        model = model.T
    return model.reshape(-1) if model.flags.c_contiguous else None


def _converted(model: NDArray[Any], dtype: Any, *_: Any, copy: Any = True, **__: Any) -> Any:
    return model if not copy and np.dtype(dtype) == model.dtype else None


def _method(name: str) -> Callable[..., Any]:
    return lambda model, *args, **kwargs: getattr(model, name)(*args, **kwargs)


_NEVER_COPY = """
    array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal dsplit expand_dims flip
    fliplr flipud hsplit matrix_transpose moveaxis real rollaxis rot90 split squeeze swapaxes
    transpose unstack vsplit
"""
VIEWS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): getattr(np, name) for name in _NEVER_COPY.split()},
    **{
        each: each for each in (sliding_window_view, np.linalg.diagonal, np.linalg.matrix_transpose)
    },
    **{name: _method(name) for name in ("diagonal", "squeeze", "swapaxes", "transpose", "view")},
    **dict.fromkeys(("ravel", np.ravel), _raveled),
    **dict.fromkeys(("astype", np.astype), _converted),
    **dict.fromkeys(("imag", np.imag), lambda m: m.imag if m.dtype.kind == "c" else None),
    **dict.fromkeys(("conj", "conjugate"), lambda m: m if m.dtype.kind in "biuf" else None),
    "T": operator.attrgetter("T"),
    "mT": np.matrix_transpose,
    "real": np.real,
    "reshape": _reshaped,
    np.reshape: _reshaped_by_function,
    np.diag: lambda model, k=0: model.diagonal(k) if model.ndim == 2 else None,
}
"""The functions, and by name the methods, that can give a view. No entry reads its operand."""
