"""Where the short transforms of one pass find their numbers, and where they leave them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from castwise.dialects import array, kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32, I64
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import replaced, unflatten
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.passes.expand_routines.fourier.butterflies import Butterflies
from castwise.passes.expand_routines.writer import Held, Writer
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.formulas.complex_arithmetic import Complex


class Side(NamedTuple):
    """The source or the result."""

    buffer: Value
    start: Index
    """The place of the first real part of the line d0, d1, ..."""
    step: Index
    """From one number of a line to the next."""
    gap: Index
    """From a real part to its imaginary part, or 0 if there is none."""
    numbers: int
    """How many of a line it holds, apart from the last of an even half spectrum."""

    @property
    def parts(self) -> int:
        return 1 if self.gap == 0 else 2

    def address(self, line: Shape, number: Index = 0) -> Index:
        return extents.at_position(self.start, line) + number * self.step

    @property
    def runs_along(self) -> bool:
        """Whether each line is one run of memory."""
        return (self.step, self.gap) in ((2, 1), (1, 0))


class Lines:
    """A line has a place on each other axis. On the op's own it has two: a block, and one in it."""

    def __init__(self, out: Writer, op: array.ButterfliesOp) -> None:
        self.out, self.op, self.math = out, op, Butterflies(out.target.fma)
        axis, size, done = op.axis.data, op.size, op.done.data
        self.shape = replaced(op.shapes[0], axis, op.length // (size * done), done)
        self.count = extents.product(self.shape)
        self.source = self._side(out.operands[0], done, op.length // size)
        self.result = self._side(out.results[0], done * size, done)
        self.roots, self.pass_roots = out.operands[1:3], out.operands[3:]

    def _side(self, held: Held, block: int, step: int) -> Side:
        axis, at = self.op.axis.data, extents.axis_symbols(len(self.shape))
        odd = self.op.odd_side

        def address(number: int, part: int) -> Index:
            along = at[axis] * block + at[axis + 1] + number * step
            position = (*at[:axis], along, *at[axis + 2 :])
            if len(held.shape) > len(position):
                return held.address((*position, part))
            return held.address(position if odd else replaced(position, axis, 2 * along + part))

        start, size = address(0, 0), self.op.size
        count = size // 2 + 1 if odd and len(held.shape) == len(self.shape) else size
        return Side(held.buffer, start, address(1, 0) - start, address(0, 1) - start, count)

    def named(self, index: Index, limit: Index) -> Index:
        """A variable for `index`, so that no term of an address is larger than the address."""
        if limit == 1 or isinstance(index, int) or extents.is_name(index):
            return 0 if limit == 1 else index
        dtype = I32 if self.out.sizes.fits_int32(limit) else I64
        return self.out.named(self.out.index(index, dtype), limit)

    def position(self, number: Index, shape: Shape) -> Shape:
        return tuple(map(self.named, unflatten(number, shape), shape))

    def clamped(self, number: Index) -> Shape:
        """The line of that number, or the last if there are fewer."""
        if self.count % self.op.lines.data != 0:
            number = self.named(extents.minimum(number, self.count - 1), self.count)
        return self.position(number, self.shape)

    def pass_root(self, line: Shape, row: Index) -> Index:
        return self.pass_roots[0].address((row, line[self.op.axis.data + 1]))

    def root(self, place: Index) -> Complex:
        return Complex(*(part.load(place) for part in self.roots))

    def real_if(self, place: Index, z: Complex) -> Complex:
        """`z`, without its imaginary part where `place` is 0."""
        inner = self.out.broadcast(self.out.test([Condition(place, "!=", 0)]), z.im.shape)
        return Complex(z.re, fn.where(inner, z.im, 0))

    def entering(self, z: Complex) -> Complex:
        """The inverse is the same transform, with the two parts swapped before and after."""
        return z.swapped() if self.op.inverse.data else z

    def leaving(self, z: Complex, factor: float = 1) -> Complex:
        return self.entering(z).scaled(self.op.scale.data.number * factor)

    def load(self, buffer: Value, at: Index, width: int = 1, *, aligned: bool = False) -> Value:
        tensor = Tensor(buffer.dtype, (width,) if width > 1 else ())
        return self.out.one(kernel.LoadOp, (buffer,), tensor, at=at, aligned=aligned)

    def shuffled(self, parts: Sequence[Value], pick: Iterable[int]) -> Value:
        lanes = tuple(pick)
        tensor = Tensor(parts[0].dtype, (len(lanes),) if lanes[1:] else ())
        return self.out.one(kernel.ShuffleOp, parts, tensor, pick=lanes)
