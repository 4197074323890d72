"""A pass on a CPU: each lane of a thread's vectors takes a line, in place in a local array."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.extents import Index, Shape, power_of_two_within
from castwise.ir.index_maps import flatten, unflatten
from castwise.passes.expand_routines.fourier.lines import Lines, Side
from castwise.passes.expand_routines.writer import Writer
from castwise.rewriting.builder import Value
from castwise.rewriting.formulas.complex_arithmetic import Complex
from castwise.rewriting.formulas.fourier import conjugated, tangled, untangled

_CACHED_BYTES = 2**22
_HELD_BYTES = 2**18
_MOST_TILES = 16


def _spacing(places: Sequence[Index]) -> Index | None:
    steps = {after - before for before, after in itertools.pairwise(places)}
    return steps.pop() if len(steps) == 1 else None


def _number(parts: Sequence[Value]) -> Complex:
    return Complex(parts[0], parts[1] if parts[1:] else parts[0].like(0))


class Threads:
    def __init__(self, out: Writer, op: array.ButterfliesOp) -> None:
        self.out, self.op, self.lines = out, op, Lines(out, op)
        self.size, self.width = op.size, op.lines.data

    def emit(self) -> None:
        lines, width = self.lines, self.width
        fields = {"group": 1, "strategy": "fft", "why": "it is a pass of an FFT"}
        start = next((k for k in range(len(lines.shape)) if self._is_run(k)), None)

        def anywhere(tile: Index) -> None:
            lanes = [lines.clamped(tile * width + lane) for lane in range(width)]
            self._body(1, lambda _: lanes)

        if start is None:
            return self.out.launch([extents.ceil_div(lines.count, width)], anywhere, **fields)
        outer, inner = lines.shape[:start], lines.shape[start:]
        run, tiles = extents.product(inner), self._tiles(extents.product(inner))

        def abreast(*point: Index) -> None:
            def lanes(tile: Index) -> list[Shape]:
                first = (point[-1] * tiles + tile) * width
                if run % (tiles * width) != 0:  # the last tile overlaps the one before it
                    first = lines.named(extents.minimum(first, run - width), run)
                return [(*point[:-1], *unflatten(first + k, inner)) for k in range(width)]

            self._body(tiles, lanes)

        return self.out.launch([*outer, extents.ceil_div(run, tiles * width)], abreast, **fields)

    def _tiles(self, run: Index) -> int:
        """How many a thread takes side by side. Beyond the caches, short runs are slow."""
        sizes, each = self.out.sizes, 2 * self.size * self.width * self.op.type.dtype.itemsize
        if not sizes.exceeds(self.lines.count * each, self.width * _CACHED_BYTES):
            return 1
        tiles = min(_MOST_TILES, min(self.out.target.local_bytes, _HELD_BYTES) // each)
        tiles = power_of_two_within(tiles)
        while tiles > 1 and not sizes.exceeds(run, 2 * tiles * self.width):
            tiles //= 2
        return tiles

    def _is_run(self, start: int) -> bool:
        """Whether the lines along the axes from this one on lie side by side, and fill a vector."""
        lines, inner = self.lines, self.lines.shape[start:]
        line = (*[0] * start, *unflatten(extents.symbol("lane"), inner))

        def step(side: Side) -> Index | None:
            return extents.coefficient(side.address(line), "lane")

        if step(lines.source) not in (1, 2) or step(lines.result) is None:
            return False
        return self.out.sizes.always_exceeds(extents.product(inner), self.width - 1)

    def _body(self, tiles: int, lanes_of: Callable[[Index], Sequence[Shape]]) -> None:
        self.tiles, self.lanes_of = tiles, lanes_of
        self.held = self.out.local(self.op.type.dtype, tiles * 2 * self.size * self.width).buffer
        self._fetch()
        self._each_tile(self._transform)
        self._deliver()

    def _each_tile(self, body: Callable[[], object]) -> None:
        """A tile is as many lines as a vector has lanes."""

        def one(tile: Index) -> None:
            self.lanes, self.first_slot = self.lanes_of(tile), tile * self.size
            body()

        self.out.for_each(self.tiles, one)

    def _each_number(self, side: Side, body: Callable[[Index], object]) -> None:
        self.out.for_each(side.numbers, lambda k: self._each_tile(functools.partial(body, k)))

    def _transform(self) -> None:
        if self.op.surplus == -1:
            self._tangle()
        for done, radix in self.op.stages:
            self._stage(done, radix)
        if self.op.surplus == 1:
            self._untangle()

    def _address(self, slot: Index, part: int) -> Index:
        return (2 * (self.first_slot + slot) + part) * self.width

    def _get(self, slot: Index) -> Complex:
        places = (self._address(slot, part) for part in (0, 1))
        return Complex(*(self.lines.load(self.held, at, self.width, aligned=True) for at in places))

    def _set(self, slot: Index, z: Complex) -> None:
        for part, value in enumerate((z.re, z.im)):
            self.out.store(value, self.held, self._address(slot, part), aligned=True)

    def _slot(self, number: Index) -> Index:
        """With its digits reversed, so that the stages leave the results in order."""
        radices, named = self.op.radices.data, self.lines.named
        digits = unflatten(named(number, self.size), radices)
        return named(flatten(digits[::-1], radices[::-1]), self.size)

    def _root(self, place: Index) -> Complex:
        root = self.lines.root(place)
        return Complex(*(self.out.broadcast(part, (self.width,)) for part in (root.re, root.im)))

    def _stage(self, done: int, radix: int) -> None:
        out, math = self.out, self.lines.math

        def butterfly(block: Index, k: Index) -> None:
            slots = [(block * radix + t) * done + k for t in range(radix)]
            x = [self._get(slot) for slot in slots]
            if done > 1:
                x[1:] = (math.product(x[t], self._root(t * done + k)) for t in range(1, radix))
            for slot, z in zip(slots, math.transform(x)):
                self._set(slot, z)

        blocks = self.size // (done * radix)
        out.for_each(blocks, lambda block: out.for_each(done, functools.partial(butterfly, block)))

    def _tangle(self) -> None:
        """The source's numbers were fetched as they are."""
        size, entering = self.size, self.lines.entering
        first, last = self._get(0).re, self._read(size).re
        self._set(0, entering(Complex(first + last, first - last)))

        def pair(k: Index) -> None:
            slots = self._slot(k + 1), self._slot(size - 1 - k)
            a, b = map(self._get, slots)
            for slot, z in zip(slots, tangled(a, b, self._root(size + k + 1))):
                self._set(slot, entering(z))

        self.out.for_each(size // 2, pair)

    def _untangle(self) -> None:
        """It leaves twice the half spectrum."""
        size, z = self.size, self._get(0)
        first, last = (Complex(v + v, v.like(0)) for v in (z.re + z.im, z.re - z.im))
        self._set(0, first)
        self._write(size, self.lines.leaving(last, 0.5))

        def pair(k: Index) -> None:
            slots = k + 1, size - 1 - k
            a, b = map(self._get, slots)
            for slot, found in zip(slots, untangled(a, b, self._root(size + k + 1))):
                self._set(slot, found)

        self.out.for_each(size // 2, pair)

    def _gathered(self, buffer: Value, places: Sequence[Index]) -> Value:
        lines, spacing = self.lines, _spacing(places)
        if spacing == 0:
            return self.out.broadcast(lines.load(buffer, places[0]), (self.width,))
        if spacing == 1:
            return lines.load(buffer, places[0], self.width)
        return lines.shuffled([lines.load(buffer, at) for at in places], range(self.width))

    def _read(self, number: Index) -> Complex:
        lines, side, width = self.lines, self.lines.source, self.width
        places = [side.address(line, number) for line in self.lanes]
        if (_spacing(places), side.gap) == (2, 1):
            both = [lines.load(side.buffer, places[0] + k, width) for k in (0, width)]
            return Complex(*(lines.shuffled(both, range(part, 2 * width, 2)) for part in (0, 1)))
        parts = ([at + part * side.gap for at in places] for part in range(side.parts))
        return _number([self._gathered(side.buffer, each) for each in parts])

    def _write(self, number: Index, z: Complex) -> None:
        out, side = self.out, self.lines.result
        places = [side.address(line, number) for line in self.lanes]
        if (_spacing(places), side.gap) == (2, 1):
            for k, half in enumerate(self._zipped(z.re, z.im)):
                out.store(half, side.buffer, places[0] + k * self.width)
            return
        for part, value in enumerate((z.re, z.im)[: side.parts]):
            if _spacing(places) == 1:
                out.store(value, side.buffer, places[0] + part * side.gap)
                continue
            for lane, at in enumerate(places):
                out.store(self.lines.shuffled([value], [lane]), side.buffer, at + part * side.gap)

    def _zipped(self, a: Value, b: Value) -> list[Value]:
        """As two shuffles each, since a compiler sees through one that is built lane by lane."""
        shuffled, width, half = self.lines.shuffled, self.width, self.width // 2
        order = [side * half + k for k in range(half) for side in (0, 1)]
        taken = ([s + first + k for s in (0, width) for k in range(half)] for first in (0, half))
        return [shuffled([shuffled([a, b], lanes)], order) for lanes in taken]

    def _transposed(self, rows: Sequence[Value]) -> Sequence[Value]:
        half = self.width // 2
        for _ in range(half.bit_length()):
            rows = [row for pair in zip(rows[:half], rows[half:]) for row in self._zipped(*pair)]
        return rows

    def _in_squares(self, side: Side, square: Callable[[Index], None]) -> bool:
        """Covers the lines by squares that are turned in registers, if they are runs of memory."""
        step, size = self.width // side.parts, side.numbers
        if not side.runs_along or size < step:
            return False

        def one(k: Index) -> None:
            first = k * step
            square(
                self.lines.named(extents.minimum(first, size - step), size)
                if size % step
                else first
            )

        self._each_tile(lambda: self.out.for_each(extents.ceil_div(size, step), one))
        return True

    def _fetch(self) -> None:
        lines, side = self.lines, self.lines.source

        def root(row: Index) -> Complex:
            places = [lines.pass_root(line, row) for line in self.lanes]
            return Complex(*(self._gathered(part.buffer, places) for part in lines.pass_roots))

        def keep(number: Index, z: Complex) -> None:
            if self.op.odd_side == -1:
                z = lines.real_if(number, z)
                self._set(
                    self._slot(extents.wrap(-number, self.size)), lines.entering(conjugated(z))
                )
            z = z if self.op.surplus == -1 else lines.entering(z)
            if lines.pass_roots:
                low, product = self.size // self.op.radices.data[0], lines.math.product
                z = product(z, product(root(number % low), root(low + number // low)))
            self._set(self._slot(number), z)

        def square(first: Index) -> None:
            places = (side.address(line, first) for line in self.lanes)
            parts = self._transposed([lines.load(side.buffer, at, self.width) for at in places])
            for k in range(self.width // side.parts):
                keep(first + k, _number(parts[k * side.parts :][: side.parts]))

        if not self._in_squares(side, square):
            self._each_number(side, lambda number: keep(number, self._read(number)))

    def _deliver(self) -> None:
        side = self.lines.result

        def result(number: Index) -> Complex:
            return self.lines.leaving(self._get(number), 0.5 if self.op.surplus == 1 else 1)

        def square(first: Index) -> None:
            found = (result(first + k) for k in range(self.width // side.parts))
            rows = self._transposed([part for z in found for part in (z.re, z.im)[: side.parts]])
            for line, row in zip(self.lanes, rows):
                self.out.store(row, side.buffer, side.address(line, first))

        if not self._in_squares(side, square):
            self._each_number(side, lambda number: self._write(number, result(number)))
