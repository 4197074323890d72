"""Finds which elements of the IR's results the host puts into a list, or cuts out as a window."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.frontend.program import Result
from castwise.frontend.python import trees


class Pick(NamedTuple):
    position: int
    """The result."""
    elements: Any
    """For each element of the pick, its flat index in that result."""


class Picker:
    """It lets the host `build` from labels in place of the floats. Ints steer that, and so stay."""

    def __init__(self, build: Callable[[Sequence[Any]], list[Any]], results: Sequence[Any]) -> None:
        self.picks: list[Pick] = []
        self._starts = [0, *itertools.accumulate(each.size for each in results)]
        self._build, self._results = build, results
        self._labelled: list[list[Any]] = []

    def _labels(self, sign: int) -> list[Any]:
        return [
            sign * (start + 1.0 + np.arange(each.size)).reshape(each.shape)
            if each.dtype.kind in "fc"
            else each
            for start, each in zip(self._starts, self._results)
        ]

    def of(self, number: int, built: Any) -> Any:
        """That output, with a `Result` for each pick in it. Those count on from the results."""
        self._labelled = self._labelled or [self._build(self._labels(sign)) for sign in (1, -1)]
        leaves, structure = trees.flatten(built)
        labels = (trees.flatten(each[number])[0] for each in self._labelled)
        return trees.unflatten(structure, map(self._leaf, leaves, *labels))

    def _leaf(self, value: Any, label: Any, negated: Any) -> Any:
        if not isinstance(label, np.ndarray | np.inexact | float | complex):
            return value
        labels = np.asarray(label)
        if labels.tobytes() == np.asarray(negated).tobytes():
            return value
        flat = labels.real.astype(np.intp) - 1
        position = int(np.searchsorted(self._starts, np.min(flat), side="right")) - 1
        self.picks.append(Pick(position, np.asarray(flat - self._starts[position])))
        return Result(len(self._results) + len(self.picks) - 1, not isinstance(value, np.ndarray))
