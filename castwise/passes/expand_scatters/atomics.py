"""On a GPU: by atomic ops on integers, whose result does not depend on their order."""

from __future__ import annotations

from castwise.dialects import array
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, F32, F64, I32, I64, U32, U64
from castwise.passes.expand_scatters import fixed_point
from castwise.passes.expand_scatters.scatter import Scatter
from castwise.rewriting.builder import Value, fn

_ON_BOOLS = {
    **dict.fromkeys(("add", "maximum", "fmax", "logical_or", "bitwise_or"), "bitwise_or"),
    **dict.fromkeys(("multiply", "minimum", "fmin", "logical_and", "bitwise_and"), "bitwise_and"),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), "bitwise_xor"),
}
_ORDERS = {"maximum": "maximum", "fmax": "maximum", "minimum": "minimum", "fmin": "minimum"}


def in_place(scatter: Scatter) -> Value | None:
    """If the device has the very op."""
    kind, dtype = _ORDERS.get(scatter.kind, scatter.kind), scatter.base.dtype
    if dtype not in array.ATOMICS.get(kind, ()):
        return None
    return scatter.atomically(kind, [scatter.base], [scatter.values])[0]


def by_totals(given: Scatter, has_double: bool) -> Value | None:
    """With a pass over the base. None for an op that integers cannot stand in for."""
    if not given.sizes.fits_int32(given.count):
        return None
    if given.kind == array.REPLACE:
        order = given.positions(given.indices.shape)
        return given.at_once(given.read(given.totals("maximum", [order], -1)[0]) == order)
    scatter, dtype = given.widened(), dtypes.wide(given.base.dtype)
    totals: Value | None
    if dtypes.is_inexact(dtype) and scatter.kind == "add":
        totals = fixed_point.sums(scatter)
    elif dtype == F32 or (dtype == F64 and has_double):
        totals = _float_extremes(scatter) if scatter.kind in _ORDERS else None
    else:
        totals = None if dtypes.is_inexact(dtype) else _of_integers(scatter)
    return (
        None if totals is None else scatter.join(scatter.base, totals)[0].astype(given.base.dtype)
    )


def counts(scatter: Scatter) -> Value | None:
    """If it adds one 64-bit number again and again: 32 bits are enough to count how often."""
    number, dtype = scatter.values.constant, scatter.base.dtype
    if scatter.kind != "add" or number is None or dtype not in (I64, U64):
        return None
    if not scatter.sizes.fits_int32(scatter.count):
        return None
    (found,) = scatter.totals("add", [scatter.out.constant(1, I32, scatter.indices.shape)])
    return scatter.base + scatter.out.broadcast(found, scatter.base.shape).astype(dtype) * number


def _of_integers(scatter: Scatter) -> Value | None:
    values, dtype = scatter.values, scatter.values.dtype
    kind = _ON_BOOLS[scatter.kind] if dtype == BOOL else _ORDERS.get(scatter.kind, scatter.kind)
    if kind not in array.ATOMICS:
        return None
    if dtype.itemsize < 8:
        start = int(array.identity_of(kind, dtype).real)
        wide = values.astype(U32 if dtype == U32 else I32)
        return scatter.totals(kind, [wide], start)[0].astype(dtype)
    if kind == "add":
        return scatter.totals(kind, [values.bitcast(I64)])[0].bitcast(dtype)
    high, low = (values >> 32).astype(U32 if dtype == U64 else I32), values.astype(U32)
    if kind in _ORDERS:  # the low words of those whose high word has won
        (highs,), neutral = scatter.totals(kind, [high]), array.identity_of(kind, U32)
        (lows,) = scatter.totals(kind, [fn.where(high == scatter.read(highs), low, neutral)])
    else:
        highs, lows = scatter.totals(kind, [high.bitcast(U32), low])
    return ((highs.astype(U64) << 32) | lows.astype(U64)).bitcast(dtype)


def _float_extremes(scatter: Scatter) -> Value:
    """As integers that are ordered like the floats. A NaN lies beyond an infinity."""
    values, kind = scatter.values, _ORDERS[scatter.kind]
    dtype, bits = (I32, 32) if values.dtype == F32 else (I64, 64)
    highest = (1 << bits - 1) - 1

    def ordered(word: Value) -> Value:
        return word ^ ((word >> (bits - 1)) & highest)

    keys = ordered(values.bitcast(dtype))
    on_top = (kind == "maximum") == (scatter.kind == kind)
    keys = fn.where(fn.isnan(values), highest if on_top else ~highest, keys)
    found = _of_integers(scatter.on(scatter.base, keys))
    assert found is not None
    untouched = found == array.identity_of(kind, dtype)
    neutral = array.identity_of(scatter.kind, values.dtype)
    return fn.where(untouched, neutral, ordered(found).bitcast(values.dtype))
