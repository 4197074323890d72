"""The promotion rules: which dtypes an elementwise op computes in, and why.

NumPy's own resolver is the base, so `numpy` mode is exact by construction. `stable` then narrows
the precisions that NumPy invents, and `strict` refuses conversions between arrays.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from castwise.errors import ArgumentError, DTypeError, RangeError
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, C128, F16, F32, F64, DType
from castwise.ir.extents import Index, Shape
from castwise.ir.types import WEAK_DTYPES, Tensor

PYTHON_TYPES = {dtype: python for python, dtype in WEAK_DTYPES.items()}


class Loop(NamedTuple):
    """The dtypes that operands are converted to, and the dtype of the result."""

    inputs: tuple[DType, ...]
    output: DType


class Mode(NamedTuple):
    name: str = "numpy"
    working: DType = F64


TypeRule: TypeAlias = Callable[[Sequence[Tensor]], Loop]
"""NumPy's loop for these operands. Raises TypeError where NumPy has none."""


def working_float(arrays: Iterable[DType]) -> DType:
    """The precision that `stable` uses where NumPy would invent float64."""
    given = list(arrays)
    if inexact := [dtype for dtype in given if dtypes.is_inexact(dtype)]:
        return F64 if any(map(dtypes.is_double, inexact)) else F32
    return F32 if given and all(dtype.itemsize <= 2 for dtype in given) else F64


def ufunc_rule(ufunc: np.ufunc, output: int = 0) -> TypeRule:
    def rule(operands: Sequence[Tensor]) -> Loop:
        given = [PYTHON_TYPES[o.dtype] if o.weak else o.dtype for o in operands]
        if all(operand.weak for operand in operands):
            given = [operand.dtype for operand in operands]
        found = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
        loop = [dtypes.supported(dtype) for dtype in found]
        return Loop(tuple(loop[: ufunc.nin]), loop[ufunc.nin + output])

    return rule


def common_rule(operands: Sequence[Tensor]) -> Loop:
    """Every operand becomes their common dtype, as in `np.concatenate`."""
    given: list[Any] = [PYTHON_TYPES[o.dtype]() if o.weak else o.dtype for o in operands]
    common = dtypes.supported(np.result_type(*given))
    return Loop((common,) * len(operands), common)


def where_rule(operands: Sequence[Tensor]) -> Loop:
    # Given an array and not its dtype, NumPy widens bfloat16 and complex32 after a Python number.
    given = [PYTHON_TYPES[o.dtype]() if o.weak else np.empty(0, o.dtype) for o in operands[1:]]
    common = dtypes.supported(np.result_type(*given))
    return Loop((BOOL, common, common), common)


def special_rule(operands: Sequence[Tensor]) -> Loop:
    """`scipy.special`: float32 if that is all it is given, else float64.

    SciPy's own choice varies by version, and saved IR must not: the front end writes it as casts.
    """
    if dtypes.is_complex(common_rule(operands).output):
        raise TypeError
    dtype = F32 if all(operand.dtype == F32 for operand in operands) else F64
    return Loop((dtype,) * len(operands), dtype)


def part_rule(operands: Sequence[Tensor]) -> Loop:
    """A complex number gives one of its parts."""
    (whole,) = operands
    if not dtypes.is_complex(whole.dtype):
        raise TypeError
    return Loop((whole.dtype,), dtypes.real_of(whole.dtype))


def complex_rule(operands: Sequence[Tensor]) -> Loop:
    """Two parts of one dtype give a complex number."""
    real, imaginary = (operand.dtype for operand in operands)
    if real != imaginary or real not in (F16, F32, F64):
        raise TypeError
    return Loop((real, real), dtypes.complex_of(real))


def exact_rule(*loops: tuple[DType, ...]) -> TypeRule:
    """An op that converts nothing. Each loop lists its operands and then its result."""
    table = {loop[:-1]: loop[-1] for loop in loops}

    def rule(operands: Sequence[Tensor]) -> Loop:
        given = tuple(operand.dtype for operand in operands)
        if given not in table:
            raise TypeError
        return Loop(given, table[given])

    return rule


def stabilize(dtype: DType, operands: Sequence[Tensor], mode: Mode) -> DType:
    """What becomes of NumPy's `dtype` for an op on `operands`."""
    if mode.name == "numpy":
        return dtype
    arrays = [operand.dtype for operand in operands if not operand.weak]
    if dtypes.is_double(dtype) and not any(map(dtypes.is_double, arrays)):
        return dtypes.complex_of(mode.working) if dtype == C128 else mode.working
    if dtype == F16 and all(array.itemsize == 1 for array in arrays):
        return F32
    return dtype


def describe(operand: Tensor) -> str:
    return f"Python {PYTHON_TYPES[operand.dtype].__name__}" if operand.weak else operand.dtype.name


def resolve(name: str, rule: TypeRule, operands: Sequence[Tensor], mode: Mode) -> Loop:
    return _resolve(name, rule, tuple(Tensor(o.dtype, (), o.weak) for o in operands), mode)


@functools.lru_cache(maxsize=4096)
def _resolve(name: str, rule: TypeRule, operands: tuple[Tensor, ...], mode: Mode) -> Loop:
    try:
        loop = rule(operands)
    except TypeError:
        given = ", ".join(map(describe, operands))
        raise DTypeError(f"{name} is not defined for ({given}); convert with astype") from None
    inputs = tuple(stabilize(dtype, operands, mode) for dtype in loop.inputs)
    if mode.name == "strict":
        refuse_conversion(name, operands[1:] if rule is where_rule else operands, inputs[-1])
    return Loop(inputs, stabilize(loop.output, operands, mode))


def refuse_conversion(name: str, operands: Sequence[Tensor], wanted: DType) -> None:
    arrays = list(dict.fromkeys(operand.dtype for operand in operands if not operand.weak))
    if len(arrays) > 1 and name != "ldexp":  # its exponent is not converted to its mantissa's type
        raise DTypeError(
            f"{name} would convert between {' and '.join(dtype.name for dtype in arrays)}, "
            f'which promotion="strict" forbids; write .astype(np.{wanted.name})'
        )


def check_fits(number: object, dtype: DType) -> None:
    """NumPy refuses a Python int that the array's integer dtype cannot hold."""
    if isinstance(number, int) and dtypes.is_integer(dtype):
        limits = np.iinfo(dtype)
        if not limits.min <= number <= limits.max:
            raise RangeError(f"Python integer {number} is out of bounds for {dtype.name}")


@functools.cache
def where_wraps() -> bool:
    """Whether the installed `np.where` wraps a Python int that does not fit, or refuses it."""
    try:
        np.where(True, np.zeros(1, np.uint8), -1)
    except OverflowError:
        return False
    return True


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    """NumPy's rule. A named size matches only itself, and only the constant 1 stretches."""
    result: list[Index] = []
    for axis in range(-max(map(len, shapes)), 0):
        found = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(found) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise ArgumentError(f"shapes {listed} cannot be broadcast together")
        result.append(found.pop() if found else 1)
    return tuple(result)
