"""Cuts a program into ones that each compute a box of some values from boxes of their inputs.

A box is asked of the wanted values, and the question travels back through each op to the
arguments. A reduction across the pieces cannot answer it, and becomes an input of its own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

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
from castwise.ir.index_maps import replaced
from castwise.ir.op import Op
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of
from castwise.partition.tiles import Part as Part
from castwise.partition.tiles import Recipe, below, greater, lesser, recipe_of
from castwise.rewriting.builder import Builder, Value
from castwise.rewriting.rewriter import Rewriter, replace_body

START, LENGTH = "piece_start", "piece_length"
"""The sizes that say which piece is being computed."""

_NEAR = 4
"""Two boxes of one value are computed as one if no more elements lie between them."""


class Piece(NamedTuple):
    module: ModuleOp
    inputs: list[Part]
    """What each of the module's arguments is."""
    assumed: Sequence[Condition] = ()
    """It serves each box whose sizes meet these."""


class Variants:
    """The pieces of one stage. One is cut only for a box that no earlier one serves."""

    def __init__(self, cut: Callable[[Mapping[str, int]], Piece]) -> None:
        self._cut = cut
        self._made: list[Piece] = []

    def at(self, sizes: Mapping[str, int]) -> Piece:
        for piece in reversed(self._made):
            if all(condition.holds(sizes) for condition in piece.assumed):
                return piece
        self._made.append(self._cut(sizes))
        return self._made[-1]


def slab(shape: Shape, axis: int) -> Box:
    box = whole(shape)
    return (*box[:axis], (extents.symbol(START), extents.symbol(LENGTH)), *box[axis + 1 :])


def bounds_of(box: Box, sizes: Mapping[str, int]) -> list[tuple[int, int]]:
    """Where the box starts and stops along each axis."""
    ranges = ((extents.evaluate(s, sizes), extents.evaluate(n, sizes)) for s, n in box)
    return [(start, start + length) for start, length in ranges]


def module_of(
    old: FuncOp, builder: Builder, inputs: Iterable[SSAValue], results: Sequence[Value]
) -> ModuleOp:
    """What `builder` has built, as a function. Its arguments are parts of `inputs`, from `old`."""
    func = FuncOp(old.sym_name.data, ((), ()), Region(Block([ReturnOp()])))
    func.location = old.location
    replace_body(func, builder.scope.block, results)
    function.set_level(func, "array")
    function.set_options(func, **vars(function.options_of(old)))
    given: dict[SSAValue, Port] = dict(zip(old.body.block.args, function.argument_ports(old)))
    ports = [given.get(value, Port()) for value in inputs]
    kept = [Port(name=port.name, scalar=port.scalar) for port in ports]
    function.set_ports(func, kept, [Port()] * len(results))
    return ModuleOp([func])


def producers(values: Iterable[SSAValue], known: Container[SSAValue]) -> list[Op]:
    """The ops that lead from what is `known` to `values`, each after those that it needs."""
    found: dict[Op, None] = {}
    pending = [(value, False) for value in values][::-1]
    while pending:
        value, is_ready = pending.pop()
        op = value.owner
        if value in known or not isinstance(op, Op) or op in found:
            continue
        if is_ready:
            found[op] = None
        else:
            pending += [(value, True), *((operand, False) for operand in op.operands[::-1])]
    return list(found)


def _hull(first: Box, second: Box, sizes: Sizes, is_computed: bool) -> Box | None:
    """One box around both, if that is hardly larger. A stencil's steps then share their points."""
    bounds = [bounds_of(box, sizes.values) for box in (first, second)]
    around = [(min(a, b), max(c, d)) for (a, c), (b, d) in zip(*bounds)]
    *own, joint = (math.prod(stop - start for start, stop in each) for each in (*bounds, around))
    if joint > 2 * sum(own) or any(
        max(a, b) - min(c, d) > _NEAR for (a, c), (b, d) in zip(*bounds)
    ):
        return None
    # Reading an input twice costs less than a program of its own for where the two boxes meet.
    gaps = (a - b for pair in zip(first, second) for a, b in zip(*pair))
    if not is_computed and not all(isinstance(gap, int) for gap in gaps):
        return None
    hull = []
    for (a, m), (b, n) in zip(first, second):
        start, end = lesser(a, b, sizes), greater(a + m, b + n, sizes)
        below(end - start, m + n + _NEAR + 1, sizes)  # it serves only where they stay as near
        hull.append((start, end - start))
    return tuple(hull)


