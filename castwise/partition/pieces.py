"""Cuts a program into ones that each compute a box of some values from boxes of their inputs.

A box is asked of the wanted values, and the question travels back through each op to the
arguments. A reduction across the pieces cannot answer it, and becomes an input of its own.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from castwise.dialects import array, function
from castwise.dialects.function import Port
from castwise.ir import extents
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import long_axes
from castwise.ir.op import Op, ops_of
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.builder import Value
from castwise.rewriting.rewriter import Rewriter, replace_body

START, LENGTH = "piece_start", "piece_length"
"""The sizes that say which piece is being computed."""

Range: TypeAlias = tuple[Index, Index]
"""A start and a length."""
Box: TypeAlias = tuple[Range, ...]
Part: TypeAlias = tuple[SSAValue, Box]


class Piece(NamedTuple):
    module: ModuleOp
    inputs: list[Part]
    """What each of the module's arguments is."""


def whole(shape: Shape) -> Box:
    return tuple((0, extent) for extent in shape)


def slab(shape: Shape, axis: int) -> Box:
    box = whole(shape)
    return (*box[:axis], (extents.symbol(START), extents.symbol(LENGTH)), *box[axis + 1 :])


def _shape(box: Box) -> Shape:
    return tuple(length for _, length in box)


def _positions(box: Box) -> Shape:
    """The position in the whole value, of the position d0, d1, ... in the box."""
    return tuple(start + d for (start, _), d in zip(box, extents.axis_symbols(len(box))))


def _only(box: Box, shape: Shape, axes: Sequence[int]) -> Box:
    """`box`, widened to all of every axis but `axes`."""
    return tuple(box[k] if k in axes else (0, extent) for k, extent in enumerate(shape))


def _stretched(box: Box, source: Shape) -> Box:
    return tuple((0, 1) if e == 1 else r for e, r in zip(source, box[len(box) - len(source) :]))


def _reach(op: array.ViewOp, box: Box) -> Box:
    lengths = extents.by_axis(_shape(box))
    spans = (extents.span(extents.at_position(at, _positions(box)), lengths) for at in op.at)
    return tuple(
        (span[0], span[1] - span[0] + 1) if span else (0, extent)
        for span, extent in zip(spans, op.inputs[0].shape)
    )


def _changed(op: array.ReshapeOp) -> tuple[Shape, Shape]:
    """The source's and the result's shape, without the trailing axes that they share."""
    source, shape = op.inputs[0].shape, op.type.shape
    while source and shape and source[-1] == shape[-1]:
        source, shape = source[:-1], shape[:-1]
    return source, shape


def _only_unit_axes_differ(op: array.ReshapeOp) -> bool:
    return long_axes(op.inputs[0].shape) == long_axes(op.type.shape)


def _before_reshape(op: array.ReshapeOp, box: Box) -> tuple[Box, list[Box]]:
    """Rows of the result come from the rows of the source that hold them."""
    if _only_unit_axes_differ(op):
        ranges = (each for each, extent in zip(box, op.type.shape) if extent != 1)
        return box, [tuple((0, 1) if e == 1 else next(ranges) for e in op.inputs[0].shape)]
    source, shape = _changed(op)
    tail = box[len(shape) :]
    if not shape or not source or 0 in source or box[0] == (0, shape[0]):
        return whole(shape) + tail, [whole(source) + tail]
    (start, length), new, old = box[0], extents.product(shape[1:]), extents.product(source[1:])
    first = start * new // old
    count = extents.ceil_div((start + length) * new, old) - first
    rows = (0, 1) if source[0] == 1 else (first, count)
    return (box[0], *whole(shape[1:]), *tail), [(rows, *whole(source[1:]), *tail)]


def needs(op: Op, box: Box) -> tuple[Box, list[Box]]:
    """The smallest box around `box` that `op` can compute, and the operands' boxes for it."""
    shape, operands = op.type.shape, [tensor.shape for tensor in op.inputs]
    everything = range(len(shape))
    if isinstance(op, array.ViewOp):
        return box, [_reach(op, box)]
    if isinstance(op, array.ReshapeOp):
        return _before_reshape(op, box)
    if isinstance(op, array.InterleaveOp):
        return _only(box, shape, everything[:-1]), [box[:-1]] * len(operands)
    if isinstance(op, array.GatherOp):
        others = [axis for axis in everything if axis != op.axis]
        return box, [_only(_stretched(box, operands[0]), operands[0], others), box]
    if isinstance(op, array.UpdateOp):
        names, value = extents.axis_symbols(len(operands[1])), list(whole(operands[1]))
        alike = [
            k
            for k, at in enumerate(op.at)
            if (at, shape[k]) in zip(names, operands[1])
            and not extents.names(at) & extents.names(*op.at[:k], *op.at[k + 1 :])
        ]
        for axis in alike:
            value[names.index(op.at[axis])] = box[axis]
        box = _only(box, shape, alike)
        return box, [box, tuple(value)]
    if isinstance(op, array.FoldOp):
        kept = [axis for axis in range(len(operands[0])) if axis not in op.axes]
        ranges = dict(enumerate(box) if op.running else zip(kept, box))
        source = tuple(ranges[k] if k in kept else (0, e) for k, e in enumerate(operands[0]))
        return source if op.running else box, [source if each else () for each in operands]
    return box, [_stretched(box, each) for each in operands]


