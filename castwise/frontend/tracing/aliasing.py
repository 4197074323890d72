"""NumPy's mutable, aliased arrays, on top of immutable nodes.

A `Cell` is a block of memory, and holds the node of its present content. An array is a cell and a
path of steps that lead from that content to the array's own. Writing runs the path backwards.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.frontend.tracing import windows
from castwise.frontend.tracing.cells import Cell as Cell
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.layouts import Layout
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.symbols import Symbols
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import DType
from castwise.ir.extents import Shape
from castwise.ir.index_maps import is_one_to_one
from castwise.ir.types import Tensor


class Affine(NamedTuple):
    at: Shape
    shape: Shape

    def _is_whole(self, trace: Trace, whole: Node) -> bool:
        shape, at = map(trace.symbols.resolve_all, (self.shape, self.at))
        return shape == trace.dims(whole) and at == extents.axis_symbols(len(shape))

    def read(self, trace: Trace, whole: Node) -> Node:
        if self._is_whole(trace, whole):
            return whole
        tensor = Tensor(whole.type.dtype, self.shape)
        if whole.op is array.ConstantOp:
            return trace.add(array.ConstantOp, (), tensor, **dict(whole.fields))
        return trace.add(array.ViewOp, [whole], tensor, at=self.at)

    def write(self, trace: Trace, whole: Node, part: Node) -> Node:
        if self._is_whole(trace, whole):
            return part
        if 0 in self.shape:
            return whole
        if part is self.read(trace, whole):  # `a[1:] += b` ends by assigning the view to itself
            return whole
        if not is_one_to_one(self.at, self.shape):
            return windows.store(trace, whole, part, self.at)
        return trace.add(array.UpdateOp, [whole, part], whole.type, at=self.at)

    def layout(self, symbols: Symbols, whole: Layout) -> Layout:
        strides = [0] * len(self.shape)
        for index, stride in zip(self.at, whole.strides):
            for axis, step in windows.moving_axes(index, len(strides)).items():
                strides[axis] += symbols.typical((step,))[0] * stride
        return Layout(symbols.typical(self.shape), tuple(strides), whole.itemsize)


class Reshaped(NamedTuple):
    shape: Shape

    def read(self, trace: Trace, whole: Node) -> Node:
        if trace.symbols.resolve_all(self.shape) == trace.dims(whole):
            return whole
        return trace.add(array.ReshapeOp, [whole], Tensor(whole.type.dtype, self.shape))

    def write(self, trace: Trace, whole: Node, part: Node) -> Node:
        return Reshaped(whole.type.shape).read(trace, part)

    def layout(self, symbols: Symbols, whole: Layout) -> Layout:
        shape = symbols.typical(self.shape)
        found = whole.reshaped(shape)
        # A reshape that needs a copy is made of that copy. But typical extents may not agree.
        assert found or symbols.moves(*self.shape) or math.prod(shape) != math.prod(whole.shape)
        return found or Layout.dense(shape, whole.itemsize)


class Chosen(NamedTuple):
    """Without some axes, along which integers from data pick. It needs no moving name."""

    kept: tuple[int, ...]
    gather: Callable[[Node], Node]
    scatter: Callable[[Node, Node], Node]

    def read(self, trace: Trace, whole: Node) -> Node:
        return self.gather(whole)

    def write(self, trace: Trace, whole: Node, part: Node) -> Node:
        return self.scatter(whole, part)

    def layout(self, symbols: Symbols, whole: Layout) -> Layout:
        return whole.of_axes(self.kept)


class ComplexPart(NamedTuple):
    name: str
    """`real` or `imag`."""

    def read(self, trace: Trace, whole: Node) -> Node:
        tensor = Tensor(dtypes.real_of(whole.type.dtype), whole.type.shape)
        return trace.add(OP_CLASSES[self.name], [whole], tensor)

    def write(self, trace: Trace, whole: Node, part: Node) -> Node:
        parts = [
            part if n == self.name else ComplexPart(n).read(trace, whole) for n in ("real", "imag")
        ]
        return trace.add(OP_CLASSES["complex"], parts, whole.type)

    def layout(self, symbols: Symbols, whole: Layout) -> Layout:
        return whole._replace(itemsize=whole.itemsize // 2)


class Bits(NamedTuple):
    dtype: DType

    def read(self, trace: Trace, whole: Node) -> Node:
        op = array.CastOp if dtypes.BOOL in (self.dtype, whole.type.dtype) else array.BitcastOp
        return trace.add(op, [whole], Tensor(self.dtype, whole.type.shape))

    def write(self, trace: Trace, whole: Node, part: Node) -> Node:
        return Bits(whole.type.dtype).read(trace, part)

    def layout(self, symbols: Symbols, whole: Layout) -> Layout:
        return whole


class Halves(NamedTuple):
    """A new last axis of two: the parts of complex numbers, or unsigned ones' low and high bits."""

    dtype: DType

    def read(self, trace: Trace, whole: Node) -> Node:
        tensor = Tensor(self.dtype, whole.type.shape)
        if dtypes.is_complex(whole.type.dtype):
            parts = [ComplexPart(name).read(trace, whole) for name in ("real", "imag")]
        else:
            high = _shifted(trace, "right_shift", whole)
            parts = [trace.add(array.CastOp, [each], tensor) for each in (whole, high)]
        return trace.add(array.InterleaveOp, parts, Tensor(self.dtype, (*tensor.shape, 2)))

    def write(self, trace: Trace, whole: Node, part: Node) -> Node:
        return Pairs(whole.type.dtype).read(trace, part)

    def layout(self, symbols: Symbols, whole: Layout) -> Layout:
        width = self.dtype.itemsize
        return Layout((*whole.shape, 2), (*whole.strides, width), width)


