"""Which values `"stable"` carries in float64 although their type is float32, and through which ops.

The rules are local: a value's `Precision` follows from its op and those of its operands.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp
from castwise.dialects.elementwise import COMPARISONS
from castwise.dialects.promotion import Loop, Mode
from castwise.frontend.tracing.node import Fields, Grade, Implied, Node, Precision, Unrounded
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, C64, C128, F32, F64, DType, Number
from castwise.ir.interfaces import Copying
from castwise.ir.op import Op
from castwise.ir.types import Tensor

NARROWED = (F32, C64)
"""The dtypes that `"stable"` gives in place of NumPy's doubles."""

_OWN = Precision(Grade.OWN, exact=True)
_LOSSY = (Grade.NUMBERS, Grade.MIXED, Grade.WIDE)
"""The grades for which float32 is not enough."""
_EXACT_INTEGERS = 2**24

_COMBINING = (array.CombiningOp, array.ScatterOp)
_EXTREMES = ("maximum", "minimum", "fmax", "fmin")
_SELECTING = (*_EXTREMES, "where", "clip", "negative", "positive", "copysign", "fabs")
_SELECTING_PARTS = ("real", "imag", "complex", "conjugate")
_ROUNDED_ONCE = ("add", "subtract", "multiply", "divide", "square", "sqrt", "reciprocal")
_WELL_CONDITIONED = ("multiply", "divide", "square", "sqrt", "reciprocal", "absolute", "hypot")
"""These magnify no relative error of their operands."""
_ABOUT_THE_DTYPE = ("nextafter", "spacing")

_BOUNDS: dict[str, Callable[[list[float]], float]] = {
    **dict.fromkeys((*_SELECTING, "absolute", "remainder", "fmod", "sign", "gcd"), max),
    **dict.fromkeys(("add", "subtract", "bitwise_and", "bitwise_or", "bitwise_xor"), sum),
    **dict.fromkeys(("floor_divide", "right_shift"), lambda bounds: bounds[0]),
    **dict.fromkeys(("multiply", "contract"), lambda b: math.prod(b) if all(b) else 0),
    "square": lambda bounds: bounds[0] * bounds[0],
}


def widened(dtype: DType) -> DType:
    return C128 if dtypes.is_complex(dtype) else F64


def widened_type(tensor: Tensor) -> Tensor:
    return Tensor(widened(tensor.dtype), tensor.shape)


def wide_loop(op: type[ElementwiseOp], operands: Sequence[Node]) -> Loop:
    """NumPy's loop, if every floating operand were a double."""
    types = [
        Tensor(widened(t.dtype)) if dtypes.is_inexact(t.dtype) and not t.weak else t
        for t in (operand.type for operand in operands)
    ]
    return op.ROW.resolve(types, Mode())


def constant_in(node: Node) -> Number | None:
    number: Number | None = node.fields[0][1].number if node.op is array.ConstantOp else None
    return number


def is_narrowed(node: Node) -> bool:
    """Whether its type is float32 or complex64 where NumPy's is a double."""
    return node.precision.grade is not Grade.OWN and node.type.dtype in NARROWED


def is_lossy(node: Node) -> bool:
    """Whether it is narrowed, and the digits that its type lacks are to be kept."""
    return loses_digits(node.precision, node.type.dtype)


def loses_digits(found: Precision, dtype: DType) -> bool:
    return found.grade in _LOSSY and not found.exact and dtype in NARROWED


@functools.cache
def of_data(dtype: DType, weak: bool = False) -> Precision:
    """Of a value of which only the type is known."""
    if weak:
        return Precision(Grade.NEUTRAL)
    if dtypes.is_inexact(dtype):
        return _OWN
    if dtype.itemsize <= 2:
        return Precision(Grade.SMALL, True, 1 if dtype == BOOL else 2 ** (8 * dtype.itemsize))
    return Precision(Grade.WIDE)