class _Cutter(Rewriter):
    def __init__(self, func: FuncOp, known: Container[SSAValue], sizes: Mapping[str, int]) -> None:
        super().__init__(func)
        self.known, self.sizes = known, Sizes(sizes)
        self.parts: dict[Part, Value] = {}
        self.inputs: list[Part] = []

    def compute(self, wanted: Sequence[Part]) -> list[Value]:
        asked: dict[SSAValue, list[Box]] = {}

        def ask(parts: Iterable[Part]) -> None:
            for value, box in parts:
                if all(start < stop for start, stop in bounds_of(box, self.sizes.values)):
                    asked.setdefault(value, []).append(box)
                else:  # it has no corners to follow back, and needs no operand
                    self.parts[value, box] = self.constant(0, type_of(value).dtype, shape_of(box))

        ask(wanted)
        work: list[tuple[Op, Recipe, list[Box]]] = []
        for op in reversed(producers(asked, self.known)):
            missing = [value for value in op.results if value not in self.known]
            boxes = [box for value in missing for box in asked.pop(value, ())]
            for hull, members in self._grouped(boxes, is_computed=True):
                work.append((op, recipe := recipe_of(op, hull, self.sizes), members))
                ask(recipe.needs)
        for value, boxes in asked.items():
            for hull, members in self._grouped(boxes, is_computed=False):
                self._share(value, self.input(value, hull), hull, members)
        for op, recipe, members in reversed(work):
            self.location = op.location
            results = recipe.emit(self, [self.parts[each] for each in recipe.needs])
            for value, made in zip(op.results, results):
                self._share(value, made, recipe.box, members)
        return [self.parts[each] for each in wanted]

    def _grouped(self, boxes: list[Box], is_computed: bool) -> list[tuple[Box, list[Box]]]:
        groups: list[tuple[Box, list[Box]]] = []
        for box in dict.fromkeys(boxes):
            members, k = [box], 0
            while k < len(groups):
                if (hull := _hull(groups[k][0], box, self.sizes, is_computed)) is None:
                    k += 1
                else:
                    box, members, k = hull, groups.pop(k)[1] + members, 0
            groups.append((box, members))
        return groups

    def _share(self, value: SSAValue, made: Value, held: Box, boxes: list[Box]) -> None:
        for box in boxes:
            inside = [at - start for at, (start, _) in zip(positions(box), held)]
            self.parts[value, box] = self.view(made, inside, shape_of(box))

    def input(self, value: SSAValue, box: Box) -> Value:
        self.inputs.append((value, box))
        return self.argument(type_of(value)._replace(shape=shape_of(box)))

    def items(self, op: array.FoldOp, box: Box) -> list[Value]:
        """That box of each of the fold's items, and then its identities."""
        return self.compute([(v, box if type_of(v).shape else ()) for v in op.operands])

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
        module = module_of(self.function, self, (value for value, _ in self.inputs), results)
        return Piece(module, self.inputs, list(self.sizes.assumed))


def cut(
    func: FuncOp, wanted: Sequence[Part], known: Container[SSAValue], sizes: Mapping[str, int]
) -> Piece:
    """The program for `wanted`. It takes the arguments, and the values that are `known`."""
    cutter = _Cutter(func, known, sizes)
    return cutter.piece(cutter.compute(wanted))


def cut_fold(
    func: FuncOp, op: array.FoldOp, box: Box, known: Container[SSAValue], sizes: Mapping[str, int]
) -> Piece:
    """The program that reduces one `box` of the operands, in the fold's own wide type."""
    cutter = _Cutter(func, known, sizes)
    return cutter.piece(cutter.fold(op, cutter.items(op, box), op.axes.data, op.contracts.data))


def cut_scan(
    func: FuncOp, op: array.FoldOp, box: Box, known: Container[SSAValue], sizes: Mapping[str, int]
) -> Piece:
    """The program for one `box` of a scan's results.

    Its first inputs are the state before the box, without the axis: one for each result.
    """
    cutter, (axis,), count = _Cutter(func, known, sizes), op.axes.data, len(op.results)
    states = [cutter.input(result, (*box[:axis], *box[axis + 1 :])) for result in op.results]
    operands, shape = cutter.items(op, box), shape_of(box)
    cutter.location, position = op.location, extents.axis_symbols(len(box))
    first = (*position[:axis], 0, *position[axis:-1])
    later = replaced(position, axis, position[axis] + 1)
    for k, state in enumerate(states):
        room = cutter.constant(0, state.dtype, replaced(shape, axis, shape[axis] + 1))
        operands[k] = cutter.update(cutter.update(room, state, first), operands[k], later)
    types = [each.type for each in operands[:count]]
    prefixes = cutter.emit(array.FoldOp, operands, types, cutter.regions(op), **op.settings)
    return cutter.piece([cutter.view(each, later, shape) for each in prefixes])


def cut_scatter(
    func: FuncOp,
    op: array.ScatterOp,
    box: Box,
    known: Container[SSAValue],
    sizes: Mapping[str, int],
) -> Piece:
    """The program that scatters one `box` of the values. Its first input is the result so far."""
    cutter, axis = _Cutter(func, known, sizes), op.axis.data
    so_far = cutter.input(op.result, (*box[:axis], whole(op.type.shape)[axis], *box[axis + 1 :]))
    items = cutter.compute([(op.values, box), (op.indices, stretched(box, op.inputs[2].shape))])
    cutter.location = op.location
    return cutter.piece(cutter.emit(type(op), [so_far, *items], [so_far.type], **op.settings))


def used_by(op: Op) -> list[SSAValue]:
    """Its operands, and the values from before it that its regions use."""
    used = (value for inner in op.walk() for value in inner.operands)
    return list(dict.fromkeys(value for value in used if not op.is_ancestor(value.owner)))


def join_fold(func: FuncOp, op: array.FoldOp, shape: Shape) -> Piece:
    """The program that joins `cut_fold`'s results of this `shape`, each stacked LENGTH high."""
    cutter, height = _Cutter(func, (), {}), extents.symbol(LENGTH)
    stacks = [cutter.argument(Tensor(t.dtype, (height, *shape))) for t in op.types]
    cutter.inputs += [(result, whole(type_of(result).shape)) for result in op.results]
    starts = cutter.compute([(start, ()) for start in op.identities])
    return cutter.piece(cutter.fold(op, stacks + starts, (0,)))
