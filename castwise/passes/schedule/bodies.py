"""What one point of a launch or of a loop reads, writes and computes, for the estimates of work."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from castwise.dialects import array, kernel
from castwise.dialects.array import ElementwiseOp
from castwise.ir import bends, extents
from castwise.ir.extents import Index
from castwise.ir.op import Op, indices_of, ops_of, yielded
from castwise.ir.types import type_of
from castwise.passes.schedule.nest import Nest
from castwise.rewriting import analysis
from castwise.rewriting.joins import word_count
from castwise.rewriting.spelling import is_one_instruction

FAR = 2**10
"""Stands for any step that vectors cannot cover."""
_WHOLE_RUNS = math.lcm(*range(1, 17))
_FUNCTION, _DIVISION = 20, 9
"""In instructions."""


class Stream(NamedTuple):
    """One load or store. Its steps are in elements."""

    itemsize: int
    store: bool
    along: int
    """For each value of the loop's last variable."""
    across: int
    """For each value of the launch's last variable."""
    steady: bool
    """Its address is linear in both, so that vectors can follow it."""
    fresh: bool
    """Each point has an element of its own. Otherwise a cache holds what they share."""
    again: bool
    """An earlier loop has read the same elements."""
    times: float = 1
    """How often an inner loop repeats it."""
    picked: bool = False
    """Its address waits for another load."""
    guarded: bool = False


class Body(NamedTuple):
    streams: list[Stream]
    instructions: float
    """Without the loads and stores."""
    length: int = 1
    """About how many points the loop has."""
    join: float = 0
    """The instructions that join two states."""
    words: int = 0
    """Of the state."""
    shared: float = 0
    """The part of `join` that the lanes of a vector do once, such as dividing by a count."""

    @property
    def fresh_bytes(self) -> float:
        return sum(s.itemsize * s.times for s in self.streams if s.fresh)


def instructions_of(op: Op) -> float:
    if isinstance(op, array.RepeatOp):
        return op.times.data * instructions_in(op.block())
    if isinstance(op, array.CastOp | array.IndexOp | kernel.TestOp):
        return 1
    if not isinstance(op, ElementwiseOp):
        return 0
    name, dtype = op.row.name, op.inputs[-1].dtype
    slow = _DIVISION if name in ("divide", "sqrt", "exp", "exp2") else _FUNCTION
    simple = is_one_instruction(name, dtype) or name in ("unlikely", "native_log2")
    return (1 if simple else slow) * (2 if dtype.itemsize == 8 else 1)


def _is_hinted(op: Operation) -> bool:
    mask = op.operands[0].owner if isinstance(op, ElementwiseOp) and op.row.name == "where" else op
    return mask is not op and isinstance(mask, ElementwiseOp) and mask.row.name == "unlikely"


def usual_ops(block: Block) -> list[Op]:
    """The ops, without those that only the unlikely side of a `where` needs."""
    ops, rare = list(ops_of(block)), set[Operation]()
    for op in reversed(ops) if any(map(_is_hinted, ops)) else ():
        uses = [use for result in op.results for use in result.uses]
        if isinstance(op, ElementwiseOp) and all(
            use.operation in rare or (use.index == 1 and _is_hinted(use.operation)) for use in uses
        ):
            rare.add(op)
    return [op for op in ops if op not in rare]


def instructions_in(block: Block) -> float:
    return sum(map(instructions_of, usual_ops(block)))


def _shared(loop: kernel.LoopOp) -> float:
    items, block = yielded(loop.block()), loop.joining
    fixed = [array.constant_of(item) is not None for item in items]
    same: set[SSAValue] = {
        argument for argument, is_fixed in zip(block.args, fixed * 2) if is_fixed
    }
    ops = []
    for op in ops_of(block) if same else ():
        if same.issuperset(op.operands):
            same.update(op.results)
            ops.append(op)
    return sum(map(instructions_of, ops))


def _within(nest: Nest, block: Block, times: float, top: bool) -> Iterator[tuple[Op, float]]:
    """Each op with how often it runs. The `top` leaves out the loops that are bodies themselves."""
    for op in usual_ops(block):
        if top and op in nest.loops:
            continue
        yield op, times
        if isinstance(op, kernel.LoopOp | kernel.ForOp):
            steps = nest.count(analysis.length(op.over.data), ratio=4) if nest.large else 1
            for region in op.regions:
                yield from _within(nest, region.block, times * steps, top=False)
        elif isinstance(op, kernel.IfOp):
            yield from _within(nest, op.block(), times, top=False)