class Pairs(NamedTuple):
    """The reverse of `Halves`."""

    dtype: DType

    def read(self, trace: Trace, whole: Node) -> Node:
        tensor = Tensor(self.dtype, whole.type.shape[:-1])
        position = extents.axis_symbols(len(tensor.shape))
        parts = [Affine((*position, k), tensor.shape).read(trace, whole) for k in (0, 1)]
        if dtypes.is_complex(self.dtype):
            return trace.add(OP_CLASSES["complex"], parts, tensor)
        low, high = (trace.add(array.CastOp, [each], tensor) for each in parts)
        return trace.add(
            OP_CLASSES["bitwise_or"], [low, _shifted(trace, "left_shift", high)], tensor
        )

    def write(self, trace: Trace, whole: Node, part: Node) -> Node:
        return Halves(whole.type.dtype).read(trace, part)

    def layout(self, symbols: Symbols, whole: Layout) -> Layout:
        return Layout(whole.shape[:-1], whole.strides[:-1], self.dtype.itemsize)


def _shifted(trace: Trace, direction: str, node: Node) -> Node:
    """By half of its bits."""
    dtype = node.type.dtype
    count = array.literal(4 * dtype.itemsize, dtype)
    operands = [node, trace.add(array.ConstantOp, (), Tensor(dtype), value=count)]
    return trace.add(OP_CLASSES[direction], operands, node.type)


ViewStep: TypeAlias = Affine | Reshaped | Chosen | ComplexPart | Bits | Halves | Pairs
Path: TypeAlias = tuple[ViewStep, ...]


def extend(path: Path, step: ViewStep) -> Path:
    last = path[-1] if path else None
    if isinstance(step, Affine | Reshaped) and isinstance(last, Bits | ComplexPart):
        return (*extend(path[:-1], step), last)  # so that a write converts only what it names
    if isinstance(step, Affine) and isinstance(last, Affine):
        at = tuple(extents.at_position(index, step.at) for index in last.at)
        return (*path[:-1], Affine(at, step.shape))
    if isinstance(step, Reshaped) and isinstance(last, Reshaped):
        return (*path[:-1], step)
    return (*path, step)


def read(cell: Cell, path: Path) -> Node:
    node = cell.node
    for step in path:
        node = step.read(cell.trace, node)
    return node


def write(cell: Cell, path: Path, value: Node) -> None:
    trace, wholes = cell.trace, [cell.node]
    for step in path[:-1]:
        wholes.append(step.read(trace, wholes[-1]))
    for step, whole in reversed(list(zip(path, wholes))):
        value = step.write(trace, whole, value)
    cell.write(value)
    cell.tell_kin()


def overlapping_windows(symbols: Symbols, path: Path) -> Path:
    """The end of `path`, from the first step that shows an element twice."""
    for k, step in enumerate(path):
        if isinstance(step, Affine) and windows.overlap(symbols, step.at, step.shape):
            return path[k:]
    return ()


def has_moving_steps(symbols: Symbols, path: Path) -> bool:
    """Whether the gaps between the elements differ from one step of a loop to the next."""
    return any(
        symbols.moves(*windows.moving_axes(index, len(step.shape)).values())
        for step in path
        if isinstance(step, Affine)
        for index in step.at
    )


def layout(cell: Cell, path: Path) -> Layout:
    symbols, (dtype, dims, _) = cell.trace.symbols, cell.node.type
    found = Layout.dense(symbols.typical(dims), dtype.itemsize, cell.order)
    if cell.strides:
        found = found._replace(strides=tuple(step * dtype.itemsize for step in cell.strides))
    for step in path:
        found = step.layout(symbols, found)
    return found
