"""The words of OpenCL C: types, literals, index expressions and comments."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from castwise.dialects.kernel import lanes_of
from castwise.dialects.ocl import C_NAMES
from castwise.errors import Place
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import F16, F32, F64, I32, I64, U32, U64, DType, Number
from castwise.ir.extents import Atom, Index
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor

_SUFFIXES = {I32: "", U32: "u", I64: "L", U64: "UL", F32: "f", F64: ""}
_LONGEST_DECIMAL = 12


def type_name(tensor: Tensor) -> str:
    return C_NAMES[tensor.dtype] + (str(lanes_of(tensor)) if tensor.shape else "")


def literal(number: Number, dtype: DType) -> str:
    """An expression of exactly that value and type."""
    if dtype not in _SUFFIXES:
        return f"({C_NAMES[dtype]}){literal(number, F32 if dtype == F16 else I32)}"
    suffix = _SUFFIXES[dtype]
    if isinstance(number, int):
        if number < 0 and number == np.iinfo(dtype).min:  # its magnitude has a wider type
            return f"({number + 1}{suffix} - 1)"
        return f"{number}{suffix}"
    assert isinstance(number, float)
    if math.isnan(number):  # the NAN macro leaves the sign and the payload to the driver
        bits = dtypes.unsigned(dtype)
        return f"as_{C_NAMES[dtype]}({np.array(number, dtype).view(bits):#x}{_SUFFIXES[bits]})"
    if math.isinf(number):
        return "-" * (number < 0) + ("INFINITY" if dtype == F32 else "(double)INFINITY")
    if len(text := repr(number)) <= _LONGEST_DECIMAL and Decimal(text) == Decimal(number):
        return text + suffix
    return re.sub(r"\.?0*p", "p", number.hex()) + suffix


@functools.lru_cache(maxsize=1024)
def comment(place: Place) -> str:
    """Only harmless characters are kept, and the line's number keeps the last one off the end."""
    name = re.split(r"[/\\]", place.file)[-1][-80:]
    return f"// {re.sub(r'[^A-Za-z0-9_.<> -]', '_', name)}:{place.line}"


class IndexSpelling:
    """Index expressions over variables of one integer type."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.type = C_NAMES[dtype]

    def index(self, index: Index) -> str:
        return extents.spell(index, self._atom)

    def conditions(self, conditions: Sequence[Condition]) -> str:
        tests = (f"{self.index(c.left)} {c.relation} {self.index(c.right)}" for c in conditions)
        return " && ".join(tests) or "1"

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, str):
            return atom
        if atom.function == "floordiv":
            # An address is aligned even where it lies before its array, and `/` would round it up.
            if isinstance(atom.right, int) and atom.right > 0 and atom.right.bit_count() == 1:
                return f"({self._operand(atom.left)} >> {atom.right.bit_length() - 1})"
            return f"({self._operand(atom.left)} / {self._operand(atom.right)})"
        if atom.function == "wrap":
            at, period = self.index(atom.left), self._operand(atom.right)
            return f"({at} + ({at} < 0 ? {period} : {at} >= {period} ? -{period} : 0))"
        return f"{atom.function}({self._exact(atom.left)}, {self._exact(atom.right)})"

    def _operand(self, index: Index) -> str:
        return self.index(index) if extents.is_atomic(index) else f"({self.index(index)})"

    def _exact(self, index: Index) -> str:
        """With the variables' own type, as an overloaded function needs."""
        text = self.index(index)
        fits = all(abs(factor) < 2**31 for factor in extents.terms(index).values())
        if self.dtype == I32 and not fits:
            return f"convert_int_sat({text})"
        return text + _SUFFIXES[self.dtype] if isinstance(index, int) else text
