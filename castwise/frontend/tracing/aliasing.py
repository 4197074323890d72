"""NumPy's mutable, aliased arrays, on top of immutable nodes.

A `Cell` is a block of memory, and holds the node of its present content. An array is a cell and a
path of steps that lead from that content to the array's own. Writing runs the path backwards.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.errors import ArgumentError, Place
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.graph import Node
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import DType
from castwise.ir.extents import Shape
from castwise.ir.index_maps import is_one_to_one
from castwise.ir.types import Tensor


@dataclass(eq=False, slots=True)
class Cell:
    trace: Trace
    node: Node
    order: tuple[int, ...] = ()
    """The axes from slowest to fastest, if NumPy would not hold them in C order."""
    strides: tuple[int, ...] = ()
    """In elements, of an argument that is contiguous in no order."""
    first_write: int | None = None
    last_read: int = -1
    """Both are counts of the trace's ops. An argument that is read after another was written to
    must not overlap that one."""
    written_at: Place | None = None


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
        if not is_one_to_one(self.at, self.shape):
            raise ArgumentError("this view repeats elements, so it is read-only; copy it first")
        if part is self.read(trace, whole):  # `a[1:] += b` ends by assigning the view to itself
            return whole
        return trace.add(array.UpdateOp, [whole, part], whole.type, at=self.at)


class Reshaped(NamedTuple):
    shape: Shape

    def read(self, trace: Trace, whole: Node) -> Node:
        if trace.symbols.resolve_all(self.shape) == trace.dims(whole):
            return whole
        return trace.add(array.ReshapeOp, [whole], Tensor(whole.type.dtype, self.shape))

    def write(self, trace: Trace, whole: Node, part: Node) -> Node:
        return Reshaped(whole.type.shape).read(trace, part)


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


class Bits(NamedTuple):
    dtype: DType

    def read(self, trace: Trace, whole: Node) -> Node:
        op = array.CastOp if dtypes.BOOL in (self.dtype, whole.type.dtype) else array.BitcastOp
        return trace.add(op, [whole], Tensor(self.dtype, whole.type.shape))

    def write(self, trace: Trace, whole: Node, part: Node) -> Node:
        return Bits(whole.type.dtype).read(trace, part)


ViewStep: TypeAlias = Affine | Reshaped | ComplexPart | Bits
Path: TypeAlias = tuple[ViewStep, ...]


def extend(path: Path, step: ViewStep) -> Path:
    last = path[-1] if path else None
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
    cell.node = value
    trace.ops += 1
    if cell.first_write is None:
        cell.first_write, cell.written_at = trace.ops, trace.here()


def layout(cell: Cell, path: Path) -> Any:
    """An array of bytes that has the strides NumPy's would have, and no memory: never read it."""
    symbols = cell.trace.symbols
    shape = symbols.concrete(cell.node.type.shape)
    strides, step = [0] * len(shape), 1
    for axis in reversed(cell.order or range(len(shape))):
        strides[axis], step = step, step * shape[axis]
    model = as_strided(np.empty(1, np.uint8), shape, cell.strides or strides)
    for each in path:
        if isinstance(each, Reshaped):
            model = model.reshape(symbols.concrete(each.shape), copy=False)
        elif isinstance(each, Affine):
            offset = sum(index * stride for index, stride in zip(each.at, model.strides))
            steps = [extents.coefficient(offset, f"d{k}") or 0 for k in range(len(each.shape))]
            model = as_strided(model, symbols.concrete(each.shape), symbols.concrete(tuple(steps)))
    return model


def reshapes_in_place(cell: Cell, path: Path, shape: Shape) -> bool:
    """Whether NumPy's reshape would give a view, and not a copy."""
    if not path and not cell.order and not cell.strides:
        return True
    try:
        layout(cell, path).reshape(cell.trace.symbols.concrete(shape), copy=False)
    except ValueError:
        return False
    return True
