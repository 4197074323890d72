"""A radix sort of long rows, from the lowest digit up. Each pass keeps the order of equal digits.

A pass has three launches: each tile of a row counts its digits, a scan sums those counts over the
tiles, and each tile moves its records to their places. `tiles.py` has the first and the last.
"""

from __future__ import annotations

import dataclasses

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32
from castwise.ir.extents import Index
from castwise.ir.types import Tensor
from castwise.passes.expand_routines.sorts.rows import Problem, on_threads
from castwise.passes.expand_routines.sorts.tiles import GroupTiles, Pass, ThreadTiles
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value


def sort(out: Writer, problem: Problem) -> None:
    rows, length, result = problem.rows, problem.length, problem.result
    whole = problem.count == length and not problem.has_ranks
    in_place = whole and not problem.abreast and result.dtype in (I32, problem.dtype)
    columns = [out.temporary(problem.dtype, rows, length)] if problem.positions else []
    dtype = I32 if problem.positions else problem.dtype
    columns.append(result if in_place else out.temporary(dtype, rows, length))

    def start(row: Index, k: Index) -> None:
        for column, value in zip(columns, (problem.key(row, k), out.index(k, I32))):
            column.store(value, row, k)

    def deliver(row: Index, k: Index) -> None:
        rank = out.named(problem.rank(row, k), length) if problem.has_ranks else k
        result.store(columns[-1].load(row, rank).astype(result.dtype), row, k)

    out.launch([rows, length], start, why="it is sorted")
    _passes(out, problem, columns)
    if not in_place:
        out.launch([rows, problem.count], deliver, why="it sorts")


def _passes(out: Writer, problem: Problem, columns: list[Held]) -> None:
    plan = (ThreadTiles if on_threads(out) else GroupTiles)(out, problem)
    twins = [
        dataclasses.replace(column, buffer=out.one(kernel.AllocOp, (), column.buffer.type))
        for column in columns
    ]
    tiles = extents.ceil_div(problem.length, plan.tile)
    counts, ends = (_table(out, problem.rows, tiles, 1 << plan.bits) for _ in range(2))

    def sum_up(row: Index, digit: Index) -> None:
        def advance(tile: Index, state: list[Value]) -> list[Value]:
            join = out.region([Tensor(I32)] * 2, lambda a, b: [a + b], closed=True)
            operands = [*state, counts.load(row, tile, digit)]
            (end,) = out.emit(kernel.ScanOp, operands, [Tensor(I32)], [join])
            ends.store(end, row, tile, digit)
            return [end]

        out.count(tiles, [out.constant(0, I32)], advance)

    def one(number: Index) -> None:
        step = Pass(number * plan.bits, columns, twins, counts, ends)
        plan.count(step)
        out.launch([problem.rows, 1 << plan.bits], sum_up, why="it sorts")
        plan.move(step)
        for twin, column in zip(twins, columns):
            out.emit(kernel.MoveOp, [twin.buffer, column.buffer], ())

    out.steps(extents.ceil_div(problem.bits, plan.bits), one)


def _table(out: Writer, rows: Index, tiles: Index, digits: int) -> Held:
    """By row, tile and digit. On a GPU the scan along the tiles runs along memory."""
    if on_threads(out):
        return out.temporary(I32, rows, tiles, digits)
    table, (row, tile, digit) = out.temporary(I32, rows, digits, tiles), extents.axis_symbols(3)
    return Held(out, table.buffer, (rows, tiles, digits), table.address((row, digit, tile)))
