"""What a box of an op's result needs of its operands, and how it is computed from that.

Most ops say so themselves, for any box. An assignment, a pad and a roll do different things in
different places, so their recipes ask `Sizes` where the box lies. The program that results serves
every box for which the answers are the same: all inner blocks of a stencil, for example.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.attributes import TensorType
from castwise.ir.boxes import Box, Range, shape_of, whole
from castwise.ir.extents import Index
from castwise.ir.index_maps import long_axes, replaced
from castwise.ir.interfaces import Tile, Tileable, Trim
from castwise.ir.op import Op
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.builder import Value
from castwise.rewriting.rewriter import Rewriter

Part: TypeAlias = tuple[SSAValue, Box]


class Recipe(NamedTuple):
    box: Box
    """What it computes of each result, which may be more than was asked for."""
    needs: Sequence[Part]
    emit: Callable[[Rewriter, list[Value]], Sequence[Value]]


def any_box(rank: int) -> Box:
    """A box whose corner and lengths are the sizes `start0`, `length0`, and so on."""
    return tuple((extents.symbol(f"start{k}"), extents.symbol(f"length{k}")) for k in range(rank))


def tile_of(op: Op, box: Box) -> Tile:
    """The smallest tile around `box` that is right wherever the box lies."""
    if isinstance(op, array.ShortcutOp):  # `stages.prepare` keeps those that work point by point
        return Tile(box, [box] * len(op.operands))
    if isinstance(op, array.ReshapeOp):
        return _reshape_tile(op, box)
    if not isinstance(op, Tileable):
        raise op.error("cannot be computed in pieces")
    return op.tile(box)


def _reshape_tile(op: array.ReshapeOp, box: Box) -> Tile:
    """Leading axes that stay as they are can be cut too, and so can the first that is regrouped."""
    source, shape, kept = op.source_shape, op.type.shape, 0
    while kept < min(len(source), len(shape)) and source[kept] == shape[kept]:
        kept += 1
    if not kept or long_axes(source) == long_axes(shape):
        return op.tile(box)
    dtype, head = op.type.dtype, box[:kept]
    operands = Block(arg_types=[TensorType.of(Tensor(dtype, source[kept:]))]).args
    rest = array.ReshapeOp.make(operands, [Tensor(dtype, shape[kept:])], {}).tile(box[kept:])
    trim = None
    if rest.trim is not None:
        flat, at, trimmed = rest.trim
        position = extents.axis_symbols(kept + len(trimmed))
        at = (*position[:kept], *(extents.at_position(each, position[kept:]) for each in at))
        trim = Trim(shape_of(head) + flat, at, shape_of(head) + trimmed)
    return Tile(head + rest.box, [head + rest.operands[0]], trim=trim)


def recipe_of(op: Op, box: Box, sizes: Sizes) -> Recipe:
    """`box` is not empty."""
    tile = tile_of(op, box)
    if tile.box != box:
        if isinstance(op, array.ExtendOp):
            return _extension(op, box, sizes)
        if isinstance(op, array.UpdateOp) and (steps := steps_of(op, sizes)) is not None:
            return _assignment(op, steps, box, sizes)

    def emit(out: Rewriter, operands: list[Value]) -> Sequence[Value]:
        if tile.trim is not None:
            flat, at, shape = tile.trim
            operands[0] = out.view(out.reshape(operands[0], flat), at, shape)
        types = [tensor._replace(shape=shape_of(tile.box)) for tensor in op.types]
        fields = {**op.settings, **tile.fields}
        return out.emit(type(op), operands, types, out.regions(op), **fields)

    return Recipe(tile.box, list(zip(op.operands, tile.operands, strict=True)), emit)


def below(left: Index, right: Index, sizes: Sizes) -> bool:
    return sizes.ask(Condition(left, "<", right), unknown=False)


def lesser(first: Index, second: Index, sizes: Sizes) -> Index:
    """`first` if the two are equal."""
    return second if below(second, first, sizes) else first


def greater(first: Index, second: Index, sizes: Sizes) -> Index:
    """`first` if the two are equal."""
    return second if below(first, second, sizes) else first


def _happens(left: Index, right: Index, sizes: Sizes) -> bool:
    """Whether the two are equal, for a shortcut: nothing is assumed if they are not."""
    equal = Condition(left, "==", right)
    return equal.holds(sizes.values) and sizes.ask(equal, unknown=True)


class Step(NamedTuple):
    """An axis of an update's base has the index `offset + stride * d`, for an axis of the part."""

    offset: Index
    stride: int = 0
    axis: int | None = None


