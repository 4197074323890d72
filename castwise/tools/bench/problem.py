"""A program to be timed: a NumPy function, its settings, and recipes for its arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_PERIOD = 262_147
"""Elements repeat after so many, which makes them cheap. It is prime, so rows do not repeat."""


def as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


@dataclass(frozen=True)
class Operand:
    """An array of `shape`, with elements from `low` up to but without `high`.

    It is a view of an array in C order, which is what a contender is given. The view is taken
    inside the compiled function, so that a library without strides reads the same memory.
    """

    shape: tuple[int, ...]
    dtype: DTypeLike
    low: float = -1
    high: float = 1
    order: tuple[int, ...] | None = None
    """The axes from the slowest in memory to the fastest."""
    step: int = 1
    """Between the elements of the last axis."""
    margin: int = 0
    """Unused elements before each row."""

    @property
    def stored_shape(self) -> tuple[int, ...]:
        shape = (*self.shape[:-1], self.margin + self.shape[-1] * self.step)
        return shape if self.order is None else tuple(shape[axis] for axis in self.order)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def stored_bytes(self) -> int:
        return math.prod(self.stored_shape) * np.dtype(self.dtype).itemsize

    def stored(self, seed: int) -> NDArray[Any]:
        dtype, count = np.dtype(self.dtype), math.prod(self.stored_shape)
        parts = np.random.default_rng(seed).random((min(count, _PERIOD), 2))
        parts = self.low + parts * (self.high - self.low)
        values = parts[:, 0] + 1j * parts[:, 1] if dtype.kind == "c" else parts[:, 0]
        period = (np.floor(values) if dtype.kind in "iub" else values).astype(dtype)
        return np.tile(period, -(-count // len(period)))[:count].reshape(self.stored_shape)

    def __str__(self) -> str:
        notes = [f"order {self.order}"] * (self.order is not None)
        notes += [f"[{self.margin}::{self.step}]"] * (self.margin > 0 or self.step > 1)
        return " ".join([f"{np.dtype(self.dtype)}{list(self.shape)}", *notes])


def _view(x: Any, axes: tuple[int, ...] | None, margin: int, step: int) -> Any:
    if axes is not None:
        x = np.transpose(x, axes)
    return x[..., margin::step] if margin > 0 or step > 1 else x


@dataclass(frozen=True)
class Problem:
    formula: Callable[..., Any]
    """Takes the operands, and then the settings by name. Peers rebind its global `np`."""
    operands: Sequence[Operand]
    settings: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    product: bool = False
    """Most of its work is a matrix product, which NumPy leaves to BLAS."""
    ties: float = 0
    """The share of an integer result that the rounding of floats may change."""
    condition: float = 1
    """By how much the formula itself magnifies rounding errors, where it subtracts large sums."""
    work: int = 0
    """The elements that NumPy goes through, where those are far more than the operands have."""

    @property
    def function(self) -> Callable[..., Any]:
        """What is compiled. It takes `arguments()`."""
        return self.bind(self.formula)

    def bind(self, formula: Callable[..., Any]) -> Callable[..., Any]:
        """`formula` or a peer's form of it, as a function of the stored arrays alone."""
        settings = tuple(self.settings.items())
        views = tuple(
            (x.order and tuple(map(x.order.index, sorted(x.order))), x.margin, x.step)
            for x in self.operands
        )
        if not settings and set(views) == {(None, 0, 1)}:
            return formula

        def program(*stored: Any) -> Any:
            return formula(*[_view(x, *view) for x, view in zip(stored, views)], **dict(settings))

        program.__name__ = formula.__name__  # for the names of its kernels
        return program

    def arguments(self) -> list[NDArray[Any]]:
        return [operand.stored(seed) for seed, operand in enumerate(self.operands)]

    def __str__(self) -> str:
        settings = (f"{name}={value}" for name, value in self.settings.items())
        return f"{self.formula.__name__}({', '.join([*map(str, self.operands), *settings])})"