def of_integers(grade: Grade, bound: float) -> Precision:
    return Precision(grade, bound <= _EXACT_INTEGERS, float(bound))


def _of_constant(number: Number, tensor: Tensor) -> Precision:
    usual = of_data(tensor.dtype, tensor.weak)
    if usual.grade in (Grade.OWN, Grade.SMALL):
        return usual
    if isinstance(number, int):
        return of_integers(min(usual.grade, Grade.NUMBERS), abs(number))
    exact = number != number or dtypes.as_number(number, C64) == number
    return Precision(usual.grade, exact)


def _of_positions(index: extents.Index, tensor: Tensor) -> Precision:
    if not tensor.shape:
        return Precision(Grade.NEUTRAL)
    ends = extents.span(index, extents.by_axis(tensor.shape)) or (None,)
    return of_integers(Grade.WIDE, max(abs(e) if isinstance(e, int) else math.inf for e in ends))


def _is_lone_number(node: Node) -> bool:
    return node.type.weak or (not node.type.shape and isinstance(constant_in(node), int))


def _values(op: type[Op], operands: Sequence[Node]) -> Sequence[Node]:
    """Without the one that holds indices."""
    return operands[:-1] if op in (array.GatherOp, array.ScatterOp) else operands


def _joined(op: type[Op], operands: Sequence[Node]) -> Grade:
    """A choice between two numbers is data of one bit. Any other has the grade of its choices."""
    if op is array.OP_CLASSES["where"]:
        return (
            Grade.SMALL if all(map(_is_lone_number, operands[1:])) else common_grade(operands[1:])
        )
    return common_grade(_values(op, operands))


def common_grade(operands: Sequence[Node]) -> Grade:
    grades = [operand.precision.grade for operand in operands]
    if max(grades) is Grade.WIDE and (Grade.SMALL in grades or Grade.MIXED in grades):
        return Grade.MIXED
    return max(grades)


def _name(op: type[Op], fields: Fields) -> str:
    """Of an elementwise op, or of the one that a reduction, a scan or a scatter combines with."""
    if issubclass(op, ElementwiseOp):
        return op.ROW.name
    if op is array.ContractOp:
        return "contract"
    kind = str(dict(fields)["kind"]) if issubclass(op, _COMBINING) else ""
    return "" if kind == array.REPLACE else kind


def _of_computed_integers(
    op: type[Op], operands: Sequence[Node], dtype: DType, fields: Fields
) -> Precision:
    name = _name(op, fields)
    if not (name or issubclass(op, (array.CastOp, array.ScatterOp, Copying))):
        return of_data(dtype)
    values = _values(op, operands)[name == "where" :]
    if name.startswith("arg") or any(dtypes.is_inexact(each.type.dtype) for each in values):
        return of_data(dtype)
    bounds = [each.precision.bound for each in values]
    bound = _BOUNDS.get(name, lambda _: math.inf)(bounds) if name else max(bounds)
    totals = issubclass(op, (*_COMBINING, array.ContractOp)) and name not in ("", *_EXTREMES)
    if totals and (name not in ("add", "contract") or (op is array.ScanOp and bound > 1)):
        bound = math.inf  # a running sum of steps is a clock
    grade, fits, _ = of_integers(_joined(op, operands), bound)
    may_wrap = dtypes.kind(dtype) == "u"
    exact = fits and not (totals or may_wrap) and all(each.precision.exact for each in values)
    return Precision(Grade.MIXED if grade is Grade.SMALL and not fits else grade, exact, bound)


def _selects(op: type[Op], operands: Sequence[Node], fields: Fields) -> bool:
    """Whether each part of the result is a part of an operand, but for its sign."""
    name = _name(op, fields)
    if not name or name in _SELECTING or name in _SELECTING_PARTS:
        return True
    return name == "absolute" and not dtypes.is_complex(operands[0].type.dtype)


