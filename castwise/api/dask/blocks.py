"""Dask tasks that run a piece of a program on each block of a grid."""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from castwise.api.dask.worker import assemble, checked
from castwise.ir import extents
from castwise.ir.dtypes import DType
from castwise.partition.pieces import Box

Chunks: TypeAlias = tuple[int, ...]
Grid: TypeAlias = tuple[Chunks, ...]
Block: TypeAlias = tuple[int, ...]


def block_box(rank: int) -> Box:
    """Any block of a grid. `blocks_of` gives these names their values."""
    return tuple((extents.symbol(f"start{k}"), extents.symbol(f"length{k}")) for k in range(rank))


def blocks_of(grid: Grid) -> Iterator[tuple[Block, dict[str, int]]]:
    starts = [[0, *itertools.accumulate(chunks)] for chunks in grid]
    for block in np.ndindex(*map(len, grid)):
        sizes = {f"start{k}": starts[k][at] for k, at in enumerate(block)}
        yield block, sizes | {f"length{k}": grid[k][at] for k, at in enumerate(block)}


def _overlaps(edges: Sequence[int], start: int, stop: int) -> list[tuple[int, slice]]:
    """The chunks that a range touches, and the part of each."""
    first, last = bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)
    return [
        (k, slice(max(start, edges[k]) - edges[k], min(stop, edges[k + 1]) - edges[k]))
        for k in range(first, last)
    ]


class Layer:
    """The tasks of one stage, and the arrays that they read."""

    def __init__(self, label: str, *identity: Any) -> None:
        self.name = f"{label}-{tokenize(*identity)}"
        self._tasks: dict[Any, Task] = {}
        self._read: dict[str, tuple[da.Array, list[list[int]]]] = {}

    def add(self, function: Any, *arguments: Any) -> TaskRef:
        key = (self.name, len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def read(self, data: Any, box: Box, sizes: Mapping[str, int]) -> Any:
        """A task's argument for a box of `data`, which is a Dask array or a number."""
        if not isinstance(data, da.Array):
            return data
        ranges = [[extents.evaluate(each, sizes) for each in pair] for pair in box]
        if any(length <= 0 for _, length in ranges):
            return np.empty([max(length, 0) for _, length in ranges], data.dtype)
        if data.name not in self._read:
            self._read[data.name] = data, [[0, *itertools.accumulate(c)] for c in data.chunks]
        edges = self._read[data.name][1]
        touched = [_overlaps(e, start, start + length) for e, (start, length) in zip(edges, ranges)]
        parts = []
        for each in itertools.product(*touched):
            key, slices = (data.name, *(k for k, _ in each)), tuple(s for _, s in each)
            shape = tuple(int(chunks[k]) for (k, _), chunks in zip(each, data.chunks))
            # Cut by a task of its own, so that a halo travels between workers without its block.
            parts.append(self.add(checked, TaskRef(key), str(key), shape, data.dtype, slices))
        return self.add(assemble, tuple(map(len, touched)), *parts) if parts[1:] else parts[0]

    def arrays(
        self, results: Mapping[Block, TaskRef], grid: Grid, dtypes: Sequence[DType]
    ) -> list[da.Array]:
        """A Dask array for each item of the lists that the blocks' tasks give."""
        read = [data for data, _ in self._read.values()]
        graph = HighLevelGraph.from_collections(self.name, self._tasks, read)
        arrays = []
        for number, dtype in enumerate(dtypes):
            name = f"result{number}-{self.name}"
            picks = {
                (name, *block): Task((name, *block), operator.getitem, result, number)
                for block, result in results.items()
            }
            own = HighLevelGraph(
                {**graph.layers, name: picks}, {**graph.dependencies, name: {self.name}}
            )
            arrays.append(da.Array(own, name, grid, meta=np.empty((0,) * len(grid), dtype)))
        return arrays
