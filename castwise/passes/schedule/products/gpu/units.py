"""The engine for NVIDIA's matrix units: each warp keeps a block of the result."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import array, kernel
from castwise.dialects.target import WARP, Target
from castwise.ir.dtypes import F32, F64, U16, U32, DType
from castwise.ir.extents import Index
from castwise.ir.op import yielded
from castwise.ir.types import Tensor, type_of
from castwise.passes.schedule.products.gpu.builder import Array
from castwise.passes.schedule.products.gpu.problem import Problem
from castwise.passes.schedule.products.gpu.tile import Held, Layout, Slices, Team, Tile
from castwise.passes.schedule.products.product import Product, Side
from castwise.passes.schedule.products.terms import operands_of, plain_sums
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import State

_BANK_BYTES = 128
_HALF_SPEED = 18
"""How many 16-bit terms the units add in the time of one float32 `fma`. For float64 it is one."""


class Unit(NamedTuple):
    """One instruction: `rows` x `depth` times `depth` x 8."""

    format: str
    rows: int
    depth: int


def _bits_of(value: SSAValue) -> tuple[str, SSAValue] | None:
    """The 16-bit format that `value` was widened from, as `legalize-half` does it, and its bits."""
    if bits := operands_of(value, "decode_f16"):
        return "f16", bits[0]
    if not isinstance(op := value.owner, array.BitcastOp):
        return None
    shifted = operands_of(op.source, "c_shift_left")
    if not shifted or array.constant_of(shifted[1]) != 16:
        return None
    cast = shifted[0].owner
    is_widened = isinstance(cast, array.CastOp) and type_of(cast.source).dtype == U16
    return ("bf16", cast.source) if isinstance(cast, array.CastOp) and is_widened else None


def _is_rounded(total: SSAValue) -> bool:
    results = (result for use in total.uses for result in use.operation.results or [total])
    return all(operands_of(result, "encode_f16") for result in results)


def for_units(product: Product, target: Target, fast_math: bool) -> tuple[Product, Unit] | None:
    """The product with the operands that the matrix units take, if they can do it.

    They add in float32, but cut each sum short where they should round it. A program that widens
    float16 on purpose is spared that. For bfloat16, NumPy itself gives a float32 product.
    """
    loop, staged = product.loop, (*product.left.staged, *product.right.staged)
    if not (target.matrix_units and loop.contracts.data):
        return None
    factors = operands_of(yielded(loop.block())[0], "multiply")
    if plain_sums(product) != [True] or len(staged) != 2 or set(factors) != set(staged):
        return None
    if array.constant_of(loop.identities[0]) != 0:
        return None
    if loop.type.dtype == F64:
        return product, Unit("f64", 16, 8) if target.capability >= 90 else Unit("f64", 8, 4)
    left, right = map(_bits_of, staged)
    if not (left and right and left[0] == right[0] and loop.type.dtype == F32):
        return None
    if not (fast_math or left[0] == "bf16" or _is_rounded(loop.results[0])):
        return None

    def narrowed(side: Side, bits: SSAValue) -> Side:
        return replace(side, staged=[bits])

    first, second = narrowed(product.left, left[1]), narrowed(product.right, right[1])
    return replace(product, left=first, right=second), Unit(left[0], 16, 16)


class Units:
    """An operand lies in local memory as it does in its buffer, and is turned when it is read."""

    whole_slices = True

    def __init__(self, problem: Problem, tile: Tile, unit: Unit) -> None:
        self.problem, self.tile, self.unit = problem, tile, unit
        self.counts = tile.rows // tile.height, tile.columns // tile.width
        self.size, self.bands = WARP * self.counts[0] * self.counts[1], tile.height // 8

    def layout(self, operand: int, dtype: DType) -> Layout:
        """Each line is shuffled, so that pieces which are read together lie in different banks."""
        along_sum = self.problem.operands[operand].along_sum
        own, depth = (self.tile.rows, self.tile.columns)[operand], self.tile.depth
        piece, length = (4 if dtype == F64 else 8), (depth if along_sum else own)
        banks = _BANK_BYTES // (piece * dtype.itemsize)
        cycle = min(banks, length // piece)

        def address(own: Index, k: Index) -> Index:
            line, place = (own, k) if along_sum else (k, own)
            which = place // piece
            key, bits = line // (banks // cycle), (1 << n for n in range(cycle.bit_length() - 1))
            turned = which // cycle * cycle + sum((which // b + key // b) % 2 * b for b in bits)
            return line * length + turned * piece + place % piece

        return Layout(own * depth, address, along_sum)

    def row(self, band: Index, slot: Index) -> Index:
        return slot // 8 * self.tile.height + band * 8 + slot % 8

    def instructions(self, term: float) -> float:
        tile, doubles = self.tile, self.unit.format == "f64"
        products = tile.height * tile.width * tile.depth / WARP / (1 if doubles else _HALF_SPEED)
        words = (tile.height + tile.width) * tile.depth / WARP * (2 if doubles else 0.5)
        return max(products, 4 * words) + words / 2

    def start(self, team: Team) -> State:
        out = self.out = team.out
        lane, *self.warp = out.digits(team.member, WARP, *self.counts)
        self.in_quad, self.quad = out.digits(lane, 4, 8)
        if self.unit.format != "f64":
            self.line, *self.corner = out.digits(lane, 8, 2, 2)
        zero = out.constant(0, self.problem.product.loop.type.dtype, (self.unit.rows // 4,))
        return [zero] * (self.tile.height // self.unit.rows * self.tile.width // 8)

    def _fragments(self, operand: int, array: Array, k: int) -> Iterator[Value]:
        """This work-item's share of each block of its warp's rows, or columns."""
        out, unit, layout = self.out, self.unit, self.layout(operand, array.buffer.dtype)
        length = (self.tile.height, self.tile.width)[operand]
        origin = self.warp[operand] * length
        if unit.format == "f64":
            block = 8 if operand else unit.rows
            for first in range(0, length, block):
                parts = [
                    out.read(array + layout.address(origin + own + self.quad, term + self.in_quad))
                    for term in range(k, k + unit.depth, 4)
                    for own in range(first, first + block, 8)
                ]
                yield out.pick(parts, range(len(parts)))
            return
        across, along = self.corner[::-1] if operand else self.corner
        for first in range(0, length, 16):
            own, term = origin + first + 8 * across, k + 8 * along
            own, term = (own + self.line, term) if layout.along_sum else (own, term + self.line)
            fields = {"at": array.first + layout.address(own, term)}
            words = out.one(
                kernel.FragmentsOp,
                (array.buffer,),
                Tensor(U32, (4,)),
                transposed=not layout.along_sum,
                **fields,
            )
            yield from [out.pick([words], (n, n + 1)) for n in (0, 2)] if operand else [words]

    def advance(self, state: State, slices: Slices, first: Index, count: Index) -> State:
        for k in range(0, self.tile.depth, self.unit.depth):
            pairs = itertools.product(*(self._fragments(n, slices[n][0], k) for n in (0, 1)))
            state = [
                self.out.one(kernel.MultiplyOp, (a, b, c), c.type, format=self.unit.format)
                for (a, b), c in zip(pairs, state, strict=True)
            ]
        return state

    def held(self, state: State, band: int) -> Iterator[Held]:
        (block, half), count = divmod(band, self.unit.rows // 8), self.tile.width // 8
        for n, totals in enumerate(state[block * count : (block + 1) * count]):
            column = self.warp[1] * self.tile.width + 8 * n + 2 * self.in_quad
            pair = self.out.pick([totals], (2 * half, 2 * half + 1))
            yield Held(self.warp[0] * 8 + self.quad, column, [pair])
