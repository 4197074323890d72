"""Dask tasks that read parts of arrays, and the arrays that their results make."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef

from castwise.api.dask.worker import assemble, checked, pasted
from castwise.ir.dtypes import DType
from castwise.partition.shares import Chunks as Chunks
from castwise.partition.shares import Read, Span

Grid: TypeAlias = tuple[Chunks, ...]
Block: TypeAlias = tuple[int, ...]

_LIGHT = 2**18
"""A block of no more bytes travels whole to the tasks that need an edge of it."""


def blocks_of(grid: Grid) -> Iterator[tuple[Block, dict[str, int]]]:
    """Each block, with its values for the names of `tiles.any_box`."""
    starts = [[0, *itertools.accumulate(chunks)] for chunks in grid]
    for block in np.ndindex(*map(len, grid)):
        sizes = {f"start{k}": starts[k][at] for k, at in enumerate(block)}
        yield block, sizes | {f"length{k}": grid[k][at] for k, at in enumerate(block)}


class Blocks:
    """An array in a graph that is being built: a Dask array, or tasks that replace its blocks."""

    def __init__(self, grid: Grid, dtype: DType, data: da.Array | None = None) -> None:
        self.grid, self.dtype, self.data = grid, dtype, data
        self.name = data.name if data is not None else ""
        self.tasks: dict[Block, TaskRef] = {}
        self._edges = [[0, *itertools.accumulate(map(int, chunks))] for chunks in grid]

    def overlaps(self, axis: int, start: int, stop: int) -> list[tuple[int, Span]]:
        """The chunks that a range touches, and the part of each."""
        edges = self._edges[axis]
        first, last = bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)
        return [
            (k, (max(start, edges[k]) - edges[k], min(stop, edges[k + 1]) - edges[k]))
            for k in range(first, last)
        ]

    def start_of(self, axis: int, chunk: int) -> int:
        return self._edges[axis][chunk]

    def shape_of(self, block: Block) -> tuple[int, ...]:
        return tuple(edges[k + 1] - edges[k] for edges, k in zip(self._edges, block))


def _slices(spans: Sequence[Span]) -> tuple[slice, ...]:
    return tuple(itertools.starmap(slice, spans))


class Layer:
    """The tasks of one stage, and the arrays that they read."""

    def __init__(self, label: str, *identity: Any) -> None:
        self.name = f"{label}-{tokenize(*identity)}"
        self._tasks: dict[Any, Task] = {}
        self._read: dict[str, Blocks] = {}
        self._parts: dict[tuple[Any, tuple[Span, ...]], Any] = {}

    def add(self, function: Any, *arguments: Any) -> TaskRef:
        key = (self.name, len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def blocks(self, data: da.Array) -> Blocks:
        """A new `Blocks`, to be written to."""
        made = Blocks(data.chunks, data.dtype, data)
        self._read.setdefault(data.name, Blocks(data.chunks, data.dtype, data))
        return made

    def read(self, data: Any, reads: Sequence[Read]) -> Any:
        """A task's argument for a window of `data`, which may also be a number."""
        if isinstance(data, da.Array):
            data = self._read.get(data.name) or self.blocks(data)
        if not isinstance(data, Blocks):
            return data
        touched = [
            [each for span in spans if span[0] < span[1] for each in data.overlaps(axis, *span)]
            for axis, (spans, _) in enumerate(reads)
        ]
        if not all(touched):
            shape = tuple(sum(b - a for a, b in spans) + sum(zeros) for spans, zeros in reads)
            return Task(None, np.zeros, shape, data.dtype)
        parts = [
            self._part(data, tuple(k for k, _ in each), tuple(span for _, span in each))
            for each in itertools.product(*touched)
        ]
        window = Task(None, assemble, tuple(map(len, touched)), *parts) if parts[1:] else parts[0]
        padding = tuple(read.padding for read in reads)
        return Task(None, np.pad, window, padding) if any(map(any, padding)) else window

    def _part(self, data: Blocks, block: Block, spans: tuple[Span, ...]) -> Any:
        source = data.tasks.get(block) or TaskRef((data.name, *block))
        if (source.key, spans) not in self._parts:
            shape = data.shape_of(block)
            is_whole = spans == tuple((0, length) for length in shape)
            task: tuple[Any, ...] = (operator.getitem, source, _slices(spans) or ...)
            if block not in data.tasks:
                task = (checked, source, str(source.key), shape, data.dtype, _slices(spans))
            # Cut by a task of its own, a halo travels between workers without its block.
            is_apart = not is_whole and math.prod(shape) * data.dtype.itemsize > _LIGHT
            self._parts[source.key, spans] = self.add(*task) if is_apart else Task(None, *task)
        return self._parts[source.key, spans]

    def write(self, data: Blocks, spans: Sequence[Span], *task: Any) -> None:
        """Puts what `task` gives in a box of `data`."""
        values = self.add(*task)
        touched = [data.overlaps(axis, *span) for axis, span in enumerate(spans)]
        for each in itertools.product(*touched):
            block, within = tuple(k for k, _ in each), tuple(span for _, span in each)
            moves = (data.start_of(axis, k) - spans[axis][0] for axis, k in enumerate(block))
            taken = _slices([(a + move, b + move) for (a, b), move in zip(within, moves)])
            part = values
            if any(len(chunks) > 1 for chunks in touched):
                part = self.add(operator.getitem, values, taken)
            if within != (whole := tuple((0, length) for length in data.shape_of(block))):
                part = self.add(pasted, self._part(data, block, whole), _slices(within), part)
            data.tasks[block] = part

    def arrays(
        self, results: Mapping[Block, TaskRef], grid: Grid, dtypes: Sequence[DType]
    ) -> list[da.Array]:
        """A Dask array for each item of the lists that the blocks' tasks give."""
        made = [Blocks(grid, dtype) for dtype in dtypes]
        for number, data in enumerate(made):
            data.tasks = {b: self.add(operator.getitem, t, number) for b, t in results.items()}
        return self.finished(made)

    def finished(self, arrays: Sequence[Blocks]) -> list[da.Array]:
        """A block that nothing was written to is empty, or else stays what it was."""
        made = []
        for data in arrays:
            for block in np.ndindex(*map(len, data.grid)):
                if block not in data.tasks:
                    starts = [data.start_of(axis, k) for axis, k in enumerate(block)]
                    spans = [(a, a + n) for a, n in zip(starts, data.shape_of(block))]
                    window = self.read(data, [Read([span]) for span in spans])
                    data.tasks[block] = self.add(np.asarray, window)
        read = [each.data for each in self._read.values()]
        graph = HighLevelGraph.from_collections(self.name, self._tasks, read)
        for number, data in enumerate(arrays):
            name = f"result{number}-{self.name}"
            picks = {(name, *at): Alias((name, *at), task.key) for at, task in data.tasks.items()}
            own = HighLevelGraph(
                {**graph.layers, name: picks}, {**graph.dependencies, name: {self.name}}
            )
            meta = np.empty((0,) * len(data.grid), data.dtype)
            made.append(da.Array(own, name, data.grid, meta=meta))
        return made
