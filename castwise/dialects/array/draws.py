"""The random draws that reject some of their words, so that no element knows its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def

from castwise.dialects.array.base import ArrayOp
from castwise.ir import pcg64
from castwise.ir.attributes import TensorType, TextAttr
from castwise.ir.boxes import Box
from castwise.ir.dtypes import U32, U64, DType
from castwise.ir.extents import Index
from castwise.ir.interfaces import Evaluator, Routine, Tile
from castwise.ir.types import Tensor

INTEGER_BITS = {"bool": 1, "u8": 8, "u16": 16, "u32": 32, "u64": 64}
FORMS = {
    "integers": tuple(INTEGER_BITS),
    "normal": ("f32", "f64", "fixed"),
    "exponential": ("f32", "f64", "fixed"),
}
FIXED_BITS = 57
"""After the point, in the form `fixed`."""

LAYERS = 256
LIMIT, SCALE, WIDTH, FLOOR, RISE = range(5)
"""The rows of a ziggurat's table, which has a column for each layer.

A mantissa below LIMIT lies under the curve, and SCALE has the bits of the float that multiplies it.
WIDTH is the layer's, with 58 bits after the point. FLOOR is the height of the curve there, and RISE
the layer's own: each with 63 bits after the point, or for `f32` the bits of a float.
"""
TABLE = Tensor(U64, (5, LAYERS))


def storage_of(form: str) -> DType:
    return U64 if form in ("u64", "f64", "fixed") else U32


def head_of(form: str) -> int:
    """How many elements of the result come before the draws."""
    return 64 // storage_of(form).itemsize


@irdl_op_definition
class DrawOp(ArrayOp, Routine):
    """NumPy's next draws from a PCG64 `state`, after 64 bytes that start with the new state.

    `normal` and `exponential` take their ziggurat's table. They give the bits of floats, or for the
    form `fixed` a float64 times 2^57 as a signed integer. A draw from the tail may differ from
    NumPy's in its last bit. `integers` takes the largest value, once or for each draw.
    """

    name = "array.draw"
    state = operand_def(TensorType)
    parameter = operand_def(TensorType)
    kind = prop_def(TextAttr)
    form = prop_def(TextAttr)
    result = result_def(TensorType)

    LEAD: ClassVar[str] = "kind"

    @property
    def count(self) -> Index:
        return self.type.shape[0] - head_of(self.form.data)

    def check(self) -> None:
        kind, form, (state, parameter) = self.kind.data, self.form.data, self.inputs
        self.expect(form in FORMS.get(kind, ()), f"cannot draw '{kind}' in the form '{form}'")
        self.expect(state == Tensor(U64, (pcg64.STATE_WORDS,)), "needs a state of five u64")
        stored = storage_of(form)
        self.expect(self.type.dtype == stored and len(self.type.shape) == 1, f"gives {stored}[n]")
        bounds = (Tensor(U64), Tensor(U64, (self.count,)))
        fits = parameter in bounds if kind == "integers" else parameter == TABLE
        self.expect(fits, f"cannot take {parameter} for '{kind}'")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        kind, form, (count,) = self.kind.data, self.form.data, on.shape((self.count,))
        generator = np.random.Generator(np.random.PCG64(0))
        generator.bit_generator.state = pcg64.unpacked(operands[0])
        if kind == "integers":
            dtype: Any = bool if form == "bool" else f"u{INTEGER_BITS[form] // 8}"
            values = generator.integers(0, operands[1], count, dtype, endpoint=True)
        else:
            values = getattr(generator, f"standard_{kind}")(count, "f4" if form == "f32" else "f8")
            if form == "fixed":
                values = np.ldexp(values, FIXED_BITS).astype(np.int64)
            values = values.view(self.type.dtype)
        head = np.zeros(8, "<u8")
        head[: pcg64.STATE_WORDS] = pcg64.packed(generator.bit_generator.state)
        return [np.concatenate([head.view(self.type.dtype.newbyteorder("<")), values])]

    def tile(self, box: Box) -> Tile:
        return self.untiled()
