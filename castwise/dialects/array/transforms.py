"""The discrete Fourier transform along an axis, and the passes over memory that compute it."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)

from castwise.dialects.array.base import ArrayOp
from castwise.ir import boxes, dtypes
from castwise.ir.attributes import (
    FlagAttr,
    IntegerAttr,
    IntegersAttr,
    Literal,
    LiteralAttr,
    TensorType,
)
from castwise.ir.boxes import Box
from castwise.ir.dtypes import C64, C128, F32, F64
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import replaced
from castwise.ir.interfaces import Evaluable, Evaluator, Routine, Tile, Tileable
from castwise.ir.traits import RemovedBy


@irdl_op_definition
class FftOp(ArrayOp, Evaluable, Tileable):
    """`result[k]` is the sum of `source[j] * exp(-2 pi i j k / n)`, divided by `sqrt(n) ** norm`.

    With `inverse` the exponent is positive. If one side is real, the other holds only the first
    `n // 2 + 1` numbers, and the rest are their conjugates.
    """

    name = "array.fft"
    source = operand_def(TensorType)
    axis = prop_def(IntegerAttr)
    inverse = opt_prop_def(FlagAttr, FlagAttr(False))
    norm = opt_prop_def(IntegerAttr, IntegerAttr(0))
    result = result_def(TensorType)
    traits = traits_def(RemovedBy("expand-transforms"))

    @property
    def from_real(self) -> bool:
        return not dtypes.is_complex(self.inputs[0].dtype)

    @property
    def to_real(self) -> bool:
        return not dtypes.is_complex(self.type.dtype)

    @property
    def length(self) -> Index:
        return (self.type if self.to_real else self.inputs[0]).shape[self.axis.data]

    def check(self) -> None:
        sides, axis = (*self.inputs, self.type), self.axis.data
        kinds = ({C64}, {C128}, {C64, F32}, {C128, F64})
        self.expect({t.dtype for t in sides} in kinds, "needs c64 or c128, or its part on one side")
        self.expect(all(axis < len(t.shape) for t in sides), "has the wrong rank or axis")
        self.expect(len({replaced(t.shape, axis) for t in sides}) == 1, "changes only its axis")
        self.expect(self.length != 0, "needs at least one element along its axis")
        count = self.length // 2 + 1 if self.from_real or self.to_real else self.length
        fits = all(t.shape[axis] == count for t in sides if dtypes.is_complex(t.dtype))
        self.expect(fits, f"needs {count} complex numbers along its axis")
        self.expect(self.norm.data in (0, 1, 2), "needs a norm of 0, 1 or 2")

    def transformed(self, x: Any, length: int) -> Any:
        """In the precision of `x`."""
        axis, inverse = self.axis.data, self.inverse.data
        norms = ("backward", "ortho", "forward")
        norm: Any = norms[2 - self.norm.data if inverse else self.norm.data]
        function: Any = np.fft.ifft if inverse else np.fft.fft
        if self.from_real:
            function = np.fft.ihfft if inverse else np.fft.rfft
        elif self.to_real:
            function = np.fft.irfft if inverse else np.fft.hfft
        with np.errstate(all="ignore"):
            return function(x, length, axis, norm)

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        wide = operands[0].astype(F64 if self.from_real else C128)
        return [dtypes.cast(self.transformed(wide, *on.shape((self.length,))), self.type.dtype)]

    def tile(self, box: Box) -> Tile:
        return self.whole_along(self.axis.data, box)


@irdl_op_definition
class ButterfliesOp(ArrayOp, Routine):
    """One pass of Stockham's FFT: it joins transforms of the length `done`, `size` at a time.

    `size` is the product of `radices`. A complex number lies along a last axis of 2. A side without
    that axis is real, and two neighbours along `axis` make one number. If the other side is then
    one longer, this is the whole real transform, and that side is its half spectrum. So it is if
    the real side is odd, whose elements then each make a number alone.

    `roots` are the real and imaginary parts of a table, and with `done` of a second one. With
    `w(n) = exp(-2 pi i / n)`, the first holds `w(p * r) ** (t * k)` at `t * p + k`, for each radix
    `r` and the product `p` of those before it. For a half spectrum, `w(2 * size) ** k` follows at
    `size + k`. The second holds `w(done * size) ** (t * k)` at `[row, k]`: a row for each `t` below
    `size / radices[0]`, and then one for each multiple of that.

    A `group` of work-items takes so many `lines` at once. Without one, a thread takes them as the
    lanes of its vectors.
    """

    name = "array.butterflies"
    source = operand_def(TensorType)
    roots = var_operand_def(TensorType)
    axis = prop_def(IntegerAttr)
    radices = prop_def(IntegersAttr)
    done = opt_prop_def(IntegerAttr, IntegerAttr(1))
    inverse = opt_prop_def(FlagAttr, FlagAttr(False))
    scale = opt_prop_def(LiteralAttr, LiteralAttr(Literal(1.0)))
    lines = prop_def(IntegerAttr)
    group = opt_prop_def(IntegerAttr, IntegerAttr(0))
    result = result_def(TensorType)

    @property
    def size(self) -> int:
        return math.prod(self.radices.data)

    @property
    def stages(self) -> list[tuple[int, int]]:
        """Each radix, after the product of those before it."""
        radices = self.radices.data
        return list(zip(itertools.accumulate(radices, operator.mul, initial=1), radices))

    @property
    def real_side(self) -> int:
        """1 if the source is real, -1 if the result is, and otherwise 0."""
        return len(self.type.shape) - len(self.inputs[0].shape)

    @property
    def odd_side(self) -> int:
        """The same, for a real side of an odd length."""
        real = min(self.type.shape, self.inputs[0].shape, key=len)
        return self.real_side if real[self.axis.data] % 2 == 1 else 0

    @property
    def shapes(self) -> tuple[Shape, Shape]:
        """Of the source and the result, counted in complex numbers. An odd side stands for both."""
        axis, given = self.axis.data, (self.inputs[0].shape, self.type.shape)
        if self.odd_side:
            return min(given, key=len), min(given, key=len)
        rank = max(map(len, given)) - 1
        source, result = (
            shape[:rank] if shape[rank:] else replaced(shape, axis, shape[axis] // 2)
            for shape in given
        )
        return source, result

    @property
    def surplus(self) -> Index:
        """`real_side`, if its length is even and the other side is its half spectrum."""
        source, result = self.shapes
        return result[self.axis.data] - source[self.axis.data]

    @property
    def length(self) -> int:
        """Of the whole complex transform."""
        length = self.shapes[self.surplus == -1][self.axis.data]
        assert isinstance(length, int)
        return length

    def check(self) -> None:
        sides, axis, done = (self.inputs[0], self.type), self.axis.data, self.done.data
        kinds = {tensor.dtype for tensor in self.inputs + self.types}
        self.expect(kinds in ({F32}, {F64}), "needs f32 or f64 throughout")
        shorter, longer = sorted((t.shape for t in sides), key=len)
        ranks = len(longer) - len(shorter) < 2 and axis < len(longer) - 1
        self.expect(ranks and longer[-1] == 2, "has the wrong rank or axis")
        self.expect(all(isinstance(t.shape[axis], int) for t in sides), "needs a fixed length")
        self.expect(len({replaced(s, axis) for s in self.shapes}) == 1, "changes only its axis")
        positive = min(done - 1, self.lines.data - 1, *(r - 2 for r in self.radices.data)) >= 0
        fits = positive and self.size > 1 and self.length % (done * self.size) == 0
        self.expect(fits, "needs radices that divide its length")
        if halved := self.odd_side or self.surplus:
            whole = halved == self.real_side and self.size == self.length
            whole = whole and self.inverse.data == (halved == -1)
            self.expect(whole, "has a half spectrum only in a whole transform")
            fits = longer[:-1] == replaced(shorter, axis, shorter[axis] // 2 + 1)
            self.expect(fits, "has a half spectrum of the wrong shape")
        first = self.radices.data[0]
        tables = [(self.size * (1 + (self.surplus != 0)),), (self.size // first + first, done)]
        wanted = [shape for shape in tables[: 1 + (done > 1)] for _ in range(2)]
        self.expect([t.shape for t in self.inputs[1:]] == wanted, f"needs roots of {wanted}")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        (x, *parts), axis, size = operands, self.axis.data, self.size
        roots = [re + 1j * im.astype(F64) for re, im in zip(parts[::2], parts[1::2])]
        shape = on.shape(self.shapes[0])
        real = x.ndim == len(shape)
        z = np.moveaxis(x, axis, -1 if real else -2).astype(F64, order="C")
        z = z.astype(C128) if self.odd_side == 1 else z.view(C128) if real else z.view(C128)[..., 0]
        with np.errstate(all="ignore"):
            if self.odd_side == -1:
                z.imag[..., 0] = 0
                z = np.concatenate([z, z[..., :0:-1].conj()], axis=-1)
            if self.surplus == -1:
                z.imag[..., [0, size]] = 0
                a, b = z[..., :size], z[..., :0:-1].conj()
                z = a + b + 1j * roots[0][size:].conj() * (a - b)
            z = (
                self._joined(z.conj(), roots).conj()
                if self.inverse.data
                else self._joined(z, roots)
            )
            if self.surplus == 1:
                a = np.concatenate([z, z[..., :1]], axis=-1)
                b = a[..., ::-1].conj()
                z = (a + b - 1j * np.append(roots[0][size:], -1) * (a - b)) / 2
            if self.odd_side:
                z = z[..., : size // 2 + 1] if real else z.real
            found = np.ascontiguousarray(z).view(F64) * self.scale.data.number
        if len(self.type.shape) > len(shape):
            found = np.moveaxis(found.reshape(*z.shape, 2), -2, axis)
        else:
            found = np.moveaxis(found, -1, axis)
        return [dtypes.cast(found, self.type.dtype)]

    def _joined(self, z: Any, roots: Sequence[Any]) -> Any:
        """Along the last axis."""
        size, done, batch = self.size, self.done.data, z.shape[:-1]
        z = z.reshape(*batch, size, self.length // (size * done), done)
        if done > 1:
            low, high = np.split(roots[1], [size // self.radices.data[0]])
            z = z * (high[:, None] * low).reshape(size, 1, done)
        z = np.moveaxis(z, -3, -1)
        for p, r in self.stages:
            turned = z.reshape(*z.shape[:-1], r, size // (p * r), p).copy()
            if p > 1:
                turned[..., 1:, :, :] *= roots[0][p : p * r].reshape(r - 1, 1, p)
            z = np.swapaxes(np.fft.fft(turned, axis=-3), -3, -2).reshape(z.shape)
        return np.swapaxes(z, -1, -2).reshape(*batch, self.length)

    def tile(self, box: Box) -> Tile:
        """It is cut only along the other axes."""
        others = [k for k in range(len(self.shapes[0])) if k != self.axis.data]
        source, *tables = (tensor.shape for tensor in self.inputs)
        needed = [boxes.only(box, source, others), *map(boxes.whole, tables)]
        return Tile(boxes.only(box, self.type.shape, others), needed)
