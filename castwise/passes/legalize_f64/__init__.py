"""`legalize-f64`: keeps float64, demotes it to float32, or emulates it with pairs of float32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp
from castwise.dialects.function import float64_form, options_of, set_options, target_of
from castwise.errors import DTypeError
from castwise.ir import dtypes
from castwise.ir.dtypes import C128, F32, F64, DType, Number
from castwise.ir.op import place_of
from castwise.passes.legalize_f64.emulation import emulate
from castwise.passes.legalize_f64.narrowing import Narrowing, expand_bitcasts
from castwise.passes.legalize_f64.python_floats import keep_python_floats
from castwise.rewriting import needs
from castwise.rewriting.conversion import Parts, uses_dtype, without_dtype
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import all_ops


class _Demotion(Narrowing):
    def part_types(self, dtype: DType) -> Sequence[DType]:
        return [F32]

    def split(self, number: Number, dtype: DType) -> Sequence[Number]:
        return [self.within_range(number)]

    def compute(self, op: ElementwiseOp, operands: list[Parts]) -> Parts:
        name = "power" if op.row.name == "float_power" else op.row.name  # it has no float32 loop
        return [self.apply(name, *(parts[0] for parts in operands))]

    def convert(self, value: Parts, source: DType, result: DType) -> Parts:
        return [value[0].astype(F32 if result == F64 else result)]


def _first_use(function: FuncOp) -> Operation | None:
    """The op to blame for float64: one that computes with it, rather than one that moves it."""
    for op in all_ops(function):
        computes = isinstance(op, ElementwiseOp | array.CastOp | array.FoldOp)
        if computes and any(tensor.dtype == F64 for tensor in op.types + op.inputs):
            return op
    return uses_dtype(function, dtypes.is_double)


@dataclass(frozen=True)
class LegalizeF64(TargetedPass):
    """Removes float64 where the target has no double, or where the `fp64` option asks for it.

    Before:   `array.add %a, %b : f64`
    Demoted:  `array.add %a, %b : f32`, and ports that tell the host to convert
    Emulated: some twenty f32 ops, on the high and the low words of `%a` and `%b`

    float64 that only carries values of type float32 is emulated wherever it is not kept. The Python
    floats that steer a loop or a branch keep all their bits, as int64.
    """

    name = "legalize-f64"
    needs = (
        needs.BOUND_SCALARS,
        without_dtype("legalize-complex", lambda dtype: dtype == C128),
        needs.FOLDS,
        needs.PUTS,
    )

    fp64: str | None = None
    """`auto`, `demote`, `emulate` or `require`. Without one: the function's own."""

    def prepare(self, function: FuncOp) -> None:
        super().prepare(function)
        if self.fp64 is not None:
            set_options(function, fp64=self.fp64)

    def has_work(self, function: FuncOp) -> bool:
        if target_of(function).double and float64_form(function) == "native":
            return False
        return uses_dtype(function, dtypes.is_double) is not None

    def run(self, function: FuncOp) -> None:
        mode, target = options_of(function).fp64, target_of(function)
        place = place_of(_first_use(function) or function)
        if options_of(function).carried:
            mode = "emulate"
        if mode == "require":
            raise DTypeError(
                f"this needs float64, but {target.name!r} has no double and fp64 is 'require'; "
                "use float32 here, or pass fp64='emulate' or fp64='demote'",
                place,
            )
        if mode == "auto":
            set_options(function, demoted_at=str(place or function.sym_name.data))
        keep_python_floats(function)
        expand_bitcasts(function)
        if mode == "emulate":
            emulate(function)
        else:
            _Demotion(function).run()
