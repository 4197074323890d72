"""The `Stager` for Dask: each stage becomes a layer of tasks, one for each block."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from castwise.api.dask.blocks import Grid
from castwise.api.dask.chains import Chains
from castwise.api.dask.layers import LayerMaker, block_box
from castwise.api.dask.layout import Layouts
from castwise.api.dask.refusals import Refusals
from castwise.api.dask.storing import Storing
from castwise.dialects import array, function
from castwise.dialects.function import Port
from castwise.errors import ArgumentError
from castwise.frontend.tracing.callers import Callers
from castwise.ir.op import Op, place_of, yielded
from castwise.ir.types import type_of
from castwise.partition import pieces, stages, unrolling
from castwise.partition.foresight import Foresight
from castwise.partition.isolation import Isolated
from castwise.partition.pieces import Piece
from castwise.partition.windows import Uncuttable, Windows
from castwise.rewriting.rewriter import remove_dead_code
from castwise.runtime.device import Device

_MOST_OPS = 100
"""Of all the programs of one stage together. More take long to compile."""


class BlockStager:
    def __init__(
        self, func: FuncOp, arguments: Sequence[Any], device: Device | str | None, callers: Callers
    ) -> None:
        """`func` is prepared for stages. It takes Dask or host arrays, or numbers."""
        whole, func = func, unrolling.empty_copy(func)
        self._func, self._count = func, len(function.result_ports(whole))
        sizes = function.sizes_of(func).values
        self._layouts = Layouts(sizes)
        self._refusals = Refusals(callers, self._layouts)
        self._known: dict[SSAValue, Any] = {}
        """The values that stages read and do not compute: Dask arrays and numbers."""
        self._at_hand: dict[BlockArgument, Any] = {}
        """The arguments that are not lazy."""
        self._layers = LayerMaker(func, sizes, self._known, device)
        self._windows: dict[Op, Windows] = {}
        self._obstacles: dict[Any, tuple[SSAValue, int]] = {}
        """By its place, the axis that kept a loop or a branch from running on windows."""
        self._storing = Storing(func, self._layouts)
        self._chains = Chains(self._known, self._storing.can_store)
        self._laid_out: Operation | None = None
        for value, data, port in zip(func.args, arguments, function.argument_ports(func)):
            lazy = isinstance(data, da.Array)
            self._layouts.argument(value, port.name or "x", data.chunks if lazy else None)
            kept = lazy or port.scalar or type_of(value).weak
            self._known[value] = data if kept else da.from_array(np.asarray(data), chunks=-1)
            if not lazy:
                self._at_hand[value] = data
        unrolling.unroll(whole, func, arguments, self)
        self._lay_out_before(func.body.block.last_op)
        remove_dead_code(func.body.block)
        self._gives = list(zip(yielded(func.body.block), function.result_ports(func)))

    def results(self) -> list[Any]:
        """A lazy array for each result, but None for one that only raises."""
        found = iter(stages.run(self._func, self, [v for v, p in self._gives if not p.raises]))
        return [None if port.raises else next(found) for _, port in self._gives[: self._count]]

    def _lay_out_before(self, end: Operation | None) -> None:
        """Chunks are chosen while the function is unrolled, since they decide which loops stay."""
        last = self._laid_out
        op = self._func.body.block.first_op if last is None else last.next_op
        while op is not end and isinstance(op, Op):
            if op not in self._windows:
                self._layouts.follow(op)
            self._laid_out, op = op, op.next_op

    # What `unrolling` asks

    def keeps(self, op: array.LoopOp | array.BranchOp) -> bool:
        self._lay_out_before(op)
        own = Isolated(self._func, [op], op.results)
        try:
            windows = Windows(own, self._layouts.cut, lambda: self._steps_of(op))
        except Uncuttable as needs:
            if self._refusals.is_refused(op):
                raise self._refusals.needs_whole(op, needs.value, needs.axis) from None
            self._obstacles[place_of(op)] = needs.value, needs.axis
            return False
        if windows.is_wasteful and self._is_nest(op):
            return False  # its inner loops are better cut into rounds
        self._windows[op] = windows
        self._layouts.windowed(op, windows)
        return True

    def _is_nest(self, op: Op) -> bool:
        """Whether it is a counted loop of the user's, with loops but no other control in it."""
        kinds = (each for each in op.walk() if isinstance(each, array.ControlOp))
        controls = [each for each in kinds if not isinstance(each, array.CheckOp)]
        counted = all(isinstance(c, array.LoopOp) and not c.guarded.data for c in controls)
        return counted and len(controls) > 1 and not self._refusals.caller_of(op)

    def carries(self, values: Sequence[SSAValue], initial: Sequence[SSAValue]) -> None:
        for value, old in zip(values, initial):
            if value not in self._storing.carried and value not in initial:
                self._layouts.replaces(value, old)
        self._storing.carried.update(values)

    def _steps_of(self, op: Op) -> int | None:
        foresight = Foresight(self._func, self._at_hand, [op])
        return foresight.run().steps[op] if foresight.is_possible else None

    def can_read(self, value: SSAValue) -> bool:
        return Foresight(self._func, self._at_hand, [value]).is_possible

    def read(self, value: SSAValue, op: Op) -> Any:
        if (foresight := Foresight(self._func, self._at_hand, [value])).is_possible:
            return foresight.run().values[value]
        if isinstance(op, array.BindOp) and op.is_sizing:
            raise self._refusals.length_from_data(op)
        raise self.refusal(op, "what happens here depends on the values of arrays")

    def refusal(self, op: Op, cause: str) -> ArgumentError:
        return self._refusals.not_unrolled(op, cause, self._obstacles.get(place_of(op)))

    # What `stages` asks

    def follow(self, op: Op) -> None:
        if isinstance(op, array.IndexOp) and (number := stages.counter_of(op)) is not None:
            self._known[op.result] = number
        self._store(self._storing.before(op))
        is_merged = self._refusals.merges(op)
        self._store(op.results if is_merged else self._storing.after(op))

    def _store(self, values: Iterable[SSAValue]) -> None:
        """Each gets a stage, which those of one layout share."""
        groups: dict[Grid, list[SSAValue]] = {}
        for value in dict.fromkeys(value for value in values if value not in self._known):
            groups.setdefault(self._layouts.own_grid(value), []).append(value)
        for grid, alike in groups.items():
            self._store(self._chains.breaks(alike))
            self._known.update(zip(alike, self._arrays(alike, grid)))

    def is_split(self, op: array.FoldOp) -> bool:
        items, axes = op.operands[: len(op.results)], op.axes.data
        if op.running.data:
            return op.unordered.data and len(self._layouts.grid(*items)[axes[0]]) > 1
        return any(self._layouts.is_split(each, axes) for each in items)

    def _staged(self, op: Op, arrays: Sequence[da.Array]) -> None:
        self._known.update(zip(op.results, arrays))
        self._store(self._storing.after(op, is_stage=True))

    def reduce(self, op: array.FoldOp) -> None:
        self._store(self._storing.before(op, is_stage=True))
        self._store(self._chains.breaks(op.operands))
        self._staged(op, self._layers.reduced(op, self._layouts.grid(*op.items)))

    def scan(self, op: array.FoldOp) -> None:
        self._store(self._storing.before(op, is_stage=True))
        self._store(self._chains.breaks(op.operands))
        self._staged(op, self._layers.scanned(op, self._layouts.grid(*op.items)))

    def has_split_items(self, op: array.ScatterOp) -> bool:
        return self._layouts.has_split_items(op)

    def scatter(self, op: array.ScatterOp) -> None:
        self._store(self._chains.breaks(op.operands))
        axis, grid = op.axis.data, self._layouts.grid(op.values)
        along = self._layouts.grid(op.values, op.indices)[axis]
        start = self._array(op.base, self._layouts.grid(op.base))
        self._staged(
            op, self._layers.scattered(op, start, (*grid[:axis], along, *grid[axis + 1 :]))
        )

    def loop(self, op: array.LoopOp | array.BranchOp) -> None:
        windows = self._windows[op]
        carried = op.operands if windows.in_rounds else ()
        self._store(self._chains.breaks(carried))
        inputs = [self._array(value, windows.grid(k)) for k, value in enumerate(carried)]
        rest = windows.inputs[len(carried) :]
        self._store(rest)
        inputs += [self._known[value] for value in rest]
        self._staged(op, self._layers.windowed(windows, inputs, op.results))

    def layout(self, value: SSAValue) -> Grid:
        return self._layouts.grid(value)

    def compute(self, values: Sequence[SSAValue]) -> list[da.Array]:
        """Each block's task also makes the function's checks."""
        grid, checks = self.layout(values[0]), [each for each in self._gives if each[1].raises]
        if checks or any(value not in self._known or value in self._func.args for value in values):
            return self._arrays(values, grid, checks)
        return [self._array(value, grid) for value in values]

    def _array(self, value: SSAValue, grid: Grid) -> da.Array:
        data = self._known.get(value)
        if isinstance(data, da.Array) and data.chunks == grid:
            return data
        if isinstance(data, da.Array) and value not in self._func.args:
            return data.rechunk(grid, method="tasks")
        return self._arrays([value], grid)[0]

    def _windows_for(self, values: Sequence[SSAValue], grid: Grid) -> Windows | None:
        """If blocks at the edges and corners would each need a long program of their own."""
        ops = pieces.producers(values, self._known)
        kinds = math.prod(min(len(chunks), 3) for chunks in grid)
        if kinds < 4 or kinds * len(ops) < _MOST_OPS or not any(map(self._layouts.has_edges, ops)):
            return None
        try:
            windows = Windows(Isolated(self._func, ops, values), self._layouts.cut, grid=grid)
        except Uncuttable:
            return None
        return windows if all(windows.grid(k) == grid for k in range(len(values))) else None

    def _arrays(
        self, values: Sequence[SSAValue], grid: Grid, checks: Sequence[tuple[SSAValue, Port]] = ()
    ) -> list[da.Array]:
        if (windows := self._windows_for(values, grid)) is not None:
            self._store(windows.inputs)
            made = self._layers.windowed(windows, [self._known[v] for v in windows.inputs], values)
            if not checks:
                return made
            self._known.update(zip(values, made))
        wanted = [(value, block_box(value, grid)) for value in values]
        wanted += [(flag, ()) for flag, _ in checks]
        gives = [Port()] * len(values) + [port for _, port in checks]

        def cut(sizes: Mapping[str, int]) -> Piece:
            piece = pieces.cut(self._func, wanted, self._known, sizes)
            func = function.first_function(piece.module)
            function.set_ports(func, function.argument_ports(func), gives)
            return piece

        return self._layers.mapped(cut, grid, [type_of(value).dtype for value in values])
