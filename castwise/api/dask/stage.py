"""One fused program, and the Dask tasks that run it on each block of a grid."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region, SSAValue

from castwise.api.dask.axes import Axes, split_of
from castwise.api.dask.worker import BlockProgram
from castwise.backends.opencl import Device
from castwise.dialects import array, extents, function, text
from castwise.dialects.extents import Shape
from castwise.dialects.function import Port
from castwise.dialects.sizes import Sizes
from castwise.dialects.syntax import Op, ops_of
from castwise.dialects.types import Tensor, type_of
from castwise.passes.builder import Value
from castwise.passes.rewrite import Rewriter

Chunks: TypeAlias = tuple[int, ...]
Piece: TypeAlias = tuple[SSAValue, Axes]
"""A value, and the grid's axis for each of its own."""


class Source(NamedTuple):
    """A value that a stage reads and does not compute."""

    data: Any
    """A Dask array, or a number."""
    axes: tuple[int, ...]
    """The value's axis for each axis of `data`. Along any others it repeats."""
    port: Port = Port()

    @staticmethod
    def of(data: Any, name: str = "", scalar: bool = False) -> Source:
        return Source(data, tuple(range(np.ndim(data))), Port(name, scalar=scalar))


class Stage(Rewriter):
    """Along the grid's axis k, a block has `block{k}` elements and begins at `start{k}`."""

    def __init__(self, whole: FuncOp, grid: Sequence[Chunks], device: Device | str | None) -> None:
        super().__init__(whole)
        self.grid, self.device = tuple(grid), device
        self.split: Axes = tuple(k if len(chunks) > 1 else None for k, chunks in enumerate(grid))
        self.inputs: list[tuple[Any, Axes]] = []
        self.ports: list[Port] = []

    @staticmethod
    def block_shape(shape: Shape, axes: Axes) -> Shape:
        return tuple(
            extent if axis is None else extents.symbol(f"block{axis}")
            for extent, axis in zip(shape, axes)
        )

    def take(self, source: Source, tensor: Tensor, axes: Axes) -> Value:
        """The block of `source` that goes with each task."""
        data, shape = source.data, self.block_shape(tensor.shape, axes)
        along = tuple(axes[axis] for axis in source.axes)
        if along:
            data = data.rechunk([-1 if axis is None else self.grid[axis] for axis in along])
        self.inputs.append((data, along))
        self.ports.append(source.port)
        stored = self.argument(tensor._replace(shape=tuple(shape[axis] for axis in source.axes)))
        position = extents.axis_symbols(len(shape))
        return self.view(stored, [position[axis] for axis in source.axes], shape)

    def compute(self, wanted: Sequence[Piece], sources: Mapping[SSAValue, Source]) -> list[Value]:
        """Copies the ops behind `wanted`, once for each way in which a value meets the grid."""
        needs: dict[SSAValue, dict[Axes, None]] = {}
        for value, axes in wanted:
            needs.setdefault(value, {})[axes] = None
        steps: list[tuple[Op, Axes, list[Piece]]] = []
        for op in reversed(list(ops_of(self.function.body.block))):
            computed = [result for result in op.results if result not in sources]
            for axes in dict.fromkeys(
                axes for result in computed for axes in needs.get(result, ())
            ):
                operands = [
                    (operand, tuple(None if axis is None else axes[axis] for axis in along))
                    for operand, along in zip(op.operands, split_of(op).operands)
                ]
                steps.append((op, axes, operands))
                for value, along in operands:
                    needs.setdefault(value, {})[along] = None

        self.location = self.function.location
        made = {
            (value, axes): self.take(source, type_of(value), axes)
            for value, source in sources.items()
            for axes in needs.get(value, ())
        }
        for op, axes, operands in reversed(steps):
            results = self.copy(op, [made[piece] for piece in operands], op.type.shape, axes)
            made.update(((old, axes), new) for old, new in zip(op.results, results))
        return [made[piece] for piece in wanted]

    def copy(self, op: Op, operands: list[Value], shape: Shape, axes: Axes) -> list[Value]:
        """`op`, for one block of a result of this `shape`."""
        self.location, settings = op.location, op.settings
        if isinstance(op, array.IndexOp):
            position = [
                index if axis is None else index + extents.symbol(f"start{axis}")
                for index, axis in zip(extents.axis_symbols(len(shape)), axes)
            ]
            settings["value"] = extents.at_position(op.value, position)
        types = [tensor._replace(shape=self.block_shape(shape, axes)) for tensor in op.types]
        return self.emit(type(op), operands, types, self.regions(op), **settings)

    def launch(
        self,
        results: Sequence[Value],
        chunks: Sequence[Chunks] | None = None,
        checks: Sequence[tuple[Value, Port]] = (),
    ) -> list[da.Array]:
        """Lazy arrays with a block for each task. `checks` are the results that raise if true."""
        whole = function.sizes_of(self.function).values
        starts = [[0, *itertools.accumulate(each)] for each in self.grid]

        def sizes(block: Sequence[int]) -> dict[str, int]:
            found = {f"block{k}": self.grid[k][at] for k, at in enumerate(block)}
            return whole | found | {f"start{k}": starts[k][at] for k, at in enumerate(block)}

        def reference(data: Any, along: Axes, block: Sequence[int]) -> Any:
            if not isinstance(data, da.Array):
                return data
            return TaskRef((data.name, *(0 if axis is None else block[axis] for axis in along)))

        outputs = [*((result, Port()) for result in results), *checks]
        program = BlockProgram(self._text(outputs, list(sizes([0] * len(starts)))), self.device)
        token = tokenize(program.ir, str(self.device), whole, self.grid, self.inputs)
        name = f"{self.function.sym_name.data}-{token}"
        blocks = list(np.ndindex(*map(len, self.grid)))
        tasks = [
            Task((name, *at), program, sizes(at), *(reference(*each, at) for each in self.inputs))
            for at in blocks
        ]
        lazy = [data for data, _ in self.inputs if isinstance(data, da.Array)]
        graph = HighLevelGraph.from_collections(name, {t.key: t for t in tasks}, lazy)

        def pick(number: int, result: Value) -> da.Array:
            part = f"result{number}-{token}"
            picks = [
                Task((part, *at), operator.getitem, TaskRef((name, *at)), number) for at in blocks
            ]
            layers = {**graph.layers, part: {task.key: task for task in picks}}
            return da.Array(
                HighLevelGraph(layers, {**graph.dependencies, part: {name}}),
                part,
                tuple(chunks or self.grid),
                meta=np.empty((0,) * len(self.grid), result.dtype),
            )

        return [pick(number, result) for number, result in enumerate(results)]

    def _text(self, outputs: Sequence[tuple[Value, Port]], sizes: Sequence[str]) -> str:
        block, end = self.scope.block, ReturnOp(*(value.ssa for value, _ in outputs))
        block.add_op(end)
        func = FuncOp(
            self.function.sym_name.data, (block.arg_types, end.operand_types), Region(block)
        )
        func.location = end.location = self.function.location
        func.attributes["array.options"] = self.function.attributes["array.options"]
        # Each task brings the values, so that one text serves arrays of any size.
        function.set_sizes(func, Sizes(dict.fromkeys(sizes, 0)))
        function.set_ports(func, self.ports, [port for _, port in outputs])
        return text.render(ModuleOp([func]), locations=True)
