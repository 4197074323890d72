"""Sees a launch as a product: `result[batch, row, column]` reduces a pair of operands.

The left operand moves with the rows and not with the columns, and the right one the other way
round. Nothing is assumed of what the pair computes, or of how the reduction joins.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import SSAValue

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.op import Op, indices_of, ops_of, yielded
from castwise.ir.traits import is_pure

_Variables: TypeAlias = Mapping[Op, frozenset[str]]
"""The variables of the launch and of its loop that each op's results move with."""


@dataclass(frozen=True, eq=False)
class Side:
    """One operand, with whatever produces it."""

    over: Bounds
    """The variables of the launch that only this side moves with."""
    staged: Sequence[SSAValue]
    """What the pair takes from it, at each point of the batch, of `over` and of the loop."""
    ops: Sequence[Op]
    """All that `staged` needs, from before the loop and from within it, in order."""

    @property
    def loads(self) -> list[kernel.LoadOp]:
        return [each for op in self.ops for each in op.walk() if isinstance(each, kernel.LoadOp)]

    @property
    def reading(self) -> Side:
        """The part that only reads: its loads, and what they need."""
        loaded = [op.result for op in self.ops if isinstance(op, kernel.LoadOp)]
        return Side(self.over, loaded, _needed(loaded, self.ops))


@dataclass(frozen=True, eq=False)
class Product:
    launch: kernel.LaunchOp | kernel.LoopOp
    """Or the loop that stands for one, in the program of a thread."""
    loop: kernel.LoopOp
    batch: Bounds
    left: Side
    right: Side
    """It has the later variable of the launch, so results are usually contiguous along it."""
    pair: Sequence[Op]
    """The ops of the loop that need both a row and a column, in order."""
    fixed: Sequence[Op]
    """The identities, and all else that `pair` needs and that stands still during the loop."""
    epilogue: Sequence[Op]
    """The stores, and all that they need but for the loop's results, in order."""

    @property
    def rows(self) -> Bounds:
        return self.left.over

    @property
    def columns(self) -> Bounds:
        return self.right.over

    @property
    def summed(self) -> Bounds:
        return self.loop.over.data


def product_of(launch: kernel.LaunchOp) -> Product | None:
    """None unless it has one loop, which reduces, and no load in it moves with both sides."""
    outer = list(ops_of(launch.block()))
    loops = [op for op in outer if isinstance(op, kernel.LoopOp)]
    if len(launch.over.data) < 2 or len(loops) != 1 or not loops[0].results:
        return None
    loop, inner = loops[0], list(ops_of(loops[0].block()))
    summed = _names(loop.over.data)
    bounds = (*launch.over.data, *loop.over.data)
    if not summed or extents.names(*(extent for _, extent in bounds)) & _names(bounds):
        return None
    if not all(_only_computes(op) or isinstance(op, kernel.StoreOp) for op in outer):
        return None
    place = outer.index(loop)
    ops = [*outer[:place], *inner]
    moves = _variables(ops, _names(bounds))
    if any(moves[op] for op in _needed(loop.identities, ops)):
        return None
    if (sides := _sides(loop, inner, moves)) is None:
        return None
    rows, columns = (tuple(b for b in launch.over.data if b[0] in side) for side in sides)
    if launch.over.data.index(rows[-1]) > launch.over.data.index(columns[-1]):
        rows, columns = columns, rows

    row, column = _names(rows), _names(columns)
    pair = [op for op in inner if all(moves[op] & each for each in (row, column, summed))]
    others = moves.keys() - pair
    taken = [*(value for op in pair for value in _inputs(op)), *yielded(loop.block())]
    taken = [value for value in dict.fromkeys(taken) if value.owner in others]
    moving = {value: found for value in taken if (found := moves[_owner(value)]) & summed}
    left = [value for value, found in moving.items() if not found & column]
    right = [value for value, found in moving.items() if found & column]
    still = [*loop.identities, *(value for value in taken if value not in moving)]
    if not left or not right:
        return None
    stores = [op for op in outer if isinstance(op, kernel.StoreOp)]
    used = _needed([op.value for op in stores], [op for op in outer if op is not loop])
    last = {*stores, *used}
    return Product(
        launch,
        loop,
        tuple(bound for bound in launch.over.data if bound not in rows + columns),
        Side(rows, left, _needed(left, ops)),
        Side(columns, right, _needed(right, ops)),
        pair,
        _needed(still, ops),
        [op for op in outer if op in last],
    )


