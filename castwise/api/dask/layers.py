"""Builds the layer of Dask tasks for each kind of stage."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.api.dask.blocks import Block, Blocks, Grid, Layer, blocks_of
from castwise.api.dask.worker import BlockProgram, picked
from castwise.dialects import array, function, text
from castwise.ir.dtypes import DType
from castwise.ir.op import Op
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.partition import pieces, tiles
from castwise.partition.pieces import Box, Piece
from castwise.partition.shares import Read
from castwise.partition.windows import Windows
from castwise.runtime.device import Device

Cut: TypeAlias = Callable[[Mapping[str, int]], Piece]

_FAN_IN = 16
"""How many blocks' partial results one task combines."""


def block_box(value: SSAValue, grid: Grid) -> Box:
    ranges = zip(grid, tiles.any_box(len(grid)), pieces.whole(type_of(value).shape))
    return tuple(block if len(chunks) > 1 else whole for chunks, block, whole in ranges)


def _before(block: Block, axis: int) -> Block:
    return (*block[:axis], block[axis] - 1, *block[axis + 1 :])


def _item(task: TaskRef, number: int) -> Task:
    return Task(None, operator.getitem, task, number)


class _Stage:
    """The program of each block of a grid. Blocks that are alike share one."""

    def __init__(self, maker: LayerMaker, cut: Cut, grid: Grid, given: int = 0) -> None:
        """The first `given` inputs of each piece come with the call of `task`."""
        self._known, self._given = maker.known, given
        variants = pieces.Variants(cut)
        self.sizes = {block: maker.sizes | own for block, own in blocks_of(grid)}
        self._pieces = {block: variants.at(sizes) for block, sizes in self.sizes.items()}
        names = next(iter(self.sizes.values()))
        distinct = {id(piece): piece for piece in self._pieces.values()}
        self._programs = {key: maker.program(each.module, names) for key, each in distinct.items()}
        self.identity = [
            (
                self._programs[key].ir,
                str(each.assumed),
                [(self._known[v], str(box)) for v, box in each.inputs[given:]],
            )
            for key, each in distinct.items()
        ]

    def task(self, layer: Layer, block: Block, *first: Any) -> TaskRef:
        piece, sizes = self._pieces[block], self.sizes[block]
        inputs = [
            layer.read(self._known[value], [Read([span]) for span in pieces.bounds_of(box, sizes)])
            for value, box in piece.inputs[self._given :]
        ]
        return layer.add(self._programs[id(piece)], sizes, *first, *inputs)


