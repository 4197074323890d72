"""A product as three flat axes, and how each operand is best read from memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.dtypes import DType
from castwise.ir.extents import Index
from castwise.ir.index_maps import unflatten
from castwise.ir.op import Op, indices_of
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.passes.schedule.products.product import Product, Side, is_symmetric
from castwise.passes.schedule.products.terms import plain_sums
from castwise.rewriting import analysis

VECTOR_BYTES = 16


class Axis(NamedTuple):
    """Several variables, counted through as one. The last moves fastest."""

    over: Bounds

    @property
    def length(self) -> Index:
        return extents.product(extent for _, extent in self.over)

    @property
    def last(self) -> str:
        return self.over[-1][0]

    def at(self, vector: Index, lanes: int = 1, lane: Index = 0) -> dict[str, Index]:
        """The variables at one lane of a vector. `lanes` must divide the last one's extent."""
        if not self.over:
            return {}
        *outer, inner = (extent for _, extent in self.over)
        *position, last = unflatten(vector, [*outer, inner // lanes])
        return dict(zip((name for name, _ in self.over), (*position, last * lanes + lane)))


class Operand(NamedTuple):
    side: Side
    own: Axis
    along_sum: bool
    """Memory is contiguous along the summed axis, and otherwise it is read along `own`."""
    lanes: int
    """How many neighbours in that direction one aligned vector can hold."""
    scattered: bool
    """Memory is contiguous in neither direction."""
    is_plain: bool
    """The staged values, and vectors of them, lie in memory as they are."""

    @property
    def dtypes(self) -> list[DType]:
        return [type_of(value).dtype for value in self.side.staged]


class Problem(NamedTuple):
    product: Product
    batch: Axis
    summed: Axis
    left: Operand
    right: Operand
    store_lanes: int
    """How many columns of the result one work-item should finish at a time."""
    scatters: bool
    """The results are not stored along the columns."""
    pair_in_vectors: bool
    """The pair needs nothing of a column but its staged values."""
    term_ops: int
    """About how many instructions one term takes."""
    symmetric: bool

    @property
    def operands(self) -> tuple[Operand, Operand]:
        return self.left, self.right


def moves_with(ops: Sequence[Op], bounds: Bounds) -> list[Op]:
    """The ops among and inside `ops` that name one of these variables."""
    names = {name for name, _ in bounds}
    inner = (each for op in ops for each in op.walk() if isinstance(each, Op))
    return [op for op in inner if extents.names(*indices_of(op)) & names]


def _is_plain_load(value: SSAValue, name: str) -> bool:
    op = value.owner
    if not isinstance(op, kernel.LoadOp) or op.offset or op.guarded.data:
        return False
    by_value = extents.product(type_of(op.buffer).shape) in (1, 2)  # as a scalar may be passed
    return name in extents.names(op.at.data) and not by_value


def _stride(side: Side, product: Product, name: str) -> int:
    """The least step along `name` of the loads with the most traffic, or 0 if none is short."""
    variables = {each for each, _ in (*side.over, *product.summed)}
    found = [access for load in side.loads for access in analysis.accesses(load)]
    ranks = {a: len(extents.names(a.at) & variables) for a in found}
    main = (access for access in found if ranks[access] == max(ranks.values()))
    return min(filter(None, (access.stride(name) for access in main)), default=0)


def _contiguous_last(over: Bounds, sides: Sequence[Side], product: Product) -> Axis:
    def nearness(bound: tuple[str, Index]) -> float:
        return sum(1 / step for side in sides if (step := _stride(side, product, bound[0])))

    return Axis(tuple(sorted(over, key=nearness)))


def _lanes(side: Side, bound: tuple[str, Index], product: Product, sizes: Sizes) -> int:
    """Only a formula of aligned loads is read in vectors."""
    name, extent = bound
    moving = moves_with(side.ops, (bound,))
    loads = [op for op in moving if isinstance(op, kernel.LoadOp)]
    if not loads or len(loads) < len(moving) or any(op.offset for op in side.loads):
        return 1
    if any(op.regions and not isinstance(op, array.RepeatOp) for op in side.ops):
        return 1
    if any(op.guarded.data or extents.coefficient(op.at.data, name) != 1 for op in loads):
        return 1
    variables = frozenset(each for each, _ in (*product.launch.over.data, *product.summed))
    amounts = [extent, *(extents.substitute(op.at.data, {name: 0}) for op in loads)]
    lanes: int = VECTOR_BYTES // max(op.type.dtype.itemsize for op in loads)
    while lanes > 1 and not all(analysis.is_multiple(a, lanes, variables, sizes) for a in amounts):
        lanes //= 2
    return lanes


def _operand(side: Side, own: Axis, summed: Axis, product: Product, sizes: Sizes) -> Operand:
    across, along = (_stride(side, product, axis.last) for axis in (own, summed))
    along_sum = bool(along) and not 0 < across <= along
    bound = (summed if along_sum else own).over[-1]
    scattered = bool(side.loads) and not (across or along)
    is_plain = all(_is_plain_load(value, bound[0]) for value in side.staged)
    return Operand(side, own, along_sum, _lanes(side, bound, product, sizes), scattered, is_plain)


def _store_lanes(stores: Sequence[analysis.Access], product: Product, sizes: Sizes) -> int:
    name, extent = product.columns[-1]
    widest = max(access.itemsize * access.stride(name) for access in stores)
    lanes = next(n for n in (8, 4, 2, 1) if n == 1 or n * widest <= VECTOR_BYTES)
    while lanes > 1 and not sizes.is_multiple(extent, lanes):
        lanes //= 2
    return lanes


def _term_ops(product: Product) -> int:
    joins = sum(1 for op in product.loop.joining.ops if op.operands and op.results)
    ops = joins + sum(map(analysis.op_count, product.pair))
    return max(1, ops // 2 if product.loop.contracts.data and all(plain_sums(product)) else ops)


def problem_of(product: Product, sizes: Sizes) -> Problem:
    left, right = product.left, product.right
    rows, columns = _contiguous_last(product.rows, [left], product), Axis(product.columns)
    pairs = ((left, rows), (right, columns))
    needy = [side for side, own in pairs if not _stride(side, product, own.last)]
    summed = _contiguous_last(product.summed, needy, product)
    first, second = (_operand(side, own, summed, product, sizes) for side, own in pairs)
    stores = [a for op in product.epilogue for a in analysis.accesses(op) if a.store]
    scatters = not all(access.stride(columns.last) for access in stores)
    loops = any(isinstance(op, kernel.LoopOp) for op in product.pair)
    return Problem(
        product,
        Axis(product.batch),
        summed,
        first,
        second,
        1 if scatters else _store_lanes(stores, product, sizes),
        scatters,
        not loops and not moves_with([*product.pair, *product.fixed], product.columns),
        _term_ops(product),
        is_symmetric(product),
    )
