"""A pass on a GPU: butterflies in registers, and Stockham's order through local memory between."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from castwise.dialects import array
from castwise.dialects.target import WARP
from castwise.ir import extents
from castwise.ir.extents import Index, Shape
from castwise.ir.sizes import Condition
from castwise.passes.expand_routines.fourier.lines import Lines, Side
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting import analysis
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.complex_arithmetic import Complex
from castwise.rewriting.formulas.fourier import tangled, untangled

_BANK_BYTES = 128


class _Order(NamedTuple):
    """How a group numbers its tasks, of which each of its lines has `each`."""

    lines: int
    each: int
    across: bool
    """Neighbouring work-items take neighbouring lines."""

    def split(self, number: Index) -> tuple[Index, Index]:
        if self.across:
            return number % self.lines, number // self.lines
        return number // self.each, number % self.each

    def number(self, line: Index, task: Index) -> Index:
        return task * self.lines + line if self.across else line * self.each + task


class _Task(NamedTuple):
    line: Index
    """Among those of the group."""
    place: Index
    when: list[Condition]
    """Where these fail, the work-item repeats another's task, and writes nothing."""


class _Layout(NamedTuple):
    """A stage's results in local memory: a row for each output of the butterflies."""

    order: _Order
    done: int
    radix: int
    pitch: int = 0

    def address(self, line: Index, element: Index) -> Index:
        done, radix = self.done, self.radix
        task = element // (done * radix) * done + element % done
        return element // done % radix * self.pitch + self.order.number(line, task)

    def padded_for(self, readers: _Order, itemsize: int) -> _Layout:
        """With the pitch at which the first readers least often wait for the same bank."""
        banks, total = _BANK_BYTES // itemsize, min(4 * WARP, readers.lines * readers.each)

        def waits(layout: _Layout) -> int:
            hits = collections.Counter(
                (k // banks, layout.address(*readers.split(k)) % banks) for k in range(total)
            )
            return sum(count * count for count in hits.values())

        least = self.order.lines * self.order.each
        return min((self._replace(pitch=least + pad) for pad in range(banks)), key=waits)


class Groups:
    def __init__(self, out: Writer, op: array.ButterfliesOp) -> None:
        self.out, self.op, self.lines = out, op, Lines(out, op)
        self.dtype, self.size, self.group = op.type.dtype, op.size, op.group.data
        first, last = (not side.runs_along for side in (self.lines.source, self.lines.result))
        self.orders = [
            _Order(op.lines.data, op.size // radix, last if 1 < done == op.size // radix else first)
            for done, radix in op.stages
        ]
        if op.surplus == 1:
            self.orders.append(_Order(op.lines.data, op.size // 2 + 1, last))
        self.layouts = [
            _Layout(writers, *stage).padded_for(readers, self.dtype.itemsize)
            for writers, readers, stage in zip(self.orders, self.orders[1:], op.stages)
        ]

    def emit(self) -> None:
        groups = extents.ceil_div(self.lines.count, self.op.lines.data)
        fields = {"group": self.group, "strategy": "fft", "why": "it is a pass of an FFT"}
        self.out.launch([groups, self.group], self._body, **fields)

    def _body(self, number: Index, member: Index) -> None:
        out, op = self.out, self.op
        self.first, self.member, self.is_used = number * op.lines.data, member, False
        self._line: Callable[[Index], Shape] = functools.cache(
            lambda line: self.lines.clamped(self.first + line)
        )
        room = max((layout.radix * layout.pitch for layout in self.layouts), default=0)
        both = 2 * (room * self.dtype.itemsize + 64) <= out.target.local_bytes
        self.planes = [out.local(self.dtype, room) for _ in range(1 + both) if room]
        tasks = self._tasks(self.orders[0])
        values = [self._transformed(self._fetched(task), task, 1) for task in tasks]
        for layout, order, (done, radix) in zip(self.layouts, self.orders[1:], op.stages[1:]):
            readers = self._tasks(order)
            step = layout.order.number(0, order.each // layout.radix)
            places = [
                [start + t * step for t in range(radix)]
                for task in readers
                for start in [self._named(layout.address(task.line, task.place), layout)]
            ]
            values, tasks = self._exchanged(layout, tasks, values, places), readers
            values = [self._transformed(x, task, done) for task, x in zip(tasks, values)]
        if op.surplus == 1:
            return self._untangle(tasks, values)
        for task, found in zip(tasks, values):
            places_ = (task.place + u * self.orders[-1].each for u in range(len(found)))
            self._deliver(task, list(zip(places_, map(self.lines.leaving, found))))
        return None

    def _named(self, address: Index, layout: _Layout) -> Index:
        return self.lines.named(address, layout.radix * layout.pitch)

    def _tasks(self, order: _Order) -> list[_Task]:
        total, found = order.lines * order.each, []
        for first in range(0, total, self.group):
            number = first + self.member
            when = [Condition(number, "<", total)] * (first + self.group > total)
            line, place = order.split(extents.minimum(number, total - 1) if when else number)
            line, place = self.lines.named(line, order.lines), self.lines.named(place, order.each)
            found.append(_Task(line, place, when))
        return found

    def _is_paired(self, side: Side, at: Index) -> bool:
        return side.gap == 1 and analysis.is_multiple(at, 2, frozenset(self.out.ranges), None)

    def _read(self, line: Shape, number: Index) -> Complex:
        lines, side = self.lines, self.lines.source
        at = side.address(line, number)
        if side.parts == 1:
            real = lines.load(side.buffer, at)
            return Complex(real, real.like(0))
        if not self._is_paired(side, at):
            return Complex(lines.load(side.buffer, at), lines.load(side.buffer, at + side.gap))
        pair = lines.load(side.buffer, at, 2, aligned=True)
        return Complex(lines.shuffled([pair], [0]), lines.shuffled([pair], [1]))

    def _unfolded(self, line: Shape, number: Index) -> Complex:
        """Any number of a spectrum of an odd length, from its first half."""
        z = self.lines.real_if(
            number, self._read(line, extents.minimum(number, self.size - number))
        )
        held = self.out.test([Condition(number, "<", self.lines.source.numbers)])
        return Complex(z.re, fn.where(held, z.im, -z.im))

    def _fetched(self, task: _Task) -> list[Complex]:
        lines, line, each = self.lines, self._line(task.line), self.orders[0].each
        numbers = [task.place + t * each for t in range(self.size // each)]
        read = self._unfolded if self.op.odd_side == -1 else self._read
        x = [read(line, number) for number in numbers]
        if self.op.surplus == -1:
            mirrored = [self._read(line, self.size - number) for number in numbers]
            x[0], mirrored[0] = (lines.real_if(task.place, run[0]) for run in (x, mirrored))
            roots = [lines.root(self.size + number) for number in numbers]
            x = [tangled(*given)[0] for given in zip(x, mirrored, roots)]
        x = [lines.entering(z) for z in x]
        if not lines.pass_roots:
            return x

        def root(row: Index) -> Complex:
            at = lines.pass_root(line, row)
            return Complex(*(lines.load(part.buffer, at) for part in lines.pass_roots))

        low, product = root(task.place), lines.math.product
        return [product(z, product(low, root(each + t)) if t else low) for t, z in enumerate(x)]

    def _transformed(self, x: Sequence[Complex], task: _Task, done: int) -> list[Complex]:
        lines = self.lines
        if done > 1:
            roots = (lines.root(t * done + task.place % done) for t in range(1, len(x)))
            x = [x[0], *map(lines.math.product, x[1:], roots)]
        return lines.math.transform(x)

    def _exchanged(
        self,
        layout: _Layout,
        tasks: Sequence[_Task],
        values: Sequence[Sequence[Complex]],
        places: Sequence[Sequence[Index]],
    ) -> list[list[Complex]]:
        """Leaves the `values` of `tasks` in local memory, and gives those at `places`."""
        out, read = self.out, dict[str, list[list[Value]]]()

        def write(parts: Sequence[str], task: _Task, found: Sequence[Complex]) -> None:
            start = layout.order.number(task.line, task.place)
            for plane, part in zip(self.planes, parts):
                for u, z in enumerate(found):
                    plane.store(getattr(z, part), start + u * layout.pitch)

        for parts in [("re", "im")] if self.planes[1:] else [("re",), ("im",)]:
            if self.is_used:
                out.barrier()
            for task, found in zip(tasks, values):
                out.branch(task.when, functools.partial(write, parts, task, found))
            out.barrier()
            self.is_used = True
            for plane, part in zip(self.planes, parts):
                read[part] = [[plane.load(at) for at in each] for each in places]
        return [list(map(Complex, re, im)) for re, im in zip(read["re"], read["im"])]

    def _untangle(self, tasks: Sequence[_Task], values: Sequence[Sequence[Complex]]) -> None:
        lines, layout, size = self.lines, self.layouts[-1], self.size
        readers = self._tasks(self.orders[-1])

        def places(task: _Task) -> Iterator[Index]:
            for k in (task.place, lines.named(extents.wrap(-task.place, size), size)):
                yield self._named(layout.address(task.line, k), layout)

        pairs = self._exchanged(layout, tasks, values, [list(places(task)) for task in readers])
        for task, (a, b) in zip(readers, pairs):
            k = task.place
            low, high = (lines.leaving(z, 0.5) for z in untangled(a, b, lines.root(size + k)))
            self._deliver(task, [(size - k, high), (k, low)])

    def _deliver(self, task: _Task, results: Sequence[tuple[Index, Complex]]) -> None:
        out, lines, side, line = self.out, self.lines, self.lines.result, self._line(task.line)

        def write() -> None:
            for number, z in results:
                when = [Condition(number, "<", side.numbers)] * (side.numbers < self.size)
                if self._is_paired(side, at := side.address(line, number)):
                    pair = lines.shuffled([z.re, z.im], [0, 1])
                    out.store(pair, side.buffer, at, when, aligned=True)
                    continue
                for part, value in enumerate((z.re, z.im)[: side.parts]):
                    out.store(value, side.buffer, at + part * side.gap, when)

        spare = lines.count % self.op.lines.data != 0
        out.branch(task.when + [Condition(self.first + task.line, "<", lines.count)] * spare, write)
