"""The derivatives of the `array` ops that are not elementwise: views, reductions, scans.

A rule takes the op, a cotangent `g` for each result, the results and the operands. It gives a
cotangent or None for each operand. Rules emit only ops that have rules themselves, so they can be
differentiated again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from castwise.dialects import array
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index, Shape, axis_symbols
from castwise.ir.index_maps import replaced
from castwise.ir.op import Op
from castwise.passes.differentiate import indexed, sorts, sparse, transforms
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.derivatives import slopes
from castwise.rewriting.derivatives.slopes import nonzero


def spread(value: Value, axes: Sequence[int], shape: Shape) -> Value:
    """`value`, repeated along the `axes` of `shape`, which it lacks."""
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return value.builder.broadcast(value.builder.reshape(value, kept), shape)


def _total(value: Value, axes: Sequence[int]) -> Value:
    return spread(value.builder.reduce("add", value, axes), axes, value.shape)


def _sum_to(value: Value, shape: Shape) -> Value:
    """The transpose of a broadcast from `shape`."""
    padded = (1,) * (len(value.shape) - len(shape)) + shape
    axes = [axis for axis, extent in enumerate(value.shape) if padded[axis] != extent]
    return value.builder.reshape(value.builder.reduce("add", value, axes), shape)


def _positions(value: Value, axis: int) -> Value:
    return value.builder.index(extents.symbol(f"d{axis}"), I64, value.shape)


def _flip(value: Value, axis: int) -> Value:
    at = axis_symbols(len(value.shape))
    return value.builder.view(
        value, replaced(at, axis, value.shape[axis] - 1 - at[axis]), value.shape
    )


def _prefixes(kind: str, value: Value, axis: int) -> Value:
    return value.builder.one(array.ScanOp, (value,), value.type, kind=kind, axis=axis)


def _suffixes(kind: str, value: Value, axis: int) -> Value:
    return _flip(_prefixes(kind, _flip(value, axis), axis), axis)


def _shifted(value: Value, axis: int, fill: Value) -> Value:
    """`value` moved one place up along `axis`, with `fill` in the first place."""
    builder, at = value.builder, axis_symbols(len(value.shape))
    longer = replaced(value.shape, axis, value.shape[axis] + 1)
    padded = builder.update(
        builder.broadcast(fill, longer), value, replaced(at, axis, at[axis] + 1)
    )
    return builder.view(padded, at, value.shape)


def _cast(op: array.CastOp, g: Value, result: Value, x: Value) -> list[Value]:
    if dtypes.is_complex(g.dtype) and not dtypes.is_complex(x.dtype):
        g = fn.real(g)
    return [g.astype(x.dtype)]


def summed_over_copies(op: array.ViewOp, g: Value) -> Value:
    """`g`, summed to an extent of 1 along each axis on which the view only repeats its source."""
    read, position = extents.names(*op.at.data), axis_symbols(len(g.shape))
    return _sum_to(g, tuple(e if str(d) in read else 1 for d, e in zip(position, g.shape)))


def _view(op: array.ViewOp, g: Value, result: Value, x: Value) -> list[Value]:
    """Writes `g` back where it was read from.

    An update may not write an element twice. So each axis along which windows overlap gets an axis
    of its own in the target, and a sum over those axes follows.
    """
    builder, position, g = g.builder, axis_symbols(len(g.shape)), summed_over_copies(op, g)

    def length(axis: int) -> tuple[bool, int]:
        extent = g.shape[axis]
        return (False, extent) if isinstance(extent, int) else (True, -axis)

    apart: list[int] = []
    for index in op.at.data:
        steps = {axis: extents.coefficient(index, str(d)) for axis, d in enumerate(position)}
        moving = [
            a for a, step in steps.items() if step != 0 and g.shape[a] != 1 and a not in apart
        ]
        solved = max((a for a in moving if isinstance(steps[a], int)), key=length, default=None)
        apart += [axis for axis in moving if axis != solved]
    target = builder.constant(0, g.dtype, (*(g.shape[axis] for axis in apart), *x.shape))
    written = builder.update(target, g, (*(position[axis] for axis in apart), *op.at.data))
    return [builder.reduce("add", written, range(len(apart)))]


def _update(op: array.UpdateOp, g: Value, result: Value, base: Value, part: Value) -> list[Value]:
    written = g.builder.view(g, op.at.data, part.shape)  # read before an update in place clears it
    return [g.builder.update(g, part.like(0), op.at.data), written]


def _extend(op: array.ExtendOp, g: Value, result: Value, x: Value) -> list[Value]:
    """Each margin is added to the elements that it is a copy of."""
    builder, axis, start, mode = g.builder, op.axis.data, op.start.data, op.mode.data
    if op.rolls:
        return [builder.one(array.ExtendOp, (g,), g.type, axis=axis, start=-start, mode=mode)]
    at, length = axis_symbols(len(x.shape)), x.shape[axis]

    def part(first: Index, count: Index) -> Value:
        shape = replaced(x.shape, axis, count)
        return builder.view(g, replaced(at, axis, at[axis] + first), shape)

    total = part(start, length)
    for side, (first, count) in enumerate(zip((0, start + length), op.margins)):
        if count == 0:
            continue
        margin = part(first, count)
        if mode == "edge":
            margin = _sum_to(margin, replaced(x.shape, axis, 1))
        place = op.beyond(at[axis] + first - start, side)
        total = total + builder.update(x.like(0), margin, replaced(at, axis, place))
    return [total]


def _interleave(op: array.InterleaveOp, g: Value, result: Value, *parts: Value) -> list[Value]:
    at = axis_symbols(len(parts[0].shape))
    return [g.builder.view(g, (*at, k), part.shape) for k, part in enumerate(parts)]


def _product_of_others(x: Value, axes: Sequence[int]) -> Value:
    """What comes before each element, times what comes after. No zero is divided by."""
    others, one = x.like(1), x.builder.constant(1, x.dtype)
    for axis in axes:
        before = _prefixes("multiply", _shifted(x, axis, one), axis)
        after = _flip(_prefixes("multiply", _shifted(_flip(x, axis), axis, one), axis), axis)
        others = others * x.builder.broadcast(before * after, others.shape)
        x = x.builder.reshape(x.builder.reduce("multiply", x, [axis]), replaced(x.shape, axis, 1))
    return others


def _centred(x: Value, axes: Sequence[int]) -> Value:
    count = x.builder.index(extents.product(x.shape[axis] for axis in axes), I64, x.shape)
    return x - _total(x, axes) / count.astype(x.dtype)


def _common_factor(kind: str, weights: Value, axes: Sequence[int]) -> Value:
    """What the weights are divided by."""
    if kind == "hypot":
        return nonzero(weights.builder.reduce("hypot", weights, axes))
    return weights.builder.reduce("add", weights, axes)


def _reduce(op: array.ReduceOp, g: Value, result: Value, x: Value) -> list[Value]:
    g, result = (spread(value, op.axes.data, x.shape) for value in (g, result))
    if op.kind.data == "add":
        return [g]
    if op.kind.data == "multiply":
        return [g * _product_of_others(x, op.axes.data)]
    if op.kind.data == "deviation":
        # The second centring removes the rounding error of a large mean.
        return [2 * g * _centred(_centred(x, op.axes.data), op.axes.data)]
    if op.kind.data in slopes.EXTREMES:
        ties = _total((x == result).astype(x.dtype), op.axes.data)
        return [fn.where(x == result, g / ties, 0)]
    kind, axes = op.kind.data, op.axes.data
    top = spread(x.builder.reduce("maximum", slopes.size_in(kind, x), axes), axes, x.shape)
    weights = slopes.weight_in(kind, x, top)
    return [g * (weights / spread(_common_factor(kind, weights, axes), axes, x.shape))]


def _contract(op: array.ContractOp, g: Value, result: Value, x: Value, y: Value) -> list[Value]:
    def towards(own: Sequence[int], other: Value, labels: Sequence[int]) -> Value:
        kept = range(len(g.shape))
        order = [*own, *(label for label in kept if label not in own)]
        left, right = ([order.index(label) for label in each] for each in (kept, labels))
        return g.builder.contract(g, left, other, right, len(own))

    return [towards(op.left.data, y, op.right.data), towards(op.right.data, x, op.left.data)]


def _running_product(g: Value, result: Value, x: Value, axis: int) -> Value:
    """Divides each element out of the later products, and leaves a zero out instead.

    The second zero has no slope, but that slope moves with the first zero.
    """
    zero = x == 0
    rank = fn.where(zero, _prefixes("add", zero.astype(I64), axis), 0)

    def without(zeros: int) -> Value:
        products = _prefixes("multiply", fn.where(zero & (rank <= zeros), 1, x), axis)
        return _suffixes("add", g * products, axis)

    first = _total(fn.where(rank == 1, x, 0), [axis])
    at_zero = fn.where(rank == 1, without(1), fn.where(rank == 2, first * without(2), 0))
    return fn.where(zero, at_zero, _suffixes("add", g * result, axis) / nonzero(x))


def _running_extreme(g: Value, result: Value, x: Value, axis: int) -> Value:
    """A record holder takes the cotangents from its place up to the next record."""
    builder, record = g.builder, x == result
    end = builder.index(x.shape[axis], I64)
    ends = builder.broadcast(end, x.shape)
    records = _flip(fn.where(record, _positions(x, axis), ends), axis)
    following = _flip(_prefixes("minimum", _shifted(records, axis, end), axis), axis)

    def between(rest: Value) -> Value:
        return rest - fn.where(following < ends, builder.gather(rest, following, axis), 0)

    # Large cotangents further on would swamp the difference. So what the sums lose is summed too.
    rest = _suffixes("add", g, axis)
    after = _flip(_shifted(_flip(rest, axis), axis, builder.constant(0, g.dtype)), axis)
    lost = _suffixes("add", fn.where(fn.isfinite(rest), g - (rest - after), 0), axis)
    return fn.where(record, between(rest) + between(lost), 0)


def _running_shares(kind: str, g: Value, x: Value, axis: int) -> Value:
    """For `hypot` and `logaddexp`: each element has a share in every prefix that holds it."""
    square = replaced(x.shape, axis, x.shape[axis], x.shape[axis])
    tops = _prefixes("maximum", slopes.size_in(kind, x), axis)

    def weights(element_axis: int, prefix_axis: int) -> tuple[Value, Value]:
        element, top = spread(x, [prefix_axis], square), spread(tops, [element_axis], square)
        held = _positions(top, element_axis) <= _positions(top, prefix_axis)
        return held, slopes.weight_in(kind, element, top)

    # The square is computed for each of its two sums, and so is never stored.
    factors = _common_factor(kind, fn.where(*weights(axis + 1, axis), 0), [axis + 1])
    held, each = weights(axis, axis + 1)
    shares = spread(g / factors, [axis], square) * each
    return g.builder.reduce("add", fn.where(held, shares, 0), [axis + 1])


def _scan(op: array.ScanOp, g: Value, result: Value, x: Value) -> list[Value]:
    axis = op.axis.data
    if op.kind.data == "add":
        return [_suffixes("add", g, axis)]
    if op.kind.data == "multiply":
        return [_running_product(g, result, x, axis)]
    if op.kind.data in slopes.EXTREMES:
        return [_running_extreme(g, result, x, axis)]
    return [_running_shares(op.kind.data, g, x, axis)]


ADJOINTS: dict[type[Op], Callable[..., Sequence[Value | None]]] = {
    array.WatchOp: lambda op, g, result, x: [g],
    array.AttachOp: lambda op, g, result, x, *model: [None, g][: len(op.operands)],
    array.ShortcutOp: lambda op, g, result, x, *others: [g, *(None for _ in others)],
    array.CastOp: _cast,
    array.BitcastOp: lambda op, g, result, x: [None],
    array.DrawOp: lambda op, g, result, state, parameter: [None, None],
    array.BroadcastOp: lambda op, g, result, x: [_sum_to(g, x.shape)],
    array.ReshapeOp: lambda op, g, result, x: [g.builder.reshape(g, x.shape)],
    array.ViewOp: _view,
    array.UpdateOp: _update,
    array.ExtendOp: _extend,
    array.InterleaveOp: _interleave,
    array.GatherOp: indexed.gather,
    array.ScatterOp: indexed.scatter,
    array.ReduceOp: _reduce,
    array.ContractOp: _contract,
    array.ScanOp: _scan,
    array.FftOp: transforms.fft,
    array.SortOp: sorts.sort,
    array.SparseProductOp: sparse.product,
}
