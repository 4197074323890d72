"""Runs a program whose arrays are too large for the device, one piece of the host's at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import array, function, text
from castwise.errors import DeviceMemoryError
from castwise.ir import extents
from castwise.ir.op import Op, place_of, yielded
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.partition import pieces, stages, unrolling
from castwise.partition.pieces import LENGTH, START, Box, Part, Piece
from castwise.runtime.counters import Counters
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.executable import Executable
from castwise.runtime.host_plan import Runnable, check_result
from castwise.runtime.host_values import captured_value
from castwise.runtime.pool import amount

Planner: TypeAlias = Callable[[Mapping[str, int]], Runnable]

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
        self._device, self._func, self._compile = device, stages.prepare(module), compile_piece

    def __call__(self, arguments: Sequence[Any], on_device: bool) -> list[Any]:
        func, own = unrolling.empty_copy(self._func), yielded(self._func.body.block)
        slabs = _Slabs(self._device, func, self._compile)
        if on_device:  # whole results must fit there: find out before the work, and not after it
            moves = function.sizes_of(self._func).moves
            fixed = [value for value in own if not moves(*type_of(value).shape)]
            room = [self._device.pool.buffer(slabs.bytes_of(value)) for value in fixed]
            room.clear()
        taken = []
        for position, (value, port) in enumerate(zip(func.args, function.argument_ports(func))):
            if port.data:
                given = captured_value(port.data, type_of(value).dtype, slabs.shape_of(value))
            else:
                given = arguments[port.source_at(position)]
            taken.append(given.download() if isinstance(given, DeviceData) else given)
            slabs.given(value, taken[-1])
        unrolling.unroll(self._func, func, taken, slabs)
        results = stages.run(func, slabs, yielded(func.body.block))
        for port, result in zip(function.result_ports(func), results):
            if port.raises:
                check_result(port.raises, result)
        del results[len(own) :]
        return [DeviceData.upload(self._device, r) for r in results] if on_device else results


class _Slabs:
    """The `Stager` of one call. It cuts large values along one axis, and runs the slabs in turn."""

    def __init__(
        self, device: Device, func: FuncOp, compile_piece: Callable[[ModuleOp], Planner]
    ) -> None:
        self._device, self._func, self._compile = device, func, compile_piece
        self._sizes = function.sizes_of(func).values
        self._budget = min(_PIECE_BYTES, device.pool.largest // 4)
        self._known: dict[SSAValue, Any] = {}
        """The values that the host has: the arguments, and the reductions so far."""
        self._large: set[SSAValue] = set()
        """The values that cannot be had without reading or making a large array."""
        self._after_large: set[SSAValue] = set()
        """Those, and all that comes of their reductions."""

    def given(self, value: SSAValue, data: Any) -> None:
        self._known[value] = data
        if self._is_large(value):
            self._large.add(value)
            self._after_large.add(value)

    def follow(self, op: Op) -> None:
        if not self._after_large.isdisjoint(pieces.used_by(op)):
            self._after_large.update(op.results)
        if op.results[0] in self._known:
            return
        if isinstance(op, array.LoopOp):
            for value in self._large.intersection(pieces.used_by(op)) - self._known.keys():
                self._known[value] = self.compute([value])[0]
            piece = pieces.uncut(self._func, op, self._known)
            results = self._run(self._compile(piece.module), piece, self._sizes)
            self._known.update(zip(op.results, results))
        elif not self._large.isdisjoint(op.operands) or any(map(self._is_large, op.results)):
            self._large.update(op.results)
            self._after_large.update(op.results)

    def runs_whole(self, op: Op) -> bool:
        values = (value for each in op.walk() for value in (*each.operands, *each.results))
        controls = (each for each in op.walk() if isinstance(each, array.ControlOp))
        sizes = Sizes({}, moving=[name for each in controls for name in each.defines])
        for tensor in map(type_of, values):
            count = extents.evaluate(sizes.most(extents.product(tensor.shape)), self._sizes)
            if count * tensor.dtype.itemsize > self._budget:
                return False
        return True

    def read(self, value: SSAValue, op: Op) -> Any:
        (number,) = stages.run(self._func, self, [value])
        if isinstance(op, array.LoopOp) and value in self._after_large:
            raise self.refusal(op, "this loop ends by a test of large arrays")
        self._known[value] = number
        return number

    def refusal(self, op: Op, cause: str) -> DeviceMemoryError:
        return DeviceMemoryError(
            f"the largest buffer on {self._device.name} is {amount(self._device.pool.largest)}, "
            f"and the function cannot be computed in pieces, since {cause}; call it for each step, "
            "split the data, or use a device with more memory",
            place_of(op),
        )

    def is_split(self, op: array.FoldOp) -> bool:
        """Its results are small, and need all of the axis along which a large operand is cut."""
        if op.results[0] in self._known:
            return False
        if self._large.isdisjoint(op.operands) or any(map(self._is_large, op.results)):
            return False
        lengths, best = self.shape_of(op.operands[0]), self._axes(op.operands[0])[:1]
        return any(axis in op.axes.data and lengths[axis] > 1 for axis in best)

    def has_split_items(self, op: array.ScatterOp) -> bool:
        if op.result in self._known or self._large.isdisjoint((op.values, op.indices)):
            return False
        room = min(max(self._budget, self.bytes_of(op.values)), self._device.pool.largest)
        return self.bytes_of(op.result) <= room and self._axes(op.values)[0] == op.axis.data

    def scatter(self, op: array.ScatterOp) -> None:
        box = pieces.slab(type_of(op.values).shape, op.axis.data)
        piece = pieces.cut_scatter(self._func, op, box, self._known)
        count = self.shape_of(op.values)[op.axis.data]
        if not (length := self._length(piece.inputs, count)):
            raise self._refusal(op.result, self._bytes(piece.inputs, self._cut(0, count)))
        self.given(op.result, *self.compute([op.base]))
        for _, (so_far,) in self._slabs(piece, count, length):
            self._known[op.result] = so_far
        self._after_large.add(op.result)

    def layout(self, value: SSAValue) -> extents.Shape:
        return type_of(value).shape

    def compute(self, values: Sequence[SSAValue]) -> list[Any]:
        """All at once if that fits, and else slab by slab."""
        shape, lengths = type_of(values[0]).shape, self.shape_of(values[0])
        wanted = [(value, pieces.whole(shape)) for value in values]
        piece = pieces.cut(self._func, wanted, self._known)
        needed = self._bytes([*piece.inputs, *wanted], self._sizes)
        if needed <= (self._budget if shape else self._device.pool.largest):
            return self._run(self._compile(piece.module), piece, self._sizes)
        for axis in self._axes(values[0]):
            wanted = [(value, pieces.slab(shape, axis)) for value in values]
            piece = pieces.cut(self._func, wanted, self._known)
            if length := self._length([*piece.inputs, *wanted], lengths[axis]):
                break
        else:
            raise self._refusal(values[0], needed)
        results = [np.empty(lengths, type_of(value).dtype) for value in values]
        for sizes, parts in self._slabs(piece, lengths[axis], length):
            for result, part in zip(results, parts):
                result[_slices(wanted[0][1], sizes)] = part
        return results

    def reduce(self, op: array.FoldOp) -> None:
        axis = self._axes(op.operands[0])[0]
        extent = self.shape_of(op.operands[0])[axis]
        piece = pieces.cut_fold(self._func, op, pieces.slab(op.inputs[0].shape, axis), self._known)
        if not (length := self._length(piece.inputs, extent)):
            raise self._refusal(op.results[0], self._bytes(piece.inputs, self._cut(0, extent)))
        join = pieces.join_fold(self._func, op, op.type.shape)
        starts = [self._known[value] for value, _ in join.inputs[len(op.results) :]]
        planner = self._compile(join.module)

        def joined(partials: list[list[Any]]) -> list[Any]:
            stacks = [np.stack(column) for column in zip(*partials)]
            return planner(self._cut(0, len(partials)))(stacks + starts, False)

        # The partial results are joined whenever their stack fills the largest buffer.
        height = self._device.pool.largest // max(1, *map(self.bytes_of, op.results))
        partials: list[list[Any]] = []
        for _, parts in self._slabs(piece, extent, length):
            partials = [*partials, parts] if len(partials) < height else [joined(partials), parts]
        self._known.update(zip(op.results, joined(partials)))
        self._after_large.update(op.results)

    def shape_of(self, value: SSAValue) -> tuple[int, ...]:
        return tuple(extents.evaluate(extent, self._sizes) for extent in type_of(value).shape)

    def bytes_of(self, value: SSAValue) -> int:
        return math.prod(self.shape_of(value)) * type_of(value).dtype.itemsize

    def _is_large(self, value: SSAValue) -> bool:
        return self.bytes_of(value) > self._budget

    def _axes(self, value: SSAValue) -> list[int]:
        """The axes to cut along, best first: the leading one, unless it is too short to help."""
        lengths = self.shape_of(value)
        share = max(1, math.prod(lengths) * 4 // self._budget)
        return sorted(range(len(lengths)), key=lambda axis: lengths[axis] <= share)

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
        self, piece: Piece, extent: int, length: int
    ) -> Iterator[tuple[dict[str, int], list[Any]]]:
        planner = self._compile(piece.module)
        for start in range(0, extent, length):
            sizes = self._cut(start, min(length, extent - start))
            yield sizes, self._run(planner, piece, sizes)

    def _run(self, planner: Planner, piece: Piece, sizes: Mapping[str, int]) -> list[Any]:
        known = self._known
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