def of_result(
    op: type[Op] | None, operands: Sequence[Node], tensor: Tensor, fields: Fields
) -> Precision:
    dtype, first = tensor.dtype, fields[0][1] if fields else None
    if isinstance(first, Implied | Unrounded):
        return first.precision
    if op is array.ConstantOp:
        return _of_constant(dict(fields)["value"].number, tensor)
    if op is array.IndexOp:
        return _of_positions(dict(fields)["value"], tensor)
    usual = of_data(dtype, tensor.weak)
    if op is None or not operands or tensor.weak or usual.grade is Grade.SMALL:
        return usual
    if usual is not _OWN:
        return _of_computed_integers(op, operands, dtype, fields)
    if any([each.precision is _OWN for each in operands]) or dtype not in NARROWED:
        return _OWN
    if issubclass(op, ElementwiseOp):
        if op.ROW.name in _ABOUT_THE_DTYPE or not dtypes.is_double(wide_loop(op, operands).output):
            return _OWN
    elif not issubclass(op, (Copying, *_COMBINING, array.ContractOp, array.SortOp, array.WatchOp)):
        return _OWN
    values = _values(op, operands)
    exact = _selects(op, operands, fields) and all(each.precision.exact for each in values)
    return Precision(_joined(op, operands), exact)


def _only_scales(name: str, operands: Sequence[Node]) -> bool:
    """A product with a power of two gives the same whether it is rounded before or after."""
    factors = {"multiply": operands, "divide": operands[1:]}.get(name, ())
    numbers = (constant_in(factor) for factor in factors if factor.precision.exact)
    # A larger or a smaller factor may be there to bring a value back into float32's range.
    return any(
        isinstance(n, int | float) and abs(math.frexp(n)[0]) == 0.5 and 2**-16 <= abs(n) <= 2**16
        for n in numbers
    )


def _compares_exactly(other: Node) -> bool:
    """Whether a comparison between wide integers and the float `other` needs no double."""
    if other.type.weak and isinstance(number := constant_in(other), float):
        near = abs(number) < _EXACT_INTEGERS
        if near and (other.precision.exact or not float(np.float32(number)).is_integer()):
            return True
    # `promote-types` settles the ties between an array of float32 and one of integers.
    return other.precision.exact and not other.type.weak and other.type.dtype == F32


def _comparison_is_wide(operands: Sequence[Node]) -> bool:
    if any(each.precision is _OWN for each in operands):
        return any(map(is_lossy, operands))
    if common_grade(operands) not in _LOSSY or all(each.precision.exact for each in operands):
        return False
    floats = [each for each in operands if dtypes.is_inexact(each.type.dtype)]
    if len(floats) != 1:
        return bool(floats)
    with_python_int = any(each.type.weak for each in operands if each is not floats[0])
    return with_python_int or not _compares_exactly(floats[0])


def needs_twins(
    op: type[Op], operands: Sequence[Node], tensor: Tensor, fields: Fields, result: Precision
) -> bool:
    """Whether the op must be computed from its operands' float64 twins."""
    if issubclass(op, ElementwiseOp) and op.ROW.name in COMPARISONS:
        return _comparison_is_wide(operands)
    if tensor.dtype not in NARROWED:
        if not any(map(is_lossy, operands)):
            return False
        reads_digits = _name(op, fields) in ("argmax", "argmin", "frexp_exponent")
        reads_digits |= op is array.SortOp
        meets_double = issubclass(op, ElementwiseOp) and dtypes.is_double(tensor.dtype)
        return op is array.CastOp or reads_digits or meets_double
    if result.grade not in _LOSSY or _selects(op, operands, fields):
        return False
    if not issubclass(op, ElementwiseOp):
        return True
    name = op.ROW.name
    if result.grade is Grade.MIXED and name in _WELL_CONDITIONED:
        return False
    if name in _ROUNDED_ONCE and tensor.dtype == F32 and all(o.precision.exact for o in operands):
        return False
    return not _only_scales(name, operands)
