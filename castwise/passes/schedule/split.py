"""Splits a long reduction into a kernel that reduces its parts and one that joins them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.index_maps import flatten
from castwise.ir.op import Op, ops_of
from castwise.ir.types import Tensor
from castwise.passes.schedule.bodies import Body, bodies_of
from castwise.passes.schedule.nest import Nest
from castwise.passes.schedule.tiles import Tiling
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder, State, traits

_MOST_STEPS = 4096
"""Three levels of blocks keep a sum of this length as accurate as a pairwise one."""
_MOST_NESTED_STEPS = 128
_MOST_MOVING_POINTS = 2**36
"""The parts get room for the most that an extent can be, which may be far more than it ever is."""
_WHY = "a long reduction runs in parts, which the next kernel joins"


def most_steps(nest: Nest, nested: bool) -> int:
    """For one lane. Rusticl's limit counts the iterations of `nested` loops too."""
    return _MOST_NESTED_STEPS if nested and nest.target.max_iterations else _MOST_STEPS


def is_unknown(nest: Nest) -> bool:
    """Whether it reduces all of an array whose size is not at hand, and may be very large."""
    launch = nest.launch
    lengths = (extent for loop in nest.loops for _, extent in loop.over.data)
    unknown = not extents.names(*lengths) <= nest.sizes.values.keys() | nest.sizes.moving.keys()
    return unknown and not launch.over.data and not launch.strategy.data


def loop_to_split(nest: Nest, bodies: Sequence[Body]) -> kernel.LoopOp | None:
    """The longest, if it can be split."""
    if not nest.loops or not all(loop.results for loop in nest.loops):
        return None
    loop, _ = max(zip(nest.loops, bodies[1:]), key=lambda pair: pair[1].length)
    length = extents.product(extent for _, extent in loop.over.data)
    points = length * extents.product(nest.shape)
    # A name that is sizing takes no more room than it needs.
    unsized = extents.substitute(nest.sizes.room(points), dict.fromkeys(nest.sizes.sizing, 1))
    if nest.sizes.moves(points) and not nest.sizes.at_most(unsized, _MOST_MOVING_POINTS):
        return None
    return loop if extents.names(length) <= nest.size_names else None


def split(nest: Nest, part: Callable[[Index], Index]) -> None:
    """Leaves two launches in the nest's function. `part` is given the loop's length."""
    loop = loop_to_split(nest, bodies_of(nest))
    assert loop is not None
    length = nest.sizes.most(extents.product(extent for _, extent in loop.over.data))
    _Splitter(nest, loop, part(length)).run()


class _Splitter(LoopBuilder):
    def __init__(self, nest: Nest, loop: kernel.LoopOp, part: Index) -> None:
        super().__init__(nest.func, nest.sizes)
        self.split, self.part = loop, part

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        loop, sizes = self.split, self.sizes
        inner = [extent for _, extent in loop.over.data]
        most, axis = [sizes.most(extent) for extent in inner], len(inner) - 1
        while axis and sizes.at_most(extents.product(most[axis:]) - self.part, 0):
            axis -= 1
        whole = inner[axis + 1 :]
        run = extents.maximum(1, self.part // extents.product(most[axis + 1 :]))
        lengths = inner, [*map(sizes.room, inner)]
        tiling, largest = (Tiling(n[: axis + 1], [*[1] * axis, run]) for n in lengths)
        outer, counts = self.extents_of(op.over.data), tiling.counts
        names = [name for name, _ in op.over.data]
        shape = (extents.product(counts), *outer)
        room = (extents.product(largest.counts), *map(sizes.room, outer))
        self.location = loop.location
        parts = [self.one(kernel.AllocOp, (), Tensor(t.dtype, room)) for t in loop.types]

        def reduce_part(*position: Index) -> None:
            which, row = position[: len(counts)], position[len(counts) :]

            def item(*at: Index) -> State:
                origin = [*tiling.origin(which), *[0] * len(whole)]
                return self.body_at(loop, [a + b for a, b in zip(origin, at)])

            with self.assuming(dict(zip(names, row))):
                for each in ops_of(op.block()):
                    if each is loop:
                        break
                    if not isinstance(each, kernel.StoreOp):
                        self._copy(each)
                self.location = loop.location
                totals = self.loop(
                    loop, self._operands(loop), [*tiling.extents(which), *whole], item
                )
            for total, buffer in zip(totals, parts):
                self.store(total, buffer, flatten(position, [*counts, *outer]))

        def join_parts(*row: Index) -> None:
            def item(part: Index) -> State:
                at = flatten((part, *row), shape)
                return [self.one(kernel.LoadOp, (p,), Tensor(p.dtype), at=at) for p in parts]

            with self.assuming(dict(zip(names, row))):
                for each in ops_of(op.block()):
                    self.location = each.location
                    if each is loop:
                        totals = self.loop(loop, self._operands(loop), shape[:1], item)
                        self.values.update(zip(loop.results, totals))
                    else:
                        self._copy(each)

        self.launch([*counts, *outer], reduce_part, wide=op.wide.data, why=_WHY, strategy="parts")
        self.location = op.location
        self.launch(outer, join_parts, **traits(op) | {"strategy": "join"})

    def _operands(self, op: Op) -> State:
        return [self.values[operand] for operand in op.operands]

    def _copy(self, op: Op) -> None:
        self.location = op.location
        results: Sequence[Value] = self.rewrite(op, self._operands(op))
        self.values.update(zip(op.results, results))
