"""Simplifies iteration spaces: merges adjacent variables, and unrolls a tiny innermost one."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Atom, Index
from castwise.ir.op import Op, indices_of, ops_of, yielded
from castwise.ir.sizes import Sizes
from castwise.passes.schedule.growth import Room
from castwise.passes.schedule.sweeper import SHORT_ROW
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder, State, traits
from castwise.rewriting.rewriter import replace_body

_MOST_UNROLLED_OPS = 800
_VECTOR_ROW = 8
"""From this length on, a row is worth vectors of its own on a CPU."""
_LARGE_STEP = 2**10
_COORDINATES, _RECORD, _DIVIDED_ROW = 4, 8, 256

_Root: TypeAlias = kernel.LaunchOp | kernel.LoopOp
_Pins: TypeAlias = "dict[Atom, int]"


class _Space(NamedTuple):
    kept: Bounds
    merged: list[str]
    """Variables that become 0, because the next one now runs over both."""
    unrolled: dict[str, int]
    cycle: Bounds = ()
    """Short variables that are the digits of the last one kept, which now counts through them."""

    def points(self, position: Sequence[Index]) -> Iterator[dict[str, Index]]:
        names = dict(zip((name for name, _ in self.kept), position)) | dict.fromkeys(self.merged, 0)
        for name, count in self.cycle:
            last = self.kept[-1][0]
            names |= {name: names[last] % count, last: names[last] // count}
        for values in itertools.product(*map(range, self.unrolled.values())):
            yield names | dict(zip(self.unrolled, values))


class _Copy(NamedTuple):
    """One of several copies of a body that are made side by side, so that they share its loops."""

    names: dict[str, Index]
    values: dict[SSAValue, Value]


def _pin(extent: Index, value: int | None) -> _Pins:
    """The size that `extent == value` fixes, so that strides made of it become constants."""
    offset = extents.constant_term(extent)
    match list(extents.terms(extent - offset).items()):
        case [((atom,), times)] if value:
            return {atom: (value - offset) // times}
    return {}


def _in_memory_order(over: Bounds, found: Sequence[analysis.Access]) -> Bounds:
    """With the longest stride first, if all the accesses that move with each variable agree."""

    def size(stride: Index) -> tuple[int, int]:
        return max((len(term), abs(factor)) for term, factor in extents.terms(stride).items())

    orders = set()
    for access in found:
        strides = [extents.coefficient(access.at, name) for name, _ in over]
        known = [size(stride) for stride in strides if stride is not None and stride != 0]
        if len(known) == len(over):
            orders.add(tuple(sorted(range(len(over)), key=known.__getitem__, reverse=True)))
    return tuple(over[k] for k in orders.pop()) if len(orders) == 1 else over


def _merge(
    op: _Root, over: Bounds, equal: Callable[[Index, Index], bool]
) -> tuple[list[tuple[str, Index]], list[str]]:
    if len(over) < 2:
        return list(over), []
    indices = {i for inner in op.block().walk() if isinstance(inner, Op) for i in indices_of(inner)}

    def runs_on(index: Index, outer: str, name: str, extent: Index) -> bool:
        flat = {outer: 0, name: extents.symbol(outer) * extent + extents.symbol(name)}
        if extents.substitute(index, flat) == index:
            return True
        long, short = (extents.coefficient(index, each) for each in (outer, name))
        return long is not None and short is not None and equal(long, short * extent)

    kept, merged = [over[0]], []
    for name, extent in over[1:]:
        outer, count = kept[-1]
        if all(runs_on(index, outer, name, extent) for index in sorted(indices, key=str)):
            indices = {extents.substitute(index, {outer: 0}) for index in indices}
            kept[-1] = (name, count * extent)
            merged.append(outer)
        else:
            kept.append((name, extent))
    return kept, merged


def _is_divided(index: Index, name: str) -> bool:
    calls = (
        atom for term in extents.terms(index) for atom in term if isinstance(atom, extents.Call)
    )
    return any(
        c.function == "floordiv" and isinstance(c.right, int) and name in extents.names(c.left)
        for c in calls
    )


def _is_product(loops: Sequence[Op], name: str) -> bool:
    """Whether an operand streams by that is the same for all of a row, which suits its vectors."""
    found = [(access, loop) for loop in loops for access in analysis.accesses(loop)]
    return any(
        not access.moves_with(name) and any(access.moves_with(k) for k, _ in loop.settings["over"])
        for access, loop in found
    )


class Reshaper(LoopBuilder):
    def __init__(
        self, function: FuncOp, room: Room, sizes: Sizes | None = None, merges_only: bool = False
    ) -> None:
        super().__init__(function, sizes)
        self.room, self.merges_only = room, merges_only
        self.spaces: dict[Op, _Space] = {}
        self.pins: _Pins = {}

    def renamed(self, index: Index) -> Index:
        return super().renamed(extents.with_values(index, self.pins))

    @property
    def only_merged(self) -> bool:
        return not any(space.unrolled or space.cycle for space in self.spaces.values())

    @property
    def keeps_points(self) -> bool:
        """Whether only loops were unrolled, and nothing of the launch."""
        spaces = (space for op, space in self.spaces.items() if isinstance(op, kernel.LaunchOp))
        return not any(space.unrolled or space.cycle for space in spaces)

    def copy(self) -> FuncOp:
        """Like `run`, but it gives a new function, and leaves its own as it is."""
        old = self.function
        made = FuncOp(old.sym_name.data, old.function_type, Region(Block([ReturnOp()])))
        made.attributes, made.arg_attrs = dict(old.attributes), old.arg_attrs
        made.location = old.location
        results = self.inline(old.body.block, self.arguments(old.body.block))
        replace_body(made, self.scope.block, results)
        return made

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        self._plan(op, op)
        space = self.spaces[op]

        def body(*position: Index) -> None:
            self._copy(op.block(), self._fork(_Copy(self.names, self.values), space, position))

        self.launch(self.extents_of(space.kept), body, **traits(op))
        self.pins = {}

    def _plan(self, op: _Root, launch: _Root) -> int:
        """Finds the new space of `op` and of the loops in it, and gives its size in ops."""
        inner = list(ops_of(op.block()))
        size = sum(
            self._plan(each, launch) if isinstance(each, kernel.LoopOp) else 1 for each in inner
        ) + sum(map(analysis.op_count, (o for r in op.regions[1:] for o in r.block.ops)))
        long = [each for each in inner if each in self.spaces and self.spaces[each].kept]
        large = op.over.data[1:] and self.is_large(launch)
        over = self._ordered(op, launch, long) if large else op.over.data
        kept, merged = _merge(op, over, self.sizes.are_equal if large else operator.eq)
        if kept and self.is_large(launch):
            self._pin_steps(op, *kept[-1])
        if self.merges_only:
            self.spaces[op] = _Space(tuple(kept), merged, {})
            return size
        cycle: dict[str, Index] = {}
        row: Index = 1
        while op is launch and kept[1:] and self._cycles(launch, kept[-1][1] * row):
            name, extent = kept.pop()
            length = self._tiny(extent, SHORT_ROW, launch)
            self.pins |= _pin(extent, length)
            cycle[name] = length or extent
            row *= cycle[name]
        if cycle:
            kept[-1] = (kept[-1][0], kept[-1][1] * row)
            self.spaces[op] = _Space(tuple(kept), merged, {}, tuple(cycle.items()))
            return size
        unrolled: dict[str, int] = {}
        room = min(self.room.copies, _MOST_UNROLLED_OPS // max(size, 1))

        def gains(name: str) -> bool:
            """A launch's variables are its parallelism, so it gives up only a contiguous one,
            or one along which all points read the same few elements."""
            if op is not launch or not long:
                return len(kept) > (op is launch)
            found = [access for loop in long for access in analysis.accesses(loop)]
            moving = [access for access in found if access.moves_with(name)]
            shared = [a for a in moving if not any(a.moves_with(other) for other, _ in kept[:-1])]
            return any(a.stride(name) == 1 for a in moving) or (
                bool(shared and kept[1:]) and self.sizes.at_most(kept[-1][1], _COORDINATES)
            )

        while kept and gains(kept[-1][0]) and (count := self._tiny(kept[-1][1], room, launch)):
            if op is launch and not long and self._tears(launch, kept, count):
                break
            if op is launch and count >= _VECTOR_ROW and _is_product(long, kept[-1][0]):
                break
            name, extent = kept.pop()
            self.pins |= _pin(extent, count)
            unrolled = {name: count} | unrolled
            room, size = room // count, size * count
        self.room.take_copies(math.prod(unrolled.values()))
        self.spaces[op] = _Space(tuple(kept), merged, unrolled)
        return size

    def _pin_steps(self, op: _Root, name: str, extent: Index) -> None:
        """Fixes what vectors along `name` must know: the length of a record that they step over,
        and that of a short row whose elements are taken in pairs or the like."""
        for access in analysis.accesses(op):
            step = extents.coefficient(access.at, name)
            if step is None and _is_divided(access.at, name):
                self.pins |= _pin(extent, self.sizes.exactly(extent, _DIVIDED_ROW))
            elif step is not None and extents.is_name(step) and str(step) in self.size_names:
                self.pins |= _pin(step, self.sizes.exactly(step, _RECORD))

    def _ordered(self, op: _Root, launch: _Root, long: Sequence[Op]) -> Bounds:
        """A reduction reads far more than it writes, and so follows what it reads in memory."""
        loops = [op] if op is not launch else long
        if not all(isinstance(loop, kernel.LoopOp) and loop.results for loop in loops):
            return op.over.data
        names = {name for root in (launch, *loops) for name, _ in root.settings["over"]}
        found = [access for loop in loops for access in analysis.accesses(loop)]
        return _in_memory_order(op.over.data, [a for a in found if names <= extents.names(a.at)])

    def _cycles(self, launch: _Root, extent: Index) -> bool:
        """On a GPU a short row is best run on into the next, so that stores fill whole sectors."""
        if self.target.cpu or len(list(analysis.bounds_in(launch))) > 1:
            return False
        return analysis.is_large(launch, self.sizes) and self.sizes.at_most(extent, SHORT_ROW)

    def _tears(self, launch: _Root, kept: Sequence[tuple[str, Index]], count: int) -> bool:
        """Whether unrolling trades a CPU's vectors along a row for lanes that lie far apart."""
        (outer, _), (name, extent) = kept[-2:]
        pins = self.pins | _pin(extent, count)
        found = [a._replace(at=extents.with_values(a.at, pins)) for a in analysis.accesses(launch)]
        along = [access for access in found if access.moves_with(name)]
        apart = (a.stride(name) == 1 and a.moves_with(outer) and not a.stride(outer) for a in along)
        in_vectors = count >= _VECTOR_ROW and all(access.stride(name) for access in along)
        return self.target.cpu and in_vectors and any(apart)

    def _tiny(self, extent: Index, limit: int, launch: _Root) -> int | None:
        known = isinstance(extent, int) or self.is_large(launch)
        return self.sizes.exactly(extent, limit) if known else None

    def is_large(self, launch: _Root) -> bool:
        """Whether it is worth a size class for each tiny extent."""
        return analysis.is_large(launch, self.sizes)

    def _fork(self, copy: _Copy, space: _Space, position: Sequence[Index]) -> list[_Copy]:
        # Only unrolled copies are alive at the same time, and need values of their own.
        return [
            _Copy(copy.names | names, dict(copy.values) if space.unrolled else copy.values)
            for names in space.points(position)
        ]

    def _copy(self, block: Block, copies: list[_Copy]) -> list[State]:
        before = self.names, self.values, self.location
        for op in ops_of(block):
            self.location = op.location
            operands = [[copy.values[operand] for operand in op.operands] for copy in copies]
            if isinstance(op, kernel.LoopOp):
                results = self._loop(op, copies, operands)
            else:
                results = []
                for (self.names, self.values), each in zip(copies, operands):
                    results.append(list(self.rewrite(op, each)))
            for copy, each in zip(copies, results):
                copy.values.update(zip(op.results, each, strict=True))
        self.names, self.values, self.location = before
        return [[copy.values[value] for value in yielded(block)] for copy in copies]

    def _loop(self, op: kernel.LoopOp, copies: list[_Copy], starts: list[State]) -> list[State]:
        space, width = self.spaces[op], len(op.results)
        lengths = [extents.with_values(extent, self.pins) for _, extent in space.kept]
        shapes = {tuple(extents.substitute(n, copy.names) for n in lengths) for copy in copies}
        if len(shapes) > 1:
            return [self._loop(op, [copy], [start])[0] for copy, start in zip(copies, starts)]

        def body(*position: Index) -> list[State]:
            forks = [self._fork(copy, space, position) for copy in copies]
            items = iter(self._copy(op.block(), [fork for group in forks for fork in group]))
            totals = []
            for group, start in zip(forks, starts):
                total = next(items) if space.kept else self.join(op, start, next(items))
                for _ in group[1:]:
                    total = self.join(op, total, next(items))
                totals.append(total)
            return totals

        if not space.kept:
            return body()

        def grouped(flat: Sequence[Value]) -> list[State]:
            return [list(flat[k * width : (k + 1) * width]) for k in range(len(copies))]

        def join(*flat: Value) -> State:
            pairs = zip(grouped(flat), grouped(flat[width * len(copies) :]))
            return [value for left, right in pairs for value in self.join(op, left, right)]

        types = op.types * len(copies)
        with self.points(shapes.pop(), "j") as (over, position):
            bodies = [self.region([], lambda: [v for total in body(*position) for v in total])]
        if types:
            bodies.append(self.region(types * 2, join, closed=True))
        flat = [value for start in starts for value in start]
        fields = {"over": over, "contracts": op.contracts.data}
        return grouped(self.emit(kernel.LoopOp, flat, types, bodies, **fields))


class StepReshaper(Reshaper):
    """For a thread that runs a whole program. Each outermost loop stands for a launch."""

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        LoopBuilder.rewrite_launch(self, op)

    def rewrite_loop(self, op: kernel.LoopOp, starts: State) -> State:
        outer = dict(self.pins)
        self._plan(op, op)
        (totals,) = self._loop(op, [_Copy(self.names, self.values)], [starts])
        self.pins = outer
        return totals

    def is_large(self, launch: _Root) -> bool:
        work = analysis.work(launch)
        return not extents.names(work) <= self.size_names or self.sizes.exceeds(work, _LARGE_STEP)
