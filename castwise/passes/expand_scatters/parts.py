"""On a CPU: each thread takes a fixed part of the items, in order, into a table of its own."""

from __future__ import annotations

import dataclasses

from castwise.dialects import array
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import F32
from castwise.ir.extents import Index, axis_symbols
from castwise.ir.index_maps import replaced
from castwise.passes.expand_scatters.scatter import Scatter
from castwise.rewriting.builder import Value, fn

_MANY_ITEMS = 2**16
_PARTS = ((8, 64), (2, 8))
"""How many parts there are, if the items outnumber the places so many times."""
_MANY_LINES = 8
_LONG_SUM = 1024
"""From so many items on, a float32 sum carries what its roundings lose."""


def expand(given: Scatter) -> Value:
    scatter = given.widened()
    parts = _count_parts(scatter)
    result = _in_parts(scatter, parts) if parts > 1 else _in_order(scatter)
    return result.astype(given.base.dtype)


def _count_parts(scatter: Scatter) -> int:
    sizes, count = scatter.sizes, scatter.count
    lines = extents.product(replaced(scatter.indices.shape, scatter.axis))
    elements = extents.product(scatter.values.shape)
    is_product = scatter.kind == "multiply" and dtypes.is_complex(scatter.base.dtype)
    if scatter.kind in (array.REPLACE, "hypot", "gcd") or is_product:
        return 1  # a place that no index names would change, if it were joined with an identity
    if sizes.moves(scatter.length):
        return 1
    if not sizes.exceeds(elements, _MANY_ITEMS) or sizes.exceeds(lines, _MANY_LINES - 1):
        return 1
    fitting = (n for n, ratio in _PARTS if sizes.exceeds(count - ratio * scatter.length, 0))
    return next(fitting, 1)


def _compensated(total: Value, lost: Value, item: Value, _: Value) -> list[Value]:
    """Kahan's sum, with Knuth's exact remainder."""
    item = item + lost
    after = total + item
    taken = after - total
    lost = (total - (after - taken)) + (item - taken)
    # Either zero becomes -0.0, which changes no sum. A test for it would often be mispredicted.
    return [after, -(0 - fn.where(fn.isfinite(lost), lost, 0))]


def _in_order(scatter: Scatter) -> Value:
    base, values = scatter.base, scatter.values
    sums = scatter.kind == "add" and dtypes.real_of(base.dtype) == F32
    if not sums or not scatter.sizes.exceeds(scatter.count, _LONG_SUM):
        return scatter.in_order()
    return scatter.put([base, -base.like(0)], [values, values.like(0)], _compensated)[0]


def _in_parts(scatter: Scatter, parts: int) -> Value:
    """The few items that are left over follow at the end."""
    out, axis, base = scatter.out, scatter.axis, scatter.base
    each: Index = scatter.count // parts

    def cut(items: Value) -> Value:
        shape = replaced(items.shape, axis, each)
        part, *at = axis_symbols(len(shape) + 1)
        return out.view(items, replaced(at, axis, part * each + at[axis]), (parts, *shape))

    def rest(items: Value) -> Value:
        at, shape = axis_symbols(len(items.shape)), items.shape
        moved = replaced(at, axis, parts * each + at[axis])
        return out.view(items, moved, replaced(shape, axis, scatter.count % parts))

    last = dataclasses.replace(scatter, values=rest(scatter.values), indices=rest(scatter.indices))
    nothing = out.constant(array.neutral_of(scatter.kind, base.dtype), base.dtype, base.shape)
    tables = dataclasses.replace(
        scatter,
        base=out.broadcast(nothing, (parts, *base.shape)),
        values=cut(scatter.values),
        indices=cut(scatter.indices),
        axis=axis + 1,
    )
    filled, at = _in_order(tables), axis_symbols(len(base.shape))
    totals = [out.view(filled, (k, *at), base.shape) for k in range(parts)]
    while totals[1:]:
        totals = [scatter.join(a, b)[0] for a, b in zip(totals[::2], totals[1::2])]
    return last.on(scatter.join(base, totals[0])[0], last.values).in_order()
