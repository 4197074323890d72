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
from castwise.ir.boxes import Box as Box
from castwise.ir.boxes import positions, shape_of, stretched
from castwise.ir.boxes import whole as whole
from castwise.ir.extents import Shape
from castwise.ir.interfaces import Tile, Tileable
from castwise.ir.op import Op, ops_of
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.builder import Value
from castwise.rewriting.rewriter import Rewriter, replace_body

START, LENGTH = "piece_start", "piece_length"
"""The sizes that say which piece is being computed."""

Part: TypeAlias = tuple[SSAValue, Box]


class Piece(NamedTuple):
    module: ModuleOp
    inputs: list[Part]
    """What each of the module's arguments is."""


def slab(shape: Shape, axis: int) -> Box:
    box = whole(shape)
    return (*box[:axis], (extents.symbol(START), extents.symbol(LENGTH)), *box[axis + 1 :])


def tile_of(op: Op, box: Box) -> Tile:
    if not isinstance(op, Tileable):
        raise op.error("cannot be computed in pieces")
    return op.tile(box)


def needs(op: Op, box: Box) -> tuple[Box, Sequence[Box]]:
    """The smallest box around `box` that `op` can compute, and the operands' boxes for it."""
    return tile_of(op, box)[:2]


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
        work: list[tuple[Op, Box, Tile]] = []
        for op in reversed(list(ops_of(self.function.body.block))):
            missing = [value for value in op.results if value not in self.known]
            for box in dict.fromkeys(box for value in missing for box in asked.get(value, ())):
                if 0 in shape_of(box):  # it has no corners to follow back, and needs no operand
                    for value in op.results:
                        self.parts[value, box] = self.constant(
                            0, type_of(value).dtype, shape_of(box)
                        )
                    continue
                work.append((op, box, tile := tile_of(op, box)))
                for operand, needed in zip(op.operands, tile.operands, strict=True):
                    asked.setdefault(operand, {})[needed] = None
        for op, box, tile in reversed(work):
            self.location = op.location
            inside = [at - start for at, (start, _) in zip(positions(box), tile.box)]
            for result, made in zip(op.results, self._emit(op, tile)):
                self.parts[result, box] = self.view(made, inside, shape_of(box))
        return [self.part(*each) for each in wanted]

    def part(self, value: SSAValue, box: Box) -> Value:
        if (value, box) not in self.parts:
            self.parts[value, box] = self.argument(type_of(value)._replace(shape=shape_of(box)))
            self.inputs.append((value, box))
        return self.parts[value, box]

    def _emit(self, op: Op, tile: Tile) -> list[Value]:
        operands = [self.part(*each) for each in zip(op.operands, tile.operands)]
        if tile.trim is not None:
            flat, at, shape = tile.trim
            operands[0] = self.view(self.reshape(operands[0], flat), at, shape)
        types = [tensor._replace(shape=shape_of(tile.box)) for tensor in op.types]
        return self.emit(
            type(op), operands, types, self.regions(op), **{**op.settings, **tile.fields}
        )

    def fold(
        self,
        op: array.FoldOp,
        operands: list[Value],
        axes: tuple[int, ...],
        contracts: bool = False,
    ) -> list[Value]:
        self.location = op.location
        kept = array.reduced_shape(op, operands[0].shape, axes)
        types = [tensor._replace(shape=kept) for tensor in op.types]
        return self.emit(
            array.FoldOp, operands, types, self.regions(op), axes=axes, contracts=contracts
        )

    def piece(self, results: Sequence[Value]) -> Piece:
        old = self.function
        func = FuncOp(old.sym_name.data, ((), ()), Region(Block([ReturnOp()])))
        func.location = old.location
        replace_body(func, self.scope.block, results)
        function.set_level(func, "array")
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
    return cutter.piece(cutter.fold(op, operands, op.axes.data, op.contracts.data))


def cut_scatter(func: FuncOp, op: array.ScatterOp, box: Box, known: Container[SSAValue]) -> Piece:
    """The program that scatters one `box` of the values. Its first input is the result so far."""
    cutter, axis = _Cutter(func, known), op.axis.data
    lines = (*box[:axis], whole(op.type.shape)[axis], *box[axis + 1 :])
    so_far = cutter.part(op.result, lines)
    items = cutter.compute([(op.values, box), (op.indices, stretched(box, op.inputs[2].shape))])
    cutter.location = op.location
    return cutter.piece(cutter.emit(type(op), [so_far, *items], [so_far.type], **op.settings))


def used_by(op: Op) -> list[SSAValue]:
    """Its operands, and the values from before it that its regions use."""
    used = (value for inner in op.walk() for value in inner.operands)
    return list(dict.fromkeys(value for value in used if not op.is_ancestor(value.owner)))


def uncut(func: FuncOp, op: Op, known: Container[SSAValue]) -> Piece:
    """The program for all of the results of `op`, which may be a loop."""
    cutter, used = _Cutter(func, known), used_by(op)
    cutter.values.update(zip(used, cutter.compute([(v, whole(type_of(v).shape)) for v in used])))
    cutter.rewrite_all([op])
    return cutter.piece([cutter.values[result] for result in op.results])


def join_fold(func: FuncOp, op: array.FoldOp, shape: Shape) -> Piece:
    """The program that joins `cut_fold`'s results of this `shape`, each stacked LENGTH high."""
    cutter, height = _Cutter(func, ()), extents.symbol(LENGTH)
    stacks = [cutter.argument(Tensor(t.dtype, (height, *shape))) for t in op.types]
    cutter.inputs += [(result, whole(type_of(result).shape)) for result in op.results]
    starts = cutter.compute([(start, ()) for start in op.identities])
    return cutter.piece(cutter.fold(op, stacks + starts, (0,)))
