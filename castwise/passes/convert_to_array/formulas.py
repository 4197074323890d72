"""What each `arith` and `math` op computes, on operands of one shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, F32, I8, I32, I64, U8, U64, DType
from castwise.rewriting.builder import Value, fn

Formula: TypeAlias = Callable[..., Value]


def signed(x: Value) -> Value:
    """The i1 that is true counts as -1."""
    return -x.astype(I8) if x.dtype == BOOL else x


def unsigned(x: Value) -> Value:
    return x.astype(U8 if x.dtype == BOOL else dtypes.unsigned(x.dtype))


def truncated(x: Value, dtype: DType) -> Value:
    """The low bits of an integer."""
    return (x & 1) != 0 if dtype == BOOL and x.dtype != BOOL else x.astype(dtype)


def _reading(read: Callable[[Value], Value], formula: Formula) -> Formula:
    return lambda *operands: truncated(formula(*map(read, operands)), operands[0].dtype)


def _in_float32(formula: Formula) -> Formula:
    """For a function of several steps, whose 16-bit result is rounded once."""

    def widened(*operands: Value) -> Value:
        dtype = operands[0].dtype
        return formula(*(x.astype(dtypes.wide(x.dtype)) for x in operands)).astype(dtype)

    return widened


def _quotient(a: Value, b: Value) -> Value:
    """Truncates. The divisors for which C's division may trap never reach it."""
    quotient = fn.c_divide(a, fn.where((b == 0) | (b == -1), 1, b))
    return fn.where(b == 0, 0, fn.where(b == -1, -a, quotient))


def _ceiling_quotient(a: Value, b: Value) -> Value:
    return fn.floor_divide(a, b) + (fn.remainder(a, b) != 0).astype(a.dtype)


def _extreme(name: str) -> Formula:
    """IEEE 754's `maximum` or `minimum`: a NaN spreads, and -0.0 is less than 0.0."""

    def formula(a: Value, b: Value) -> Value:
        either = a.builder.apply(name, a, b)
        if a.constant or b.constant:
            return either
        negative, positive = (a, b) if name == "minimum" else (b, a)
        return fn.where(a == b, fn.where(fn.signbit(a), negative, positive), either)

    return formula


def _round(x: Value) -> Value:
    """Halves go away from zero."""
    whole = fn.trunc(x)
    return fn.where(abs(x - whole) >= 0.5, whole + fn.copysign(1, x), whole)


def _fma(a: Value, b: Value, c: Value) -> Value:
    if not dtypes.is_half(dtype := a.dtype):
        return fn.fma(a, b, c)
    a, b, c = (x.astype(F32) for x in (a, b, c))
    product, total = a * b, fn.fma(a, b, c)  # the product is exact
    kept = total - product
    lost = (product - (total - kept)) + (c - kept)
    # Rounded to odd, so that the rounding to 16 bits is the only one that counts.
    nudge = (abs(lost) > 0) & ((total.bitcast(I32) & 1) == 0)
    return fn.where(nudge, fn.nextafter(total, fn.copysign(float("inf"), lost)), total).astype(
        dtype
    )


def _float_to_integer_power(base: Value, exponent: Value) -> Value:
    """The sign comes from the integer, whose last bit a float may lose."""
    exponent = signed(exponent)
    size = fn.power(abs(base), exponent.astype(base.dtype))
    return fn.where((exponent & 1) != 0, fn.copysign(size, base), size)


def _integer_power(base: Value, exponent: Value) -> Value:
    inverse = fn.where(abs(base) == 1, fn.where((exponent & 1) != 0, base, 1), 0)
    return fn.where(exponent < 0, inverse, fn.power(base, fn.maximum(exponent, 0)))


def _leading_zeros(x: Value) -> Value:
    if x.dtype == BOOL:
        return ~x
    bits = unsigned(x)
    for step in range((8 * x.dtype.itemsize).bit_length() - 1):
        bits |= bits >> 2**step
    return fn.bitwise_count(~bits).astype(x.dtype)


def _trailing_zeros(x: Value) -> Value:
    if x.dtype == BOOL:
        return ~x
    return fn.bitwise_count(unsigned(~x & (x - 1))).astype(x.dtype)


def carrying_sum(a: Value, b: Value) -> list[Value]:
    total = FORMULAS["arith.addi"](a, b)
    return [total, unsigned(total) < unsigned(a)]


def whole_product(a: Value, b: Value, read: Callable[[Value], Value]) -> list[Value]:
    """The low and the high half."""
    low = FORMULAS["arith.muli"](a, b)
    if a.dtype == I64:
        high = fn.multiply_high(a.astype(U64), b.astype(U64)).astype(I64)
        if read is signed:
            high = high - fn.where(a < 0, b, 0) - fn.where(b < 0, a, 0)
        return [low, high]
    width = 1 if a.dtype == BOOL else 8 * a.dtype.itemsize
    return [low, truncated((read(a).astype(I64) * read(b).astype(I64)) >> width, a.dtype)]