def is_symmetric(product: Product) -> bool:
    """Whether it multiplies a matrix by its own transpose."""
    (row, *more), (column, *others) = product.rows, product.columns
    staged = [*product.left.staged, *product.right.staged]
    if more or others or row[1] != column[1] or len(staged) != 2 or len(product.pair) != 1:
        return False
    swapped = {row[0]: extents.symbol(column[0])}

    @functools.cache
    def mirror(left: SSAValue, right: SSAValue) -> bool:
        a, b = left.owner, right.owner
        if not (isinstance(a, Op) and isinstance(b, Op)) or kernel.is_buffer(left):
            return left is right
        fields = a.map_indices(a.settings, lambda index: extents.substitute(index, swapped))
        alike = type(a) is type(b) and a.types == b.types and fields == b.settings
        operands = len(a.operands) == len(b.operands) and all(map(mirror, a.operands, b.operands))
        return alike and not a.regions and not a.results[1:] and operands

    (pair,) = product.pair
    multiplies = isinstance(pair, array.ElementwiseOp) and pair.row.name == "multiply"
    terms = list(yielded(product.loop.block())) == list(pair.results)
    return multiplies and terms and set(pair.operands) == set(staged) and mirror(*staged)


def unstaged_product(root: kernel.LaunchOp | kernel.LoopOp) -> Product | None:
    """Any nest of one reducing loop, as a product whose pair is all of that loop's body.

    Its last variable is the column. The one before it is the row, if rows share a load.
    """
    outer, over = list(ops_of(root.block())), root.over.data
    loops = [op for op in root.block().walk() if isinstance(op, kernel.LoopOp)]
    if not over or len(loops) != 1 or not loops[0].results or not loops[0].over.data:
        return None
    loop, inner = loops[0], list(ops_of(loops[0].block()))
    bounds = (*over, *loop.over.data)
    if loop not in outer or extents.names(*(extent for _, extent in bounds)) & _names(bounds):
        return None
    if not all(_only_computes(op) or isinstance(op, kernel.StoreOp) for op in outer):
        return None
    before = outer[: outer.index(loop)]
    moves = _variables([*before, *inner], _names(bounds))
    if any(moves[op] for op in _needed(loop.identities, before)):
        return None
    loads = (moves[op] for op in inner if isinstance(op, kernel.LoadOp))
    shared = over[1:] and any(over[-1][0] in each and over[-2][0] not in each for each in loads)
    stores = [op for op in outer if isinstance(op, kernel.StoreOp)]
    last = {*stores, *_needed([op.value for op in stores], [op for op in outer if op is not loop])}
    left, right = Side(over[-2:-1] if shared else (), (), ()), Side(over[-1:], (), ())
    batch, fixed = over[: -1 - len(left.over)], _needed(_inputs(loop), before)
    return Product(root, loop, batch, left, right, inner, fixed, [o for o in outer if o in last])


def _names(bounds: Bounds) -> frozenset[str]:
    return frozenset(name for name, _ in bounds)


def _owner(value: SSAValue) -> Op:
    assert isinstance(value.owner, Op)
    return value.owner


def _only_computes(op: Op) -> bool:
    allowed = (kernel.LoadOp, kernel.LoopOp, array.RepeatOp)
    return all(isinstance(each, allowed) or is_pure(type(each)) for each in op.walk())


def _inputs(op: Op) -> Iterator[SSAValue]:
    """Its operands, and those of the ops in its regions."""
    return (value for each in op.walk() for value in each.operands)


def _variables(ops: Sequence[Op], variables: frozenset[str]) -> _Variables:
    moves: dict[Op, frozenset[str]] = {}
    for op in ops:
        indices = (i for each in op.walk() if isinstance(each, Op) for i in indices_of(each))
        inherited = (moves[_owner(value)] for value in _inputs(op) if value.owner in moves)
        moves[op] = (extents.names(*indices) & variables).union(*inherited)
    return moves


def _needed(values: Iterable[SSAValue], ops: Sequence[Op]) -> list[Op]:
    """Those of `ops` that `values` are computed from."""
    wanted, found = {value.owner for value in values}, []
    for op in reversed(ops):
        if op in wanted:
            found.append(op)
            wanted.update(value.owner for value in _inputs(op))
    return found[::-1]


def _sides(
    loop: kernel.LoopOp, body: Sequence[Op], moves: _Variables
) -> tuple[frozenset[str], frozenset[str]] | None:
    """The variables of each side. The latest values that lack some variable are the operands."""
    summed = _names(loop.over.data)
    moving = [op for op in body if moves[op] & summed]
    found = dict.fromkeys(moves[op] - summed for op in reversed(moving))
    reading = [moves[op] for op in moving if any(isinstance(o, kernel.LoadOp) for o in op.walk())]
    for first, second in itertools.combinations(sorted(found, key=len, reverse=True), 2):
        one, other = first - second, second - first
        if one and other and not any(each & one and each & other for each in reading):
            return one, other
    return None
