"""Runs a program whose arrays are too large for the device, one piece of the host's at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from castwise.dialects import array, function, text
from castwise.errors import DeviceMemoryError
from castwise.ir import extents
from castwise.ir.op import Op, ops_of, place_of, yielded
from castwise.ir.types import type_of
from castwise.partition import pieces
from castwise.partition.pieces import LENGTH, START, Box, Part, Piece
from castwise.passes import pipeline
from castwise.passes.expand_reductions import ExpandReductions
from castwise.runtime.counters import Counters
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.executable import Executable
from castwise.runtime.host_plan import Runnable, check_result
from castwise.runtime.host_values import captured_value
from castwise.runtime.pool import amount

Planner: TypeAlias = Callable[[Mapping[str, int]], Runnable]
Known: TypeAlias = dict[SSAValue, Any]
"""The values that the host has: the arguments, and what has been computed from them so far."""

_PIECE_BYTES = 256 << 20
_KEPT_PIECES = 64


def streaming_executable(
    device: Device, key: str, build: Callable[[], ModuleOp], counters: Counters
) -> Executable:
    """An `Executable` that streams the calls whose arrays are too large for the device."""

    compiled: dict[str, Executable] = {}

    def piece(module: ModuleOp) -> Planner:
        if len(compiled) > _KEPT_PIECES:
            compiled.clear()
        ir = text.render(module, locations=True)
        made = Executable(device, ir, module.clone, counters, warns=False)
        return compiled.setdefault(ir, made).plan

    return Executable(
        device, key, build, counters, oversized=lambda module: Streamed(device, module, piece)
    )


class Streamed:
    """Called like a `Plan`. Each reduction across pieces takes one pass over its input."""

    def __init__(
        self, device: Device, module: ModuleOp, compile_piece: Callable[[ModuleOp], Planner]
    ) -> None:
        pipeline.lower(module, "array")
        self._func = func = function.first_function(module)
        pipeline.run(module, [ExpandReductions()])
        self._device, self._compile = device, compile_piece
        self._sizes = function.sizes_of(func).values
        self._budget = min(_PIECE_BYTES, device.pool.largest // 4)
        self._large: set[SSAValue] = {a for a in func.body.block.args if self._is_large(a)}
        """The values that cannot be had without reading or making a large array."""
        self._crossing: list[array.FoldOp] = []
        """The reductions whose small results need all of a large operand's leading axis."""
        for op in ops_of(func.body.block):
            reads_large = not self._large.isdisjoint(op.operands)
            makes_large = any(map(self._is_large, op.results))
            if (
                isinstance(op, array.FoldOp)
                and reads_large
                and not makes_large
                and self._crosses(op)
            ):
                self._crossing.append(op)
            elif reads_large or makes_large:
                self._large.update(op.results)

    def _crosses(self, op: array.FoldOp) -> bool:
        return not op.running.data and any(
            k in op.axes.data for k in self._axes(op.inputs[0].shape)[:1]
        )

    def _shape(self, shape: extents.Shape) -> tuple[int, ...]:
        return tuple(extents.evaluate(extent, self._sizes) for extent in shape)

    def _is_large(self, value: SSAValue) -> bool:
        tensor = type_of(value)
        return math.prod(self._shape(tensor.shape)) * tensor.dtype.itemsize > self._budget

    def _axes(self, shape: extents.Shape) -> list[int]:
        """The axes to cut along, best first: the leading one, unless it is too short to help."""
        lengths = self._shape(shape)
        share = math.prod(lengths) * 4 // self._budget
        return sorted(range(len(shape)), key=lambda axis: lengths[axis] <= share)

    def __call__(self, arguments: Sequence[Any], on_device: bool) -> list[Any]:
        func, block = self._func, self._func.body.block
        known: Known = {}
        if on_device:  # whole results must fit there: find out before the work, and not after it
            wanted = [(value, pieces.whole(type_of(value).shape)) for value in yielded(block)]
            room = [self._device.pool.buffer(self._bytes([part], self._sizes)) for part in wanted]
            room.clear()
        for position, (value, port) in enumerate(zip(block.args, function.argument_ports(func))):
            if port.data:
                tensor = type_of(value)
                given = captured_value(port.data, tensor.dtype, self._shape(tensor.shape))
            else:
                given = arguments[port.source_at(position)]
            known[value] = given.download() if isinstance(given, DeviceData) else given
        results = self._results(yielded(block), known)
        for port, result in zip(function.result_ports(func), results):
            if port.raises:
                check_result(port.raises, result)
        return [DeviceData.upload(self._device, r) for r in results] if on_device else results

    def _results(self, values: Sequence[SSAValue], known: Known) -> list[Any]:
        for op in self._crossing:
            known.update(zip(op.results, self._reduce(op, known)))
        by_shape: dict[extents.Shape, list[int]] = {}
        for position, value in enumerate(values):
            by_shape.setdefault(type_of(value).shape, []).append(position)
        results: dict[int, Any] = {}
        for positions in by_shape.values():
            results.update(zip(positions, self._compute([values[k] for k in positions], known)))
        return [results[position] for position in range(len(values))]

    def _compute(self, values: Sequence[SSAValue], known: Known) -> list[Any]:
        """Values of one shape: all at once if that fits, and else slab by slab."""
        shape = type_of(values[0]).shape
        wanted = [(value, pieces.whole(shape)) for value in values]
        piece = pieces.cut(self._func, wanted, known)
        needed = self._bytes([*piece.inputs, *wanted], self._sizes)
        if needed <= (self._budget if shape else self._device.pool.largest):
            return self._run(self._compile(piece.module), piece, known, self._sizes)
        for axis in self._axes(shape):
            wanted = [(value, pieces.slab(shape, axis)) for value in values]
            piece = pieces.cut(self._func, wanted, known)
            if length := self._length([*piece.inputs, *wanted], self._shape(shape)[axis]):
                break
        else:
            raise self._refusal(values[0], needed)
        results = [np.empty(self._shape(shape), type_of(value).dtype) for value in values]
        for sizes, parts in self._slabs(piece, known, self._shape(shape)[axis], length):
            for result, part in zip(results, parts):
                result[_slices(wanted[0][1], sizes)] = part
        return results

    def _reduce(self, op: array.FoldOp, known: Known) -> list[Any]:
        shape = op.inputs[0].shape
        axis = self._axes(shape)[0]
        extent = self._shape(shape)[axis]
        piece = pieces.cut_fold(self._func, op, pieces.slab(shape, axis), known)
        if not (length := self._length(piece.inputs, extent)):
            raise self._refusal(op.results[0], self._bytes(piece.inputs, self._cut(0, extent)))
        partials = [parts for _, parts in self._slabs(piece, known, extent, length)]
        join = pieces.join_fold(self._func, op, op.type.shape)
        stacks = [np.stack(column) for column in zip(*partials)]
        starts = [known[value] for value, _ in join.inputs[len(stacks) :]]
        return self._compile(join.module)(self._cut(0, len(partials)))(stacks + starts, False)

    def _cut(self, start: int, length: int) -> dict[str, int]:
        return {**self._sizes, START: start, LENGTH: length}

    def _bytes(self, parts: Sequence[Part], sizes: Mapping[str, int]) -> int:
        """Of the largest part."""
        counts = (
            math.prod(extents.evaluate(length, sizes) for _, length in box)
            * type_of(value).dtype.itemsize
            for value, box in parts
        )
        return max(counts, default=0)

    def _length(self, parts: Sequence[Part], extent: int) -> int:
        """A power of two, so that all pieces but the last are in one size class; or else 0."""
        least = self._bytes(parts, self._cut(0, 1))
        length = 1 << max(extent - 1, 0).bit_length()
        while self._bytes(parts, self._cut(0, min(length, extent))) > max(self._budget, least):
            length //= 2
        return length if least <= self._device.pool.largest else 0

    def _slabs(
        self, piece: Piece, known: Known, extent: int, length: int
    ) -> Iterator[tuple[dict[str, int], list[Any]]]:
        planner = self._compile(piece.module)
        for start in range(0, extent, length):
            sizes = self._cut(start, min(length, extent - start))
            yield sizes, self._run(planner, piece, known, sizes)

    def _run(
        self, planner: Planner, piece: Piece, known: Known, sizes: Mapping[str, int]
    ) -> list[Any]:
        given = [known[v][_slices(box, sizes)] if box else known[v] for v, box in piece.inputs]
        return planner(sizes)(given, False)

    def _refusal(self, value: SSAValue, needed: int) -> DeviceMemoryError:
        owner = value.owner
        return DeviceMemoryError(
            f"this needs an array of {amount(needed)} at once, but the largest buffer on "
            f"{self._device.name} is {amount(self._device.pool.largest)}, and the function cannot "
            "be computed in pieces; split the data, or use a device with more memory",
            place_of(owner if isinstance(owner, Op) else self._func),
        )


def _slices(box: Box, sizes: Mapping[str, int]) -> tuple[slice, ...]:
    bounds = ((extents.evaluate(s, sizes), extents.evaluate(n, sizes)) for s, n in box)
    return tuple(slice(start, start + length) for start, length in bounds)