_SIGNED: dict[str, Formula] = {
    "arith.addi": fn.add,
    "arith.subi": fn.subtract,
    "arith.muli": fn.multiply,
    "arith.divsi": _quotient,
    "arith.floordivsi": fn.floor_divide,
    "arith.ceildivsi": _ceiling_quotient,
    "arith.remsi": fn.fmod,
    "arith.minsi": fn.minimum,
    "arith.maxsi": fn.maximum,
    "arith.shli": fn.left_shift,
    "arith.shrsi": fn.right_shift,
    "math.absi": fn.absolute,
    "math.ipowi": _integer_power,
}
_UNSIGNED: dict[str, Formula] = {
    "arith.divui": fn.floor_divide,
    "arith.ceildivui": _ceiling_quotient,
    "arith.remui": fn.remainder,
    "arith.minui": fn.minimum,
    "arith.maxui": fn.maximum,
    "arith.shrui": fn.right_shift,
    "math.ctpop": fn.bitwise_count,
}
_SAME_NAME = """
    cbrt ceil copysign cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh
    trunc
"""
_INVERSES = ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh")

FORMULAS: dict[str, Formula] = {
    **{name: _reading(signed, formula) for name, formula in _SIGNED.items()},
    **{name: _reading(unsigned, formula) for name, formula in _UNSIGNED.items()},
    **{f"math.{name}": getattr(fn, name) for name in _SAME_NAME.split()},
    **{f"math.{name}": getattr(fn, f"arc{name[1:]}") for name in _INVERSES},
    "arith.andi": fn.bitwise_and,
    "arith.ori": fn.bitwise_or,
    "arith.xori": fn.bitwise_xor,
    "arith.addf": fn.add,
    "arith.subf": fn.subtract,
    "arith.mulf": fn.multiply,
    "arith.divf": fn.divide,
    "arith.negf": fn.negative,
    "arith.maximumf": _extreme("maximum"),
    "arith.minimumf": _extreme("minimum"),
    "arith.maxnumf": fn.fmax,
    "arith.minnumf": fn.fmin,
    "arith.select": fn.where,
    "math.absf": fn.absolute,
    "math.ctlz": _leading_zeros,
    "math.cttz": _trailing_zeros,
    "math.erf": _in_float32(fn.erf),
    "math.fma": _fma,
    "math.fpowi": _in_float32(_float_to_integer_power),
    "math.powf": fn.power,
    "math.round": _round,
    "math.roundeven": fn.rint,
    "math.rsqrt": _in_float32(lambda x: 1 / fn.sqrt(x)),
}
"""The ops whose one result has the dtype of their operands."""


def _from_float(x: Value, dtype: DType, read: Callable[[DType], DType]) -> Value:
    return truncated(x.astype(read(dtype)), dtype)


CASTS: dict[str, Callable[[Value, DType], Value]] = {
    "arith.bitcast": Value.bitcast,
    "arith.extf": Value.astype,
    "arith.truncf": Value.astype,
    "arith.trunci": truncated,
    "arith.extsi": lambda x, dtype: signed(x).astype(dtype),
    "arith.extui": lambda x, dtype: unsigned(x).astype(dtype),
    "arith.index_cast": lambda x, dtype: truncated(signed(x), dtype),
    "arith.sitofp": lambda x, dtype: signed(x).astype(dtype),
    "arith.uitofp": lambda x, dtype: unsigned(x).astype(dtype),
    "arith.fptosi": lambda x, dtype: _from_float(x, dtype, dtypes.signed),
    "arith.fptoui": lambda x, dtype: _from_float(x, dtype, dtypes.unsigned),
}


def _comparing(read: Callable[[Value], Value], compare: Formula) -> Formula:
    return lambda a, b: compare(read(a), read(b))


def _negated(compare: Formula) -> Formula:
    return lambda a, b: ~compare(a, b)


def _apart(a: Value, b: Value) -> Value:
    return (a < b) | (a > b)


def _unordered(a: Value, b: Value) -> Value:
    return fn.isnan(a) | fn.isnan(b)


def _never(a: Value, b: Value) -> Value:
    return a.builder.constant(False, BOOL, a.shape)


_ORDERS = (fn.less, fn.less_equal, fn.greater, fn.greater_equal)

PREDICATES: dict[str, tuple[Formula, ...]] = {
    "arith.cmpi": (
        *(fn.equal, fn.not_equal),  # eq, ne
        *(_comparing(signed, order) for order in _ORDERS),  # slt, sle, sgt, sge
        *(_comparing(unsigned, order) for order in _ORDERS),  # ult, ule, ugt, uge
    ),
    "arith.cmpf": (
        *(_never, fn.equal, fn.greater, fn.greater_equal),  # false, oeq, ogt, oge
        *(fn.less, fn.less_equal, _apart, _negated(_unordered)),  # olt, ole, one, ord
        *map(_negated, (_apart, fn.less_equal, fn.less)),  # ueq, ugt, uge
        *map(_negated, (fn.greater_equal, fn.greater)),  # ult, ule
        *(fn.not_equal, _unordered, _negated(_never)),  # une, uno, true
    ),
}
"""By the number that MLIR gives each."""
