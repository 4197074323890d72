"""The launches of an `array.sort`: the choice of a plan, and the one for tiny rows."""

from __future__ import annotations

import functools

from castwise.dialects import array, kernel
from castwise.ir import dtypes
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.sorts import (
    bitonic,
    groups,
    merges,
    radix,
    ranks,
    smallest,
    threads,
)
from castwise.passes.expand_routines.sorts.rows import Problem, Rows, Wanted, on_threads
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting import networks

_IN_REGISTERS = 16
_SELECTED_FROM = 2**13
"""A few ranks of a longer row are found faster by counting, even where a network could sort it."""
_RADIX_BITS = {4: 11, 8: 22, 16: 33}
"""By the bytes of a record: up to this many bits, a thread's radix sort is the faster one."""


def expand(out: Writer, op: array.SortOp) -> None:
    is_unsigned = dtypes.kind(op.inputs[0].dtype) == "u"
    op.expect(is_unsigned, "takes unsigned keys here; run legalize-sorts before fuse")
    sizes, problem = out.sizes, Problem(out, op)
    rows, wanted = problem.as_records()
    worth = isinstance(rows.length, int) or sizes.is_large(rows.number * rows.length)
    longest = bitonic.capacity(out, rows.words)
    counted = problem.has_ranks and not problem.positions
    counted = counted and not sizes.at_most(rows.length, min(longest, _SELECTED_FROM))
    if worth and (length := sizes.exactly(rows.length, _IN_REGISTERS)):
        _in_registers(out, rows, wanted, length)
    elif counted and (count := sizes.exactly(wanted.number, ranks.MOST_RANKS)):
        ranks.select(out, problem, count)
    elif smallest.suits(out, rows, wanted):
        smallest.select(out, rows, wanted)
    elif sizes.at_most(rows.length, longest):
        (threads if on_threads(out) else groups).sort(out, rows, wanted)
    elif on_threads(out):
        _long_on_threads(out, problem, rows, wanted)
    else:
        radix.sort(out, problem)


def _long_on_threads(out: Writer, problem: Problem, rows: Rows, wanted: Wanted) -> None:
    """Merging in vectors costs by the size of a record, and a radix sort by the bits of a key."""
    most = _RADIX_BITS[sum(dtype.itemsize for dtype in rows.words)]
    few = Condition(problem.bits, "<", most + 1)
    plans = (lambda: radix.sort(out, problem), lambda: merges.sort(out, rows, wanted))
    if out.sizes.moves(problem.bits):
        out.emit(kernel.ChooseOp, (), (), [*map(out.statements, plans)], when=(few,))
    else:
        plans[not out.sizes.ask(few, unknown=False)]()


def _in_registers(out: Writer, rows: Rows, wanted: Wanted, length: int) -> None:
    """A point of the launch sorts a row. `schedule` puts the rows into vectors, if that pays."""

    def body(row: Index) -> None:
        order = networks.in_order([rows.read(row, k) for k in range(length)])

        def pick(k: Index) -> None:
            assert wanted.rank is not None
            rank, found = wanted.rank(row, k), order[0]
            for place, record in enumerate(order[1:], 1):
                found = networks.chosen(rank == place, record, found)
            wanted.write(row, k, found)

        if wanted.rank is not None:
            return out.for_each(wanted.number, pick)
        for k, record in enumerate(order if count is None else order[:count]):
            write = functools.partial(wanted.write, row, k, record)
            out.branch([Condition(k, "<", wanted.number)] * (count is None), write)
        return None

    count = out.sizes.exactly(wanted.number, length)
    out.launch([rows.number], body, why="it sorts")