class _Cutter(Rewriter):
    def __init__(self, func: FuncOp, known: Container[SSAValue]) -> None:
        super().__init__(func)
        self.known = known
        self.parts: dict[Part, Value] = {}
        self.inputs: list[Part] = []

    def compute(self, wanted: Sequence[Part]) -> list[Value]:
        asked: dict[SSAValue, dict[Box, None]] = {}
        for value, box in wanted:
            asked.setdefault(value, {})[box] = None
        work: list[tuple[Op, Box]] = []
        for op in reversed(list(ops_of(self.function.body.block))):
            missing = [value for value in op.results if value not in self.known]
            for box in dict.fromkeys(box for value in missing for box in asked.get(value, ())):
                if 0 in _shape(box):  # it has no corners to follow back, and needs no operand
                    for value in op.results:
                        self.parts[value, box] = self.constant(0, type_of(value).dtype, _shape(box))
                    continue
                work.append((op, box))
                for operand, needed in zip(op.operands, needs(op, box)[1]):
                    asked.setdefault(operand, {})[needed] = None
        for op, box in reversed(work):
            self.location = op.location
            given, boxes = needs(op, box)
            operands = [self.part(*each) for each in zip(op.operands, boxes)]
            inside = [at - start for at, (start, _) in zip(_positions(box), given)]
            for result, made in zip(op.results, self._emit(op, given, boxes, operands)):
                self.parts[result, box] = self.view(made, inside, _shape(box))
        return [self.part(*each) for each in wanted]

    def part(self, value: SSAValue, box: Box) -> Value:
        if (value, box) not in self.parts:
            self.parts[value, box] = self.argument(type_of(value)._replace(shape=_shape(box)))
            self.inputs.append((value, box))
        return self.parts[value, box]

    def _emit(self, op: Op, box: Box, needed: list[Box], operands: list[Value]) -> list[Value]:
        shape, settings = _shape(box), op.settings
        if isinstance(op, array.ReshapeOp):
            return [self.reshape(self._trimmed(op, box, needed[0], operands[0]), shape)]
        if isinstance(op, array.ViewOp):
            moved = (extents.at_position(at, _positions(box)) for at in op.at)
            settings["at"] = tuple(at - start for at, (start, _) in zip(moved, needed[0]))
        elif isinstance(op, array.IndexOp):
            settings["value"] = extents.at_position(op.value, _positions(box))
        types = [tensor._replace(shape=shape) for tensor in op.types]
        return self.emit(type(op), operands, types, self.regions(op), **settings)

    def _trimmed(self, op: array.ReshapeOp, box: Box, rows: Box, value: Value) -> Value:
        """Of the source's `rows`, just the elements that the result's `box` has."""
        source, shape = _changed(op)
        have, want = (
            extents.product(_shape(each[: len(head)]))
            for each, head in ((rows, source), (box, shape))
        )
        if have == want or _only_unit_axes_differ(op):
            return value
        skipped = box[0][0] * extents.product(shape[1:]) - rows[0][0] * extents.product(source[1:])
        tail = value.shape[len(source) :]
        first, *rest = extents.axis_symbols(1 + len(tail))
        return self.view(
            self.reshape(value, (have, *tail)), [first + skipped, *rest], (want, *tail)
        )

    def fold(self, op: array.FoldOp, operands: list[Value], axes: tuple[int, ...]) -> list[Value]:
        self.location = op.location
        kept = array.reduced_shape(op, operands[0].shape, axes)
        types = [tensor._replace(shape=kept) for tensor in op.types]
        return self.emit(array.FoldOp, operands, types, self.regions(op), axes=axes)

    def piece(self, results: Sequence[Value]) -> Piece:
        old = self.function
        func = FuncOp(old.sym_name.data, ((), ()), Region(Block([ReturnOp()])))
        func.location = old.location
        replace_body(func, self.scope.block, results)
        function.set_options(func, **vars(function.options_of(old)))
        given: dict[SSAValue, Port] = dict(zip(old.body.block.args, function.argument_ports(old)))
        ports = [given.get(value, Port()) for value, _ in self.inputs]
        kept = [Port(name=port.name, scalar=port.scalar) for port in ports]
        function.set_ports(func, kept, [Port()] * len(results))
        return Piece(ModuleOp([func]), self.inputs)


def cut(func: FuncOp, wanted: Sequence[Part], known: Container[SSAValue]) -> Piece:
    """The program for `wanted`. It takes the arguments, and the values that are `known`."""
    cutter = _Cutter(func, known)
    return cutter.piece(cutter.compute(wanted))


def cut_fold(func: FuncOp, op: array.FoldOp, box: Box, known: Container[SSAValue]) -> Piece:
    """The program that reduces one `box` of the operands, in the fold's own wide type."""
    cutter = _Cutter(func, known)
    operands = cutter.compute([(v, box if type_of(v).shape else ()) for v in op.operands])
    return cutter.piece(cutter.fold(op, operands, op.axes))


def join_fold(func: FuncOp, op: array.FoldOp, shape: Shape) -> Piece:
    """The program that joins `cut_fold`'s results of this `shape`, each stacked LENGTH high."""
    cutter, height = _Cutter(func, ()), extents.symbol(LENGTH)
    stacks = [cutter.argument(Tensor(t.dtype, (height, *shape))) for t in op.types]
    cutter.inputs += [(result, whole(type_of(result).shape)) for result in op.results]
    starts = cutter.compute([(start, ()) for start in op.operands[len(stacks) :]])
    return cutter.piece(cutter.fold(op, stacks + starts, (0,)))
