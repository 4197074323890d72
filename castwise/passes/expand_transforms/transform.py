"""Any transform along an axis, in terms of complex ones of smooth lengths."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.attributes import Literal
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.index_maps import replaced
from castwise.ir.types import Tensor
from castwise.passes.expand_transforms import plans
from castwise.passes.expand_transforms.plans import Planner
from castwise.passes.expand_transforms.roots import Roots
from castwise.rewriting.builder import Builder, Value, fn
from castwise.rewriting.formulas.complex_arithmetic import Complex, where
from castwise.rewriting.formulas.fourier import conjugated, is_mirrored, tangled, untangled

_SUMMED_RADIX = 8


def _each(function: Callable[[Value], Value], z: Complex) -> Complex:
    return Complex(function(z.re), function(z.im))


def _parts(pairs: Value) -> Complex:
    shape = pairs.shape[:-1]
    return Complex(
        *(pairs.builder.view(pairs, (*axis_symbols(len(shape)), k), shape) for k in (0, 1))
    )


@dataclass(frozen=True)
class Transform:
    roots: Roots
    planner: Planner
    axis: int
    emulated: bool

    @property
    def out(self) -> Builder:
        return self.roots.out

    def of(self, op: array.FftOp, x: Value) -> Value:
        n, inverse, power = op.length, op.inverse.data, op.norm.data / 2
        scale = float(n) ** -power if isinstance(n, int) else 1.0
        z = Complex(fn.real(x), fn.imag(x)) if not op.from_real else None
        if z is None:
            found = self._from_real(x, scale)
            found = Complex(found.re, 0 - found.im) if inverse else found
        elif op.to_real:
            real = self._to_real(z if inverse else conjugated(z), n, scale)
            return self._divided(real, n, power)
        else:
            found = self._complex(z, inverse, scale)
        return fn.complex(*(self._divided(part, n, power) for part in (found.re, found.im)))

    def _divided(self, x: Value, n: Index, power: float) -> Value:
        """The norm of a length that is not fixed."""
        if isinstance(n, int) or not power:
            return x
        count = self.out.index(n, I64).astype(x.dtype)
        return x / self.out.broadcast(count if power == 1 else fn.sqrt(count), x.shape)

    def _run(self, z: Complex, start: Index, count: Index, step: int = 1) -> Complex:
        at, shape = axis_symbols(len(z.re.shape)), replaced(z.re.shape, self.axis, count)
        at = replaced(at, self.axis, start + step * at[self.axis])
        return _each(lambda part: self.out.view(part, at, shape), z)

    def _padded(self, z: Complex, length: Index) -> Complex:
        zeros = self.out.constant(0, z.re.dtype, replaced(z.re.shape, self.axis, length))
        return _each(lambda part: self.out.update(zeros, part, axis_symbols(len(part.shape))), z)

    def _spread(self, table: Complex, shape: Shape) -> Complex:
        at = (extents.symbol(f"d{self.axis}"),)
        return _each(lambda part: self.out.view(part, at, shape), table)

    def _real_at_the_ends(self, z: Complex, n: Index) -> Complex:
        """A half spectrum's first number is real, and so is the last if `n` is even."""
        return Complex(z.re, fn.where(is_mirrored(z.re, self.axis, n), z.im, 0))

    def _has_passes(self, n: Index) -> bool:
        return n != 1 and plans.is_smooth(n) and not self.emulated

    def _is_one_pass(self, shape: Shape) -> bool:
        return self._has_passes(shape[self.axis]) and not self.planner.passes(shape, self.axis)[1:]

    def _from_real(self, x: Value, scale: float) -> Complex:
        n = x.shape[self.axis]
        half = n // 2
        shape = replaced(x.shape, self.axis, half + 1)
        if n % 2 == 1 and self._is_one_pass(x.shape):
            return _parts(self._passes(x, x.shape, (*shape, 2), False, scale))
        if not isinstance(half, int) or n % 2:
            whole = self._complex(Complex(x, x.like(0)), False, scale)
            return self._real_at_the_ends(self._run(whole, 0, half + 1), n)
        packed = replaced(x.shape, self.axis, half)
        if self._is_one_pass(packed):
            return _parts(self._passes(x, packed, (*shape, 2), False, scale))
        if self._has_passes(half):
            z = _parts(self._passes(x, packed, (*packed, 2), False, 1))
        else:
            even, odd = (self._run(Complex(x, x), first, half, 2).re for first in (0, 1))
            z = self._complex(Complex(even, odd), False, 1)
        tensor, fields = Tensor(x.dtype, shape), {"axis": self.axis, "start": 0, "mode": "wrap"}
        a = _each(lambda part: self.out.one(array.ExtendOp, [part], tensor, **fields), z)
        turns = self._spread(self.roots.first(half + 1, 2 * half, x.dtype), shape)
        return untangled(a, self._run(a, half, half + 1, -1), turns)[0].scaled(scale / 2)

    def _to_real(self, z: Complex, n: Index, scale: float) -> Value:
        half, shape = n // 2, replaced(z.re.shape, self.axis, n)
        if n % 2 == 1 and self._is_one_pass(shape):
            return self._passes(self.out.interleave([z.re, z.im]), shape, shape, True, scale)
        if not isinstance(half, int) or n % 2:
            doubled = z + where(is_mirrored(z.re, self.axis, n), z, z.like(0))
            return self._complex(
                self._padded(self._real_at_the_ends(doubled, n), n), True, scale
            ).re
        packed = replaced(shape, self.axis, half)
        if self._is_one_pass(packed):
            return self._passes(self.out.interleave([z.re, z.im]), packed, shape, True, scale)
        z = self._real_at_the_ends(z, n)
        turns = self._spread(self.roots.first(half, 2 * half, z.re.dtype), packed)
        z = tangled(self._run(z, 0, half), self._run(z, half, half, -1), turns)[0]
        if self._has_passes(half):
            return self._passes(self.out.interleave([z.re, z.im]), packed, shape, True, scale)
        z = self._complex(z, True, scale)
        at, axis = axis_symbols(len(shape) + 1), self.axis
        pairs = self.out.view(
            self.out.interleave([z.re, z.im]),
            (*replaced(at, axis + 1), at[axis + 1]),
            replaced(shape, axis, half, 2),
        )
        return self.out.reshape(pairs, shape)

    def _complex(self, z: Complex, inverse: bool, scale: float) -> Complex:
        shape = z.re.shape
        if self._has_passes(n := shape[self.axis]):
            pairs = self.out.interleave([z.re, z.im])
            return _parts(self._passes(pairs, shape, pairs.shape, inverse, scale))
        if n == 1:
            return z.scaled(scale)
        if inverse:
            return self._complex(z.swapped(), False, scale).swapped()
        return self._by_sums(z).scaled(scale) if plans.is_smooth(n) else self._by_chirps(z, scale)

    def _passes(self, x: Value, shape: Shape, result: Shape, inverse: bool, scale: float) -> Value:
        """`shape` counts complex numbers. `x` and `result` are as `array.butterflies` has them."""
        planned, done, n = self.planner.passes(shape, self.axis), 1, shape[self.axis]
        halved = n + 1 in (s[self.axis] for s in (x.shape, result) if len(s) > len(shape))
        for plan in planned:
            tables = [self.roots.of_stages(plan.radices, x.dtype, halved=halved)]
            if done > 1:
                tables.append(self.roots.between_passes(plan.radices, done, x.dtype))
            fields = {"axis": self.axis, "done": done, "inverse": inverse, **plan._asdict()}
            done *= math.prod(plan.radices)
            x = self.out.one(
                array.ButterfliesOp,
                [x, *(part for table in tables for part in (table.re, table.im))],
                Tensor(x.dtype, result if done == n else (*shape, 2)),
                scale=Literal(float(scale) if done == n else 1.0),
                **fields,
            )
        return x

    def _by_sums(self, z: Complex) -> Complex:
        """Stockham's passes, in which each result is a plain sum over its butterfly."""
        out, axis, shape, done = self.out, self.axis, z.re.shape, 1
        n = shape[axis]
        assert isinstance(n, int)
        table = self.roots.first(n, n, z.re.dtype)
        for radix in plans.factors(n, _SUMMED_RADIX):
            blocks = n // (done * radix)
            terms = (*replaced(shape, axis, blocks, radix, done), radix)
            *at, t = axis_symbols(len(terms))
            block, u, k = at[axis : axis + 3]
            given = (*at[:axis], (t * blocks + block) * done + k, *at[axis + 3 :])
            powers = fn.remainder(self._products(done * radix, radix), done * radix) * blocks
            turns = fn.complex(out.gather(table.re, powers, 0), out.gather(table.im, powers, 0))
            turns = out.view(out.reshape(turns, (radix, done, radix)), (u, k, t), terms)
            products = out.view(fn.complex(z.re, z.im), given, terms) * turns
            total = out.reshape(out.reduce("add", products, [len(terms) - 1]), shape)
            z, done = Complex(fn.real(total), fn.imag(total)), done * radix
        return z

    def _products(self, rows: int, columns: int) -> Value:
        """Each row's number times each column's, for a flattened table."""
        place, count = extents.symbol("d0"), rows * columns
        row, column = (
            self.out.index(i, I64, (count,)) for i in (place // columns, place % columns)
        )
        return row * column

    def _by_chirps(self, z: Complex, scale: float) -> Complex:
        """Bluestein's: `2 j k = j * j + k * k - (k - j) ** 2` makes the sum a convolution."""
        out, n, dtype, place = self.out, z.re.shape[self.axis], z.re.dtype, extents.symbol("d0")
        length = self.planner.padded_length(n)

        def chirp() -> Complex:
            return self.roots.chirp(out.index(place, I64, (n,)), n, dtype)

        def response() -> Complex:
            away = out.index(extents.minimum(place, length - place), I64, (length,))
            taps = conjugated(self.roots.chirp(away, n, dtype))
            taps = where(away < out.index(n, I64, (length,)), taps, taps.like(0))
            alone = Transform(self.roots, self.planner, 0, self.emulated)
            return alone._complex(taps, False, 1 / length)

        turns, spectrum = (
            self.roots.shared((make.__name__, n, dtype), make) if isinstance(n, int) else make()
            for make in (chirp, response)
        )
        turns = self._spread(turns, z.re.shape)
        z = self._complex(self._padded(z * turns, length), False, 1)
        # With its parts swapped, the way back takes the same kernels.
        z = self._complex((z * self._spread(spectrum, z.re.shape)).swapped(), False, 1).swapped()
        return (self._run(z, 0, n) * turns).scaled(scale)
