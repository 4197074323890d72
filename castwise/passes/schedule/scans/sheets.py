"""The strategy `scan_sheets`, for columns on a CPU: a thread sweeps a few rows at a time.

It goes along memory, which a prefetcher can follow, and keeps what each column carries in arrays.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.schedule.scans.lengthwise import THREAD_ELEMENTS
from castwise.passes.schedule.scans.lines import Line
from castwise.passes.schedule.scans.parts import Parts, ScanScheduler
from castwise.passes.schedule.scans.scan import BLOCK
from castwise.passes.schedule.scans.team import Team
from castwise.rewriting.loops import State


def emit(out: ScanScheduler) -> None:
    """A sheet has `across` columns, and a sweep takes `run` of its rows."""
    parts = Parts(out, out.schedule["run"])
    for totals in parts.launches:
        _launch(out, parts, totals)


def _launch(out: ScanScheduler, parts: Parts, totals: bool) -> None:
    axes, across = out.axes, out.schedule["across"]
    work = extents.maximum(1, out.scan.length * axes.columns)
    share = 1 if axes.rows == 1 else extents.maximum(1, THREAD_ELEMENTS // work)

    def thread(which: Index, number: Index, strip: Index) -> None:
        sheet = _Sheet(out, parts, strip * across, totals)
        rows = 1 if share == 1 else extents.minimum(share, axes.rows - which * share)
        out.for_each(rows, lambda k: sheet.sweep(which * share + k, parts.taken(number, totals)))

    strips = extents.ceil_div(axes.columns, across)
    out.launch(
        [extents.ceil_div(axes.rows, share), parts.count, strips], thread, **out.fields(totals)
    )


class _Sheet:
    def __init__(self, out: ScanScheduler, parts: Parts, first: Index, totals: bool) -> None:
        self.out, self.parts, self.first, self.totals = out, parts, first, totals
        types = [Tensor(dtype, (out.schedule["across"],)) for dtype in out.scan.dtypes]
        self.tiers = [
            [out.one(kernel.PrivateOp, (), tensor) for tensor in types]
            for _ in range(out.schedule["levels"])
        ]
        """The totals of the latest sweeps, of the latest blocks of them, and of all the rest."""

    def _each(self, row: Index, body: Callable[[Line, Index, Index], object]) -> None:
        """Gives `body` each vector of columns, its place in the arrays, and its first column.

        With `overlap` the last vector ends at the last column. Otherwise scalars follow it.
        """
        out, width = self.out, self.out.schedule["width"]
        count = extents.minimum(out.schedule["across"], out.axes.columns - self.first)

        def at(k: Index, width: int) -> None:
            column = self.first + k
            if out.schedule["overlap"]:
                column = extents.minimum(column, out.axes.columns - width)
            line = Line(out, out.scan, lambda lane: out.axes.names(row, column + lane), width)
            body(line, k, column)

        vectors = extents.ceil_div(count, width) if out.schedule["overlap"] else count // width
        out.for_each(vectors, lambda k: at(k * width, width))
        if not out.schedule["overlap"]:
            out.for_each(count - vectors * width, lambda k: at(vectors * width + k, 1))

    def sweep(self, row: Index, part: Index) -> None:
        out, tiers, run = self.out, self.tiers, self.out.schedule["run"]
        first, length = self.parts.span(part)

        def carried(line: Line, k: Index) -> State:
            return line.total([line.read(tier, k) for tier in reversed(tiers)])

        def begin(line: Line, k: Index, column: Index) -> None:
            for tier in tiers[:-1]:
                line.write(line.identity(), tier, k)
            start = None if self.totals else self.parts.start(line, Team(), row, part, column)
            line.write(start or line.identity(), tiers[-1], k)

        def rows(step: Index) -> None:
            span = first + step * run, extents.minimum(run, length - step * run)

            def advance(line: Line, k: Index, column: Index) -> None:
                near, stores = line.read(tiers[0], k), not self.totals
                if tiers[1:]:
                    own = line.in_order(*span, None, stores=stores, base=carried(line, k))
                    line.write(line.join(near, own), tiers[0], k)
                else:
                    line.write(line.in_order(*span, near, stores=stores), tiers[0], k)

            self._each(row, advance)
            for level in range(1, len(tiers)):
                ends = Condition((step + 1) % BLOCK**level, "==", 0)
                out.branch([ends], functools.partial(self._pass_up, row, level))

        def save(line: Line, k: Index, column: Index) -> None:
            self.parts.save(line, carried(line, k), row, part, column)

        self._each(row, begin)
        out.for_each(extents.ceil_div(length, run), rows)
        if self.totals:
            self._each(row, save)

    def _pass_up(self, row: Index, level: int) -> None:
        lower, upper = self.tiers[level - 1 : level + 1]

        def move(line: Line, k: Index, column: Index) -> None:
            line.write(line.join(line.read(upper, k), line.read(lower, k)), upper, k)
            line.write(line.identity(), lower, k)

        self._each(row, move)
