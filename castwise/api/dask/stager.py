"""The `Stager` for Dask: each stage becomes a layer of tasks, one for each block."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.api.dask.blocks import Block, Grid, Layer, block_box, blocks_of
from castwise.api.dask.layout import Layouts
from castwise.api.dask.worker import BlockProgram
from castwise.dialects import array, function, text
from castwise.dialects.function import Port
from castwise.errors import ArgumentError
from castwise.ir.op import Op, place_of, yielded
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.partition import pieces, stages, unrolling
from castwise.partition.pieces import Box, Piece
from castwise.runtime.device import Device

_FAN_IN = 16
"""How many blocks' partial results one task combines."""


def _box(value: SSAValue, grid: Grid) -> Box:
    ranges = zip(grid, block_box(len(grid)), pieces.whole(type_of(value).shape))
    return tuple(block if len(chunks) > 1 else whole for chunks, block, whole in ranges)


class BlockStager:
    def __init__(self, func: FuncOp, arguments: Sequence[Any], device: Device | str | None) -> None:
        """`func` is prepared for stages. It takes Dask or host arrays, or numbers."""
        whole, func = func, unrolling.empty_copy(func)
        self.function, self.device = func, device
        self.count = len(function.result_ports(whole))
        self.sizes = function.sizes_of(func).values
        self.layouts = Layouts(self.sizes)
        self.known: dict[SSAValue, Any] = {}
        """The values that stages read and do not compute: Dask arrays and numbers."""
        for value, data, port in zip(func.args, arguments, function.argument_ports(func)):
            lazy = isinstance(data, da.Array)
            self.layouts.given(value, data.chunks if lazy else None)
            kept = lazy or port.scalar or type_of(value).weak
            self.known[value] = data if kept else da.from_array(np.asarray(data), chunks=-1)
        unrolling.unroll(whole, func, arguments, self)
        self.gives = list(zip(yielded(func.body.block), function.result_ports(func)))

    def results(self) -> list[Any]:
        """A lazy array for each result, but None for one that only raises."""
        found = iter(stages.run(self.function, self, [v for v, p in self.gives if not p.raises]))
        return [None if port.raises else next(found) for _, port in self.gives[: self.count]]

    def runs_whole(self, op: Op) -> bool:
        return False

    def read(self, value: SSAValue, op: Op) -> Any:
        if isinstance(op, array.BindOp) and op.is_sizing:
            raise ArgumentError(
                "with Dask arrays every step is laid out before any runs, but this length comes "
                "from data; select with Dask outside the function, or pass it to x.map_blocks",
                place_of(op),
            )
        raise self.refusal(op, "what happens here depends on the values of arrays")

    def refusal(self, op: Op, cause: str) -> ArgumentError:
        return ArgumentError(
            f"with Dask arrays every step is laid out before any runs, but {cause}; use np.where, "
            "call the function for each step, or pass it to x.map_blocks",
            place_of(op),
        )

    def follow(self, op: Op) -> None:
        self.layouts.follow(op)

    def is_split(self, op: array.FoldOp) -> bool:
        return any(self.layouts.is_split(v, op.axes.data) for v in op.operands[: len(op.results)])

    def reduce(self, op: array.FoldOp) -> None:
        for result, data in zip(op.results, self._fold(op)):
            self.known[result] = data
            self.layouts.given(result, data.chunks)

    def has_split_items(self, op: array.ScatterOp) -> bool:
        axis, items = op.axis.data, (op.values, op.indices)
        count, length = (sum(self.layouts.grid(each)[axis]) for each in (op.values, op.base))
        return count > length and any(self.layouts.is_split(each, [axis]) for each in items)

    def scatter(self, op: array.ScatterOp) -> None:
        axis, grid = op.axis.data, self.layouts.grid(op.values)
        along = self.layouts.grid(op.values, op.indices)[axis]
        grid = (*grid[:axis], along, *grid[axis + 1 :])
        piece = pieces.cut_scatter(self.function, op, _box(op.values, grid), self.known)
        (self.known[op.result],) = self._arrays([op.base], [])
        layer, blocks = self._run(piece, grid, chained=axis)
        last = {(*at[:axis], 0, *at[axis + 1 :]): task for at, task in blocks.items()}
        grid = (*grid[:axis], (self.known[op.result].shape[axis],), *grid[axis + 1 :])
        (self.known[op.result],) = layer.arrays(last, grid, [op.type.dtype])
        self.layouts.given(op.result, grid)

    def layout(self, value: SSAValue) -> Grid:
        return self.layouts.grid(value)

    def compute(self, values: Sequence[SSAValue]) -> list[da.Array]:
        """Each block's task also makes the function's checks."""
        return self._arrays(values, [(v, port) for v, port in self.gives if port.raises])

    def _arrays(
        self, values: Sequence[SSAValue], checks: list[tuple[SSAValue, Port]]
    ) -> list[da.Array]:
        grid = self.layout(values[0])
        wanted = [(value, _box(value, grid)) for value in values]
        piece = pieces.cut(self.function, wanted + [(c, ()) for c, _ in checks], self.known)
        func = function.first_function(piece.module)
        gives = [Port()] * len(values) + [port for _, port in checks]
        function.set_ports(func, function.argument_ports(func), gives)
        layer, blocks = self._run(piece, grid)
        return layer.arrays(blocks, grid, [type_of(value).dtype for value in values])

    def _program(self, piece: Piece, grid: Grid) -> BlockProgram:
        # Each task brings the sizes, so that one text serves arrays of any size.
        names = [*self.sizes, *next(blocks_of(grid))[1], pieces.LENGTH]
        function.set_sizes(function.first_function(piece.module), Sizes(dict.fromkeys(names, 0)))
        return BlockProgram(text.render(piece.module, locations=True), self.device)

    def _run(
        self, piece: Piece, grid: Grid, chained: int | None = None
    ) -> tuple[Layer, dict[Block, TaskRef]]:
        """Along the axis `chained`, a block's first input is the result of the one before it."""
        program = self._program(piece, grid)
        inputs = [(self.known[value], box) for value, box in piece.inputs]
        identity = [(data, str(box)) for data, box in inputs]
        layer = Layer(
            self.function.sym_name.data, program.ir, str(self.device), self.sizes, grid, identity
        )
        tasks: dict[Block, TaskRef] = {}
        for block, own in blocks_of(grid):
            sizes = self.sizes | own
            given = []
            if chained is not None and block[chained]:
                before = (*block[:chained], block[chained] - 1, *block[chained + 1 :])
                given.append(layer.add(operator.getitem, tasks[before], 0))
            given += [layer.read(*each, sizes) for each in inputs[len(given) :]]
            tasks[block] = layer.add(program, sizes, *given)
        return layer, tasks

    def _fold(self, op: array.FoldOp) -> list[da.Array]:
        """Folds each block, and then the blocks' states, in a tree. The state is already wide."""
        grid = self.layouts.grid(*op.operands[: len(op.results)])
        box, kept = (
            _box(op.operands[0], grid),
            [k for k in range(len(grid)) if k not in op.axes.data],
        )
        layer, partial = self._run(pieces.cut_fold(self.function, op, box, self.known), grid)
        states: dict[Block, list[TaskRef]] = {}
        for block, task in partial.items():
            states.setdefault(tuple(block[k] for k in kept), []).append(task)

        grid = tuple(grid[k] for k in kept)
        shape = tuple(length for _, length in _box(op.results[0], grid))
        join = self._program(pieces.join_fold(self.function, op, shape), grid).join
        totals = {}
        for block, own in blocks_of(grid):
            level = states[block]
            while len(level) > 1:
                runs = [level[k : k + _FAN_IN] for k in range(0, len(level), _FAN_IN)]
                level = [
                    layer.add(join, self.sizes | own | {pieces.LENGTH: len(r)}, *r) for r in runs
                ]
            totals[block] = level[0]
        return layer.arrays(totals, grid, [tensor.dtype for tensor in op.types])