def steps_of(op: array.UpdateOp, sizes: Sizes) -> list[Step] | None:
    """None if an index moves with several axes of the part."""
    names = [str(each) for each in extents.axis_symbols(op.named_axes)]
    steps = []
    for index in op.at.data:
        axes = [k for k, name in enumerate(names) if name in extents.names(index)]
        offset = extents.substitute(index, dict.fromkeys(names, 0))
        stride = extents.coefficient(index, names[axes[0]]) if axes else 0
        if len(axes) > 1 or stride is None:
            return None
        steps.append(Step(offset, extents.evaluate(stride, sizes.values), *axes))
    return steps


def _written(step: Step, target: Range, part: Sequence[Range], sizes: Sizes) -> Range | None:
    """What lands in `target`, of the range that `part` has along the axis of `step`."""
    own = (0, 1) if step.axis is None else part[step.axis]
    (start, length), (first, count), stride = target, own, abs(step.stride)
    near, far = start - step.offset, start + length - 1 - step.offset
    if step.stride < 0:
        near, far = -far, -near
    if below(far, 0, sizes):
        return None
    if not stride:
        return None if below(0, near, sizes) else own
    low = 0 if below(near, 0, sizes) else extents.ceil_div(near, stride)
    low = low if first == 0 else greater(low, first, sizes)
    high = lesser(far // stride + 1, first + count, sizes)
    return (low, high - low) if below(low, high, sizes) else None


def _assignment(op: array.UpdateOp, steps: list[Step], box: Box, sizes: Sizes) -> Recipe:
    shape = type_of(op.part).shape
    ranges = list(whole(shape))
    # If one index misses the box, no answer about the others matters, and none should be assumed.
    trial = Sizes(sizes.values)
    missing = [k for k, step in enumerate(steps) if not _written(step, box[k], ranges, trial)]
    for k in missing[:1] or range(len(steps)):
        if sizes.is_empty(shape) or not (found := _written(steps[k], box[k], ranges, sizes)):
            return Recipe(box, [(op.base, box)], lambda _, operands: operands)
        if (moved := steps[k].axis) is not None and shape[moved] != 1:
            ranges[moved] = found
    part, position = tuple(ranges), extents.axis_symbols(max(len(box), len(shape)))
    axes = [step.axis for step in steps if step.axis is not None]
    counts = [1 if step.axis is None else part[step.axis][1] for step in steps]
    pairs = list(zip(counts, shape_of(box)))
    alike = all(Condition(a, "==", b).holds(sizes.values) for a, b in pairs)
    if alike and len(set(axes)) == len(axes) and all(_happens(a, b, sizes) for a, b in pairs):
        source: list[Index] = [0] * len(shape)
        for step, here, count in zip(steps, position, counts):
            if step.axis is not None:
                source[step.axis] = here if step.stride > 0 else count - 1 - here
        return Recipe(
            box, [(op.part, part)], lambda out, got: [out.view(got[0], source, shape_of(box))]
        )
    at = [
        offset - start + (0 if axis is None else stride * (part[axis][0] + position[axis]))
        for (offset, stride, axis), (start, _) in zip(steps, box)
    ]
    needs = [(op.base, box), (op.part, part)]
    return Recipe(box, needs, lambda out, got: [out.update(got[0], got[1], at)])


def _extension(op: array.ExtendOp, box: Box, sizes: Sizes) -> Recipe:
    """The box has up to three runs: before the source's start, within it, and past its end."""
    axis, position = op.axis.data, extents.axis_symbols(len(box))
    first, length = box[axis][0] - op.start.data, box[axis][1]
    end, here = first + length, position[axis]
    runs: list[tuple[Index, Index, int | None]] = []
    if below(first, 0, sizes):
        runs.append((first, lesser(end, 0, sizes), 0))
    if below(0, end, sizes) and below(first, op.length, sizes):
        runs.append((greater(first, 0, sizes), lesser(end, op.length, sizes), None))
    if below(op.length, end, sizes):
        runs.append((greater(first, op.length, sizes), end, 1))
    needs, reads = [], []
    for low, high, side in runs:
        index = low + here if side is None else op.beyond(low + here, side)
        index = 0 if op.length == 1 else index
        reach = extents.span(index, {str(here): high - low})
        assert reach is not None
        needs.append(
            (op.source, (*box[:axis], (reach[0], reach[1] - reach[0] + 1), *box[axis + 1 :]))
        )
        reads.append(replaced(position, axis, index - reach[0]))

    def emit(out: Rewriter, operands: list[Value]) -> Sequence[Value]:
        result = out.constant(0, op.type.dtype, shape_of(box))
        for (low, high, _), at, operand in zip(runs, reads, operands):
            run = out.view(operand, at, replaced(shape_of(box), axis, high - low))
            if len(runs) == 1:
                return [run]
            result = out.update(result, run, replaced(position, axis, here + low - first))
        return [result]

    return Recipe(box, needs, emit)
