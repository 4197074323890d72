"""Cuts a function on whole arrays into stages, wherever a block needs data from other blocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.api.dask.axes import as_slices, split_of
from castwise.api.dask.stage import Chunks, Source, Stage
from castwise.backends.opencl import Device
from castwise.dialects import array, extents, function
from castwise.dialects.extents import Index
from castwise.dialects.function import Port
from castwise.dialects.syntax import Op, ops_of, yielded
from castwise.dialects.types import type_of
from castwise.passes.builder import Value

Layout: TypeAlias = tuple[Chunks | None, ...]
"""For each axis: its chunks, `_WHOLE`, or None if any will do."""

_WHOLE: Chunks = ()
"""The axis cannot be computed in pieces."""
_FAN_IN = 16
"""How many blocks' partial results one task combines."""


def _agreed(wishes: Sequence[Chunks | None]) -> Chunks | None:
    stated = [chunks for chunks in wishes if chunks is not None]
    return _WHOLE if _WHOLE in stated else max(stated, key=len, default=None)


class Partition:
    def __init__(self, func: FuncOp, arguments: Sequence[Any], device: Device | str | None) -> None:
        """`func` has explicit types and folds. It takes Dask or host arrays, or numbers."""
        self.function, self.device = func, device
        self.sizes = function.sizes_of(func).values
        self.sources: dict[SSAValue, Source] = {}
        self.layouts: dict[SSAValue, Layout] = {}
        self.chunks_by_extent: dict[Index, Chunks] = {}
        for value, data, port in zip(
            func.body.block.args, arguments, function.argument_ports(func)
        ):
            tensor = type_of(value)
            if isinstance(data, da.Array):
                self.chunks_by_extent.update(zip(tensor.shape, data.chunks))
            elif not (tensor.weak or port.scalar):
                data = da.from_array(np.asarray(data), chunks=-1)
            self._read(value, Source.of(data, port.name, port.scalar))
        for op in ops_of(func.body.block):
            self._visit(op)

    def results(self) -> list[Any]:
        """A lazy array for each result, but None for one that only raises."""
        values, ports = yielded(self.function.body.block), function.result_ports(self.function)
        checks = [(value, port) for value, port in zip(values, ports) if port.raises]
        groups: dict[tuple[Chunks, ...], list[SSAValue]] = {}
        for value, port in zip(values, ports):
            if not port.raises:
                groups.setdefault(self._grid(value), []).append(value)
        found: dict[SSAValue, Any] = {}
        for group in groups.values():
            found.update(zip(group, self._arrays(group, checks)))
        return [found.get(value) for value in values]

    def _read(self, value: SSAValue, source: Source) -> None:
        self.sources[value] = source
        chunks = dict(zip(source.axes, getattr(source.data, "chunks", ())))
        self.layouts[value] = tuple(chunks.get(axis) for axis in range(len(type_of(value).shape)))

    def _grid(self, *values: SSAValue) -> tuple[Chunks, ...]:
        """An axis that none of the values decides follows the argument whose extent it has."""
        layout = map(_agreed, zip(*(self.layouts[value] for value in values)))
        return tuple(
            (self.chunks_by_extent.get(extent) if chunks is None else chunks)
            or (extents.evaluate(extent, self.sizes),)
            for chunks, extent in zip(layout, type_of(values[0]).shape)
        )

    def _visit(self, op: Op) -> None:
        split = split_of(op)
        wishes: list[list[Chunks | None]] = [
            [_WHOLE if axis in split.whole else None] for axis in range(len(op.type.shape))
        ]
        crosses = False
        for operand, axes in zip(op.operands, split.operands):
            for axis, chunks in zip(axes, self.layouts[operand]):
                if axis is None:
                    crosses |= len(chunks or ()) > 1
                else:
                    wishes[axis].append(chunks)
        if not (crosses and self._cut(op)):
            self.layouts.update(dict.fromkeys(op.results, tuple(map(_agreed, wishes))))

    def _cut(self, op: Op) -> bool:
        """Gives `op`, which reads across blocks, tasks of its own. Otherwise they are merged."""
        if isinstance(op, array.FoldOp):
            for result, data in zip(op.results, self._fold(op)):
                self._read(result, Source.of(data))
        elif isinstance(op, array.ViewOp) and (sliced := as_slices(op, self.sizes)):
            self._read(op.results[0], Source(self._array(op.operands[0])[sliced[0]], sliced[1]))
        elif isinstance(op, array.ReshapeOp):
            data = self._array(op.operands[0])
            shape = tuple(extents.evaluate(extent, self.sizes) for extent in op.type.shape)
            try:
                data = data.reshape(shape)
            except NotImplementedError:  # Dask only merges axes, or splits them
                data = data.ravel().reshape(shape)
            self._read(op.results[0], Source.of(data))
        return op.results[0] in self.sources

    def _array(self, value: SSAValue) -> da.Array:
        source = self.sources.get(value)
        if source and source.axes == tuple(range(len(type_of(value).shape))):
            return source.data
        return self._arrays([value])[0]

    def _arrays(
        self, values: Sequence[SSAValue], checks: Sequence[tuple[SSAValue, Port]] = ()
    ) -> list[da.Array]:
        stage = Stage(self.function, self._grid(values[0]), self.device)
        wanted = [(value, stage.split) for value in values] + [(flag, ()) for flag, _ in checks]
        made = stage.compute(wanted, self.sources)
        flags = [(flag, port) for flag, (_, port) in zip(made[len(values) :], checks)]
        return stage.launch(made[: len(values)], checks=flags)

    def _fold(self, op: array.FoldOp) -> list[da.Array]:
        """Folds each block, and then the blocks' states, in a tree. The state is already wide."""
        count = len(op.results)
        items, identities = op.operands[:count], [(each, ()) for each in op.operands[count:]]
        stage = Stage(self.function, self._grid(*items), self.device)
        operands = stage.compute([(i, stage.split) for i in items] + identities, self.sources)
        states = self._fold_blocks(stage, op, operands)
        while merged := [axis for axis in op.axes if states[0].numblocks[axis] > 1]:
            stage = Stage(
                self.function, states[0].rechunk({merged[0]: _FAN_IN}).chunks, self.device
            )
            axes = tuple(k if k in op.axes else split for k, split in enumerate(stage.split))
            operands = [
                stage.take(Source.of(state), type_of(item), axes)
                for state, item in zip(states, items)
            ]
            states = self._fold_blocks(
                stage, op, operands + stage.compute(identities, self.sources)
            )
        index = tuple(0 if axis in op.axes else slice(None) for axis in range(states[0].ndim))
        return [state[index] for state in states]

    def _fold_blocks(self, stage: Stage, op: array.FoldOp, operands: list[Value]) -> list[da.Array]:
        """One state for each block, with the folded axes kept."""
        kept = tuple(split for axis, split in enumerate(stage.split) if axis not in op.axes)
        shape = tuple(1 if axis in op.axes else n for axis, n in enumerate(operands[0].shape))
        states = [
            stage.reshape(each, shape) for each in stage.copy(op, operands, op.type.shape, kept)
        ]
        chunks = [(1,) * len(c) if axis in op.axes else c for axis, c in enumerate(stage.grid)]
        return stage.launch(states, chunks)
