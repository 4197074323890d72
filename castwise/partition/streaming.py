"""Runs a program whose arrays are too large for the device, one piece of the host's at a time."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import OpResult, SSAValue

from castwise.dialects import array, function, text
from castwise.errors import DeviceMemoryError
from castwise.ir import extents
from castwise.ir.op import Op, place_of, yielded
from castwise.ir.types import type_of
from castwise.partition import pieces, stages, unrolling
from castwise.partition.foresight import Foresight
from castwise.partition.isolation import Isolated
from castwise.partition.pieces import LENGTH, START, Box, Piece
from castwise.partition.shares import Read
from castwise.partition.windows import Cut, Uncuttable, Windows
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
        self._windows: dict[Op, Windows] = {}
        self._latest: tuple[Piece, Planner] | None = None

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
        if isinstance(op, array.IndexOp) and (number := stages.counter_of(op)) is not None:
            self._known[op.result] = number
        elif not self._large.isdisjoint(op.operands) or any(map(self._is_large, op.results)):
            self._large.update(op.results)
            self._after_large.update(op.results)

    def keeps(self, op: array.LoopOp | array.BranchOp) -> bool:
        """It tries to cut the large inputs along their best axis, and then along each other."""
        inputs = [value for value in pieces.used_by(op) if self._is_large(value)]
        room = max([self._budget, *map(self.bytes_of, self._func.args)])
        if any(self.bytes_of(each) > 2 * room and self._is_store(each, op) for each in op.results):
            return False
        own = Isolated(self._func, [op], op.results)
        for choice in range(max((len(type_of(value).shape) for value in inputs), default=1)):
            with contextlib.suppress(Uncuttable):
                cut_of = functools.partial(self._cut_of, choice)
                windows = Windows(own, cut_of, lambda: self._steps_of(op))
                if self._fits(windows, self._device.pool.largest if inputs else self._budget):
                    self._windows[op] = windows
                    return True
        return False

    def _is_store(self, result: OpResult, op: Op) -> bool:
        """A gradient's loop keeps each step's values in such an array. Unrolled, it needs none."""
        return isinstance(op, array.LoopOp) and isinstance(
            op.initial[result.index].owner, array.ConstantOp
        )

    def _cut_of(self, choice: int, value: SSAValue, axis: int) -> Cut:
        length, axes = self.shape_of(value)[axis], self._axes(value)
        if not self._is_large(value) or axis != axes[min(choice, len(axes) - 1)]:
            return Cut((length,), firm=False)
        rows = max(1, self._budget * length // self.bytes_of(value))
        return Cut(tuple(min(rows, length - at) for at in range(0, length, rows)), firm=True)

    def _steps_of(self, op: Op) -> int | None:
        small = {v: self._known[v] for v in self._func.args if not self._is_large(v)}
        foresight = Foresight(self._func, small, [op])
        return foresight.run().steps[op] if foresight.is_possible else None

    def _fits(self, windows: Windows, limit: int) -> bool:
        func = function.first_function(windows.module())
        values = (value for each in func.walk() for value in (*each.operands, *each.results))
        tensors, most = set(map(type_of, values)), defaultdict[str, int](int, self._sizes)
        for job in itertools.chain.from_iterable(windows.rounds()):
            most |= {name: max(size, most[name]) for name, size in job.sizes.items()}
        sizes = function.sizes_of(func)
        counts = ((sizes.most(extents.product(t.shape)), t.dtype.itemsize) for t in tensors)
        return all(extents.evaluate(n, most) * size <= limit for n, size in counts)

    def loop(self, op: array.LoopOp | array.BranchOp) -> None:
        if not self._after_large.isdisjoint(pieces.used_by(op)):
            self._after_large.update(op.results)
        if op.results[0] in self._known:
            return
        windows = self._windows[op]
        planner, inputs = self._compile(windows.module()), list(map(self._whole, windows.inputs))
        results = inputs[: len(op.results)]
        for number, jobs in enumerate(windows.rounds()):
            # One job alone can change an array in place. Several all read what the last round left.
            if len(jobs) > 1 or not number:
                results = self._fresh(op, inputs if windows.in_rounds else None)
            for job in jobs:
                given = list(map(_window, inputs, job.reads))
                found = planner(self._sizes | job.sizes)(given, False)
                for result, part, writes in zip(results, found, job.writes):
                    if writes is not None:
                        target = tuple(slice(*each.span) for each in writes)
                        result[target] = np.asarray(part)[tuple(each.source for each in writes)]
            inputs[: len(results)] = results
        for value, result in zip(op.results, results):
            self.given(value, result)

    def _fresh(self, op: Op, starts: Sequence[Any] | None) -> list[Any]:
        if starts is not None:
            return [np.array(start) for start in starts[: len(op.results)]]
        return [np.empty(self.shape_of(each), type_of(each).dtype) for each in op.results]

    def _whole(self, value: SSAValue) -> Any:
        return self._known[value] if value in self._known else self.compute([value])[0]

    def carries(self, values: Sequence[SSAValue], initial: Sequence[SSAValue]) -> None:
        """No step's arrays are kept, since the host may have no room for them."""

    def can_read(self, value: SSAValue) -> bool:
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
        """It needs all of the axis along which a large operand is cut.

        A reduction must give little. A scan is cut between its lines instead, if one of them fits.
        """
        if op.results[0] in self._known or self._large.isdisjoint(op.operands):
            return False
        lengths, best = self.shape_of(op.operands[0]), self._axes(op.operands[0])[:1]
        if op.running.data:
            size = max(tensor.dtype.itemsize for tensor in op.types)
            return lengths[op.axes.data[0]] * size > self._budget
        if any(map(self._is_large, op.results)):
            return False
        return any(axis in op.axes.data and lengths[axis] > 1 for axis in best)

    def has_split_items(self, op: array.ScatterOp) -> bool:
        if op.result in self._known or self._large.isdisjoint((op.values, op.indices)):
            return False
        room = min(max(self._budget, self.bytes_of(op.values)), self._device.pool.largest)
        return self.bytes_of(op.result) <= room and self._axes(op.values)[0] == op.axis.data

    def scatter(self, op: array.ScatterOp) -> None:
        box = pieces.slab(type_of(op.values).shape, op.axis.data)
        cut = functools.partial(pieces.cut_scatter, self._func, op, box, self._known)
        self.given(op.result, *self.compute([op.base]))
        for piece, sizes in self._slabs(cut, op.values, op.axis.data, op.result):
            (self._known[op.result],) = self._run(piece, sizes)
        self._after_large.add(op.result)

    def scan(self, op: array.FoldOp) -> None:
        (axis,), box = op.axes.data, pieces.slab(op.type.shape, op.axes.data[0])
        cut = functools.partial(pieces.cut_scan, self._func, op, box, self._known)
        results, shape = self._fresh(op, None), self.shape_of(op.results[0])
        kept = shape[:axis] + shape[axis + 1 :]
        states = [np.full(kept, self._whole(start)) for start in op.identities]
        for piece, sizes in self._slabs(cut, op.results[0], axis, op.results[0]):
            parts = self._run(piece, sizes, states)
            states = [np.take(part, -1, axis) for part in parts]
            for result, part in zip(results, parts):
                result[_slices(box, sizes)] = part
        for value, result in zip(op.results, results):
            self.given(value, result)

    def layout(self, value: SSAValue) -> extents.Shape:
        return type_of(value).shape

    def compute(self, values: Sequence[SSAValue]) -> list[Any]:
        """All at once if that fits, and else slab by slab."""
        shape, lengths = type_of(values[0]).shape, self.shape_of(values[0])
        wanted = [(value, pieces.whole(shape)) for value in values]
        piece = pieces.cut(self._func, wanted, self._known, self._sizes)
        needed = self._bytes(piece, self._sizes)
        if needed <= (self._budget if shape else self._device.pool.largest):
            return self._run(piece, self._sizes)
        for axis in self._axes(values[0]):
            wanted = [(value, pieces.slab(shape, axis)) for value in values]
            cut = functools.partial(pieces.cut, self._func, wanted, self._known)
            with contextlib.suppress(DeviceMemoryError):
                slabs = self._slabs(cut, values[0], axis, values[0])
                break
        else:
            raise self._refusal(values[0], needed)
        results = [np.empty(lengths, type_of(value).dtype) for value in values]
        for piece, sizes in slabs:
            for result, part in zip(results, self._run(piece, sizes)):
                result[_slices(wanted[0][1], sizes)] = part
        return results

    def reduce(self, op: array.FoldOp) -> None:
        axis = self._axes(op.operands[0])[0]
        box = pieces.slab(op.inputs[0].shape, axis)
        cut = functools.partial(pieces.cut_fold, self._func, op, box, self._known)
        join = pieces.join_fold(self._func, op, op.type.shape)

        def joined(partials: list[list[Any]]) -> list[Any]:
            stacks = [np.stack(column) for column in zip(*partials)]
            return self._run(join, self._cut(0, len(partials)), stacks)

        # The partial results are joined whenever their stack fills the largest buffer.
        height = self._device.pool.largest // max(1, *map(self.bytes_of, op.results))
        partials: list[list[Any]] = []
        for piece, sizes in self._slabs(cut, op.operands[0], axis, op.results[0]):
            parts = self._run(piece, sizes)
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

    def _bytes(self, piece: Piece, sizes: Mapping[str, int]) -> int:
        """Of the largest input or result."""
        func = function.first_function(piece.module)
        tensors = [*function.argument_types(func), *function.result_types(func)]
        counts = ((extents.product(each.shape), each.dtype.itemsize) for each in tensors)
        return max((extents.evaluate(count, sizes) * size for count, size in counts), default=0)

    def _slabs(
        self, cut: Callable[[Mapping[str, int]], Piece], value: SSAValue, axis: int, goal: SSAValue
    ) -> list[tuple[Piece, dict[str, int]]]:
        """Cuts an axis of `value` into powers of two, so that most slabs are in one size class."""
        variants, extent = pieces.Variants(cut), self.shape_of(value)[axis]

        def needed(start: int, length: int) -> int:
            sizes = self._cut(start, min(length, extent - start))
            return self._bytes(variants.at(sizes), sizes)

        slabs, start, length = [], 0, 1 << max(extent - 1, 0).bit_length()
        while start < extent:
            if needed(start, length) > self._budget:
                if (least := needed(start, 1)) > self._device.pool.largest:
                    raise self._refusal(goal, least)
                while needed(start, length) > max(
                    self._budget, min(2 * least, self._device.pool.largest)
                ):
                    length //= 2
            sizes = self._cut(start, min(length, extent - start))
            slabs.append((variants.at(sizes), sizes))
            start += length
        return slabs

    def _run(self, piece: Piece, sizes: Mapping[str, int], first: Sequence[Any] = ()) -> list[Any]:
        """`first` stands for its first inputs."""
        known, rest = self._known, piece.inputs[len(first) :]
        given = [known[v][_slices(box, sizes)] if box else known[v] for v, box in rest]
        if self._latest is None or self._latest[0] is not piece:
            self._latest = piece, self._compile(piece.module)
        return self._latest[1](sizes)([*first, *given], False)

    def _refusal(self, value: SSAValue, needed: int) -> DeviceMemoryError:
        owner = value.owner
        return DeviceMemoryError(
            f"this needs an array of {amount(needed)} at once, but the largest buffer on "
            f"{self._device.name} is {amount(self._device.pool.largest)}, and the function cannot "
            "be computed in pieces; split the data, or use a device with more memory",
            place_of(owner if isinstance(owner, Op) else self._func),
        )


def _slices(box: Box, sizes: Mapping[str, int]) -> tuple[slice, ...]:
    return tuple(itertools.starmap(slice, pieces.bounds_of(box, sizes)))


def _window(data: Any, reads: Sequence[Read]) -> Any:
    for axis, (spans, _) in enumerate(reads):
        parts = [data[(slice(None),) * axis + (slice(*span),)] for span in spans or [(0, 0)]]
        data = np.concatenate(parts, axis) if parts[1:] else parts[0]
    padding = [read.padding for read in reads]
    return np.pad(data, padding) if any(map(any, padding)) else data
