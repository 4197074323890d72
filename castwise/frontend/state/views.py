"""Translates between the views of a NumPy array and those of the tracer that stands for it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from castwise.frontend.tracing.aliasing import Affine, ComplexPart, Reshaped
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents

Recipe: TypeAlias = Callable[[Any], Any]
"""Takes a view of an array, or of a tracer."""


def _chain(steps: list[Recipe], whole: Any) -> Any:
    return functools.reduce(lambda array, step: step(array), steps, whole)


def _place(array: NDArray[Any]) -> tuple[Any, ...]:
    strides = [stride for stride, extent in zip(array.strides, array.shape) if extent > 1]
    return array.ctypes.data, array.shape, strides, array.dtype


def _slicing(whole: NDArray[Any], view: NDArray[Any]) -> list[Recipe] | None:
    slowest = sorted(range(whole.ndim), key=lambda axis: -abs(whole.strides[axis]))
    slowest = [axis for axis in slowest if whole.shape[axis] > 1 and whole.strides[axis]]
    offset, key = view.ctypes.data - whole.ctypes.data, list[Any]([0] * whole.ndim)
    for axis in slowest:
        key[axis], offset = divmod(offset, whole.strides[axis])
    axes: list[int] = []
    for extent, stride in zip(view.shape, view.strides):
        fitting = (a for a in slowest if a not in axes and stride % whole.strides[a] == 0)
        if extent > 1:
            if not stride or (along := next(fitting, None)) is None:
                return None
            step = stride // whole.strides[along]
            stop = key[along] + extent * step
            key[along] = slice(key[along], stop if stop >= 0 else None, step)
            axes.append(along)
    order = [sorted(axes).index(axis) for axis in axes]
    ones = [None if extent == 1 else slice(None) for extent in view.shape]
    return [
        operator.itemgetter((*key, ...)),
        operator.methodcaller("transpose", order or None),
        operator.itemgetter((*ones, ...)),
    ]


def recipe_between(whole: NDArray[Any], view: NDArray[Any]) -> Recipe | None:
    """How `view` follows from `whole` by slices, a transpose and a reshape, if it does."""
    flat, shaped = (operator.methodcaller("reshape", shape) for shape in (-1, view.shape))
    candidates: list[list[Recipe] | None] = [[], _slicing(whole, view)]
    if whole.flags.c_contiguous and (run := _slicing(flat(whole), flat(view))):
        candidates.append([flat, *run, shaped])
    for steps in candidates:
        try:
            if steps is not None and _place(_chain(steps, whole)) == _place(view):
                return functools.partial(_chain, steps)
        except (IndexError, ValueError):  # it reaches outside `whole`
            continue
    return None


def _strided(start: Any, shape: Any, steps: Any, array: Any) -> Any:
    first = array[(*[slice(index, None) for index in start], ...)]
    return as_strided(first, shape, [int(np.dot(row, array.strides)) for row in steps])


def recipe_of(view: Tracer) -> Recipe | None:
    """Takes the same view of a NumPy array that holds the whole of `view`'s memory."""
    symbols, steps = view.cell.trace.symbols, list[Recipe]()
    for step in view.path:
        if isinstance(step, Reshaped):
            steps.append(operator.methodcaller("reshape", symbols.concrete(step.shape)))
        elif isinstance(step, ComplexPart):
            steps.append(operator.attrgetter(step.name))
        elif isinstance(step, Affine):
            rank = len(step.shape)
            points = np.vstack([np.zeros(rank, int), np.eye(rank, dtype=int)]).tolist()
            start, *next_to = (
                symbols.concrete(tuple(extents.at_position(index, point) for index in step.at))
                for point in points
            )
            moves = [np.subtract(each, start) for each in next_to]
            steps.append(functools.partial(_strided, start, symbols.concrete(step.shape), moves))
        else:  # the same bytes, as another dtype
            return None
    return functools.partial(_chain, steps)
