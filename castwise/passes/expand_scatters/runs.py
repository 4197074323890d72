"""By a stable sort of the indices, which brings each place's items together in a run.

It takes any op, and costs nothing for the places that no index names.
"""

from __future__ import annotations

import dataclasses

from castwise.dialects import array
from castwise.ir import dtypes
from castwise.ir.dtypes import I32, I64
from castwise.ir.types import Tensor
from castwise.passes.expand_scatters.scatter import Scatter
from castwise.rewriting.builder import Value, fn


def expand(given: Scatter) -> Value:
    """The last item of each run goes to its place, with the run's total."""
    out, axis, shape = given.out, given.axis, given.indices.shape
    dtype = I32 if given.sizes.fits_int32(given.length) else I64
    beyond, wide = out.index(given.length, I64, shape), given.indices.astype(I64)
    keys = fn.where((wide >= 0) & (wide < beyond), wide, beyond).astype(dtype)
    order = out.argsort(keys, axis, bits=array.bits_below(given.length + 1, given.sizes))
    keys = out.gather(keys, order, axis)
    values = out.gather(given.values, out.broadcast(order, given.values.shape), axis)
    following = given.positions(shape) + 1
    ends = following == out.index(given.count, following.dtype, shape)
    is_last = ends | (out.gather(keys, following, axis) != keys)
    scatter = dataclasses.replace(given, values=values, indices=keys)
    if given.kind == array.REPLACE:
        return scatter.at_once(is_last)
    totals = _running_totals(scatter, values.astype(dtypes.wide(values.dtype)))

    def join(old: Value, total: Value) -> list[Value]:
        return [scatter.join(old.astype(total.dtype), total)[0].astype(old.dtype)]

    last = dataclasses.replace(scatter, indices=fn.where(is_last, keys, -1))
    return last.put([given.base], [totals], join, unique=True)[0]


def _running_totals(scatter: Scatter, values: Value) -> Value:
    """Since the keys rise, the larger of two is the later, and the join need not know the order."""
    out, keys = scatter.out, scatter.out.broadcast(scatter.indices, values.shape)

    def join(key_a: Value, a: Value, key_b: Value, b: Value) -> list[Value]:
        later = fn.where(key_a < key_b, b, a)
        return [fn.maximum(key_a, key_b), fn.where(key_a == key_b, scatter.join(a, b)[0], later)]

    nothing = array.neutral_of(scatter.kind, values.dtype)
    starts = [out.constant(-1, keys.dtype), out.constant(nothing, values.dtype)]
    body = out.region([Tensor(each.dtype) for each in starts] * 2, join, closed=True)
    fields = {"axes": (scatter.axis,), "running": True, "unordered": True}
    types = [keys.type, values.type]
    return out.emit(array.FoldOp, [keys, values, *starts], types, (body,), **fields)[1]