class LayerMaker:
    def __init__(
        self,
        func: FuncOp,
        sizes: dict[str, int],
        known: Mapping[SSAValue, Any],
        device: Device | str | None,
    ) -> None:
        self._func, self.sizes, self.known, self._device = func, sizes, known, device

    def program(self, module: ModuleOp, names: Iterable[str]) -> BlockProgram:
        # Each task brings the sizes, so that one text serves arrays of any size.
        sizes = Sizes(dict.fromkeys([*names, pieces.LENGTH], 0))
        function.set_sizes(function.first_function(module), sizes)
        return BlockProgram(text.render(module, locations=True), self._device)

    def _layer(self, *identity: Any) -> Layer:
        return Layer(self._func.sym_name.data, str(self._device), self.sizes, *identity)

    def _stage(
        self, cut: Callable[..., Piece], op: Op, of: SSAValue, grid: Grid, given: int = 0
    ) -> _Stage:
        box = block_box(of, grid)
        return _Stage(self, functools.partial(cut, self._func, op, box, self.known), grid, given)

    def mapped(self, cut: Cut, grid: Grid, dtypes: Sequence[DType]) -> list[da.Array]:
        stage = _Stage(self, cut, grid)
        layer = self._layer(grid, stage.identity)
        return layer.arrays({at: stage.task(layer, at) for at in stage.sizes}, grid, dtypes)

    def _joiner(self, op: array.FoldOp, grid: Grid) -> Callable[..., list[Any]]:
        box = block_box(op.items[0], grid)
        shape = tuple(length for k, (_, length) in enumerate(box) if k not in op.axes.data)
        module = pieces.join_fold(self._func, op, shape).module
        return self.program(module, self.sizes | next(blocks_of(grid))[1]).join

    def reduced(self, op: array.FoldOp, grid: Grid) -> list[da.Array]:
        """Folds each block, and then the blocks' states, in a tree. The state is already wide."""
        stage, join = self._stage(pieces.cut_fold, op, op.items[0], grid), self._joiner(op, grid)
        layer = self._layer(grid, stage.identity)
        kept = [k for k in range(len(grid)) if k not in op.axes.data]
        groups: dict[Block, list[Block]] = {}
        for block in stage.sizes:
            groups.setdefault(tuple(block[k] for k in kept), []).append(block)
        totals = {}
        for at, blocks in groups.items():
            level = [stage.task(layer, block) for block in blocks]
            sizes = stage.sizes[blocks[0]] | {
                f"{n}{k}": 0 for k in op.axes.data for n in ("start", "length")
            }
            while len(level) > 1:
                runs = [level[k : k + _FAN_IN] for k in range(0, len(level), _FAN_IN)]
                level = [layer.add(join, sizes | {pieces.LENGTH: len(r)}, *r) for r in runs]
            totals[at] = level[0]
        return layer.arrays(totals, tuple(grid[k] for k in kept), [t.dtype for t in op.types])

    def scanned(self, op: array.FoldOp, grid: Grid) -> list[da.Array]:
        """Only the blocks' totals are added up in turn. Each block is then scanned from its own."""
        (axis,), count = op.axes.data, len(op.results)
        totals, join = self._stage(pieces.cut_fold, op, op.items[0], grid), self._joiner(op, grid)
        scans = self._stage(pieces.cut_scan, op, op.items[0], grid, count)
        layer = self._layer(grid, totals.identity, scans.identity)
        states: dict[Block, TaskRef] = {}
        results = {}
        for block, sizes in scans.sizes.items():
            if not block[axis]:
                shape = tuple(grid[k][at] for k, at in enumerate(block) if k != axis)
                starts = zip(map(array.constant_of, op.identities), op.types)
                first = [Task(None, np.full, shape, number, t.dtype) for number, t in starts]
            else:
                states[block] = totals.task(layer, before := _before(block, axis))
                if before in states:
                    pair = states[before], states[block]
                    states[block] = layer.add(join, sizes | {pieces.LENGTH: 2}, *pair)
                first = [_item(states[block], k) for k in range(count)]
            results[block] = scans.task(layer, block, *first)
        return layer.arrays(results, grid, [tensor.dtype for tensor in op.types])

    def scattered(self, op: array.ScatterOp, start: da.Array, grid: Grid) -> list[da.Array]:
        """The table passes through the blocks of the items, which have the chunks `grid`."""
        axis, stage = op.axis.data, self._stage(pieces.cut_scatter, op, op.values, grid, 1)
        layer, length = self._layer(grid, stage.identity, start), start.shape[axis]
        tasks: dict[Block, TaskRef] = {}
        for block, sizes in stage.sizes.items():
            spans = pieces.bounds_of(block_box(op.values, grid), sizes)
            spans[axis], line = (0, length), (*block[:axis], 0, *block[axis + 1 :])
            so_far = (
                _item(tasks[line], 0)
                if block[axis]
                else layer.read(start, [Read([s]) for s in spans])
            )
            tasks[line] = stage.task(layer, block, so_far)
        return layer.arrays(tasks, (*grid[:axis], (length,), *grid[axis + 1 :]), [op.type.dtype])

    def windowed(
        self, windows: Windows, inputs: list[Any], values: Sequence[SSAValue]
    ) -> list[da.Array]:
        """All the rounds of a loop are one layer, and run one program."""
        rounds = list(windows.rounds())
        names = self.sizes | (rounds[0][0].sizes if rounds else {})
        grids = [windows.grid(k) for k in range(len(values))]
        if not rounds:
            return inputs[: len(grids)]
        program = self.program(windows.module(), names)
        layer = self._layer(
            program.ir, inputs, grids, str(rounds[0]), str([r[0].sizes for r in rounds])
        )
        results = [Blocks(grid, type_of(value).dtype) for grid, value in zip(grids, values)]
        if windows.in_rounds:
            results = list(map(layer.blocks, inputs[: len(results)]))
            inputs = results + inputs[len(results) :]
        for jobs in rounds:
            windowed = (map(layer.read, inputs, job.reads) for job in jobs)
            tasks = [layer.add(program, self.sizes | j.sizes, *w) for j, w in zip(jobs, windowed)]
            for job, task in zip(jobs, tasks):
                for number, (result, writes) in enumerate(zip(results, job.writes)):
                    if writes is not None:
                        part = tuple(each.source for each in writes)
                        layer.write(result, [w.span for w in writes], picked, task, number, part)
        return layer.finished(results)
