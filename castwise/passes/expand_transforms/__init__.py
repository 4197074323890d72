"""`expand-transforms`: states each FFT in passes over memory that suit the target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import array, function
from castwise.ir import dtypes
from castwise.ir.dtypes import C64, F32
from castwise.ir.op import Op
from castwise.passes.expand_transforms.plans import Planner
from castwise.passes.expand_transforms.roots import Roots
from castwise.passes.expand_transforms.transform import Transform
from castwise.rewriting import needs
from castwise.rewriting.builder import Value
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter


class _Expander(Rewriter):
    def __init__(self, func: FuncOp) -> None:
        super().__init__(func)
        self.sizes, self.roots = function.sizes_of(func), Roots(self)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.FftOp):
            return super().rewrite(op, operands)
        (x,), (dtype, shape, _) = operands, op.type
        if self.sizes.is_empty(shape):
            return [self.constant(0, dtype, shape)]
        form = function.float64_form(self.function) if dtypes.is_double(dtype) else "native"
        if form == "demote":  # `legalize-f64` then finds nothing but these casts
            x = x.astype(F32 if op.from_real else C64)
        planner = Planner(function.target_of(self.function), self.sizes, dtypes.real_of(x.dtype))
        transform = Transform(self.roots, planner, op.axis.data, emulated=form == "emulate")
        return [transform.of(op, x).astype(dtype)]


@dataclass(frozen=True)
class ExpandTransforms(TargetedPass):
    """Turns each `array.fft` into `array.butterflies`, with tables of the roots of unity.

    A length with a prime factor over 31, or one that is not fixed, becomes a longer convolution.
    Emulated float64 takes plain sums, which `legalize-f64` can rewrite.

    Before: `array.fft %z axis 0 : c64[65536]`
    After:  two `array.butterflies` of 256 on `f32[65536, 2]`
    """

    name = "expand-transforms"

    def has_work(self, func: FuncOp) -> bool:
        return needs.BUTTERFLIES.offender(func) is not None

    def run(self, func: FuncOp) -> None:
        expander = _Expander(func)
        expander.run()
        function.set_sizes(func, expander.sizes)