def _step(at: Index, name: str) -> int | None:
    step = extents.coefficient(at, name) if name else 0
    if step is None:
        return None
    return abs(step) if isinstance(step, int) and abs(step) <= analysis.MAX_STRIDE else FAR


def _picking(load: Op) -> set[str]:
    """The names that a gather's offset depends on."""
    pending, seen = [load.operands[1].owner], set[Op]()
    while pending:
        if isinstance(op := pending.pop(), Op) and op not in seen:
            seen.add(op)
            pending += [value.owner for value in op.operands]
            pending += [inner for region in op.regions for inner in region.block.ops]
    return {name for op in seen for name in extents.names(*indices_of(op))}


def _leaps(nest: Nest, at: Index, name: str) -> bool:
    """Whether an address that divides the variable into short runs leaps from one to the next."""
    straight = bends.unbent(at, name)
    first, later = (extents.substitute(straight, {name: value}) for value in (0, _WHOLE_RUNS))
    far, limit = later - first, analysis.MAX_STRIDE * _WHOLE_RUNS
    return nest.large and extents.names(far) <= nest.size_names and nest.sizes.exceeds(far, limit)


def _is_shifted(op: kernel.LoadOp | kernel.StoreOp, names: list[str], read: set[object]) -> bool:
    """Whether it loads what a neighbouring point has in one of the loads that were `read`."""
    moves = ({name: extents.symbol(name) + k} for name in names for k in (1, -1))
    return bool(read) and any((op.buffer, extents.substitute(op.at.data, m)) in read for m in moves)


def _is_large(nest: Nest, op: kernel.LoadOp | kernel.StoreOp) -> bool:
    return nest.large and nest.sizes.is_large(extents.product(type_of(op.buffer).shape))


def bodies_of(nest: Nest) -> list[Body]:
    """That of the launch, without its loops, and then that of each loop."""
    outer = [name for name, _ in nest.launch.over.data]
    earlier: set[object] = set()

    def body(root: kernel.LaunchOp | kernel.LoopOp) -> Body:
        inner = [] if root is nest.launch else [name for name, _ in root.over.data]
        ops, streams = list(_within(nest, root.block(), 1, top=root is nest.launch)), []
        seen, read = set[object](), set[object]()
        for op, times in ops:
            if not isinstance(op, kernel.LoadOp | kernel.StoreOp):
                continue
            at, store = op.at.data, isinstance(op, kernel.StoreOp)
            along, across = (_step(at, names[-1] if names else "") for names in (inner, outer))
            picked = isinstance(op, kernel.LoadOp) and op.offset is not None
            steady = along is not None and across is not None
            if across is None and not inner and _leaps(nest, at, outer[-1]):
                across = FAR
            picking = _picking(op) if picked else set()
            along = FAR if picking.intersection(inner[-1:]) else along
            across = FAR if picking.intersection(outer[-1:]) else across
            used = extents.names(at)
            strides = {extents.coefficient(at, name) for name in outer} - {None}
            slides = bool(inner) and extents.coefficient(at, inner[-1]) in strides
            fresh = picked or (used.issuperset(outer + inner) and not slides)
            if fresh and not store and not picked:
                fresh = not _is_shifted(op, outer + inner, read) and (steady or _is_large(nest, op))
                read.add((op.buffer, at))
            key = op.buffer, extents.substitute(at, dict.fromkeys(inner, 0))
            streams.append(
                Stream(
                    type_of(op.buffer).dtype.itemsize,
                    store,
                    1 if along is None else along,
                    1 if across is None else across,
                    steady,
                    fresh,
                    not store and key in earlier,
                    times,
                    picked,
                    isinstance(op, kernel.LoadOp) and op.guarded.data,
                )
            )
            seen.add(key)
        earlier.update(seen if inner else ())
        own = Body(streams, sum(instructions_of(op) * times for op, times in ops))
        if not isinstance(root, kernel.LoopOp):
            return own
        return own._replace(
            length=nest.count(nest.length_of(root)) if nest.large else 64,
            join=instructions_in(root.joining) if root.results else 0,
            shared=_shared(root) if root.results else 0,
            words=word_count(tensor.dtype for tensor in root.types),
        )

    return [body(nest.launch), *map(body, nest.loops)]
