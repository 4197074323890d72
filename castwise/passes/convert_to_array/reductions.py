"""Recognises the bodies that only combine terms in a way that has no order, and reduces those."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from castwise.dialects import array
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Shape
from castwise.passes.convert_to_array.emitter import Emitter
from castwise.passes.convert_to_array.formulas import FORMULAS, unsigned
from castwise.rewriting.builder import Value, fn

KINDS = {
    **dict.fromkeys(("arith.addf", "arith.addi", "arith.subf", "arith.subi"), "add"),
    **dict.fromkeys(("arith.mulf", "arith.muli"), "multiply"),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi", "arith.maxui"), "maximum"),
    **dict.fromkeys(("arith.minimumf", "arith.minsi", "arith.minui"), "minimum"),
    **{"arith.maxnumf": "fmax", "arith.minnumf": "fmin"},
    **{"arith.andi": "bitwise_and", "arith.ori": "bitwise_or", "arith.xori": "bitwise_xor"},
}
"""For each op that may join a total with a term, the kind of `array.reduce` that joins terms."""
_KINDS_ON_BITS = {
    **dict.fromkeys(("arith.andi", "arith.muli", "arith.maxsi", "arith.minui"), "bitwise_and"),
    **dict.fromkeys(("arith.ori", "arith.maxui", "arith.minsi"), "bitwise_or"),
    **dict.fromkeys(("arith.xori", "arith.addi", "arith.subi"), "bitwise_xor"),
}
"""The same for i1. Read as signed, true is -1 and so the lesser."""


def combiner_of(block: Block, total: SSAValue, yielded: SSAValue) -> Operation | None:
    """The op that joins `total` with a term to give `yielded`, if nothing else sees either.

    `math.fma` counts as a sum, of the product of its first two operands.
    """
    op = yielded.owner
    if not isinstance(op, Operation) or op.parent is not block:
        return None
    if not (total.has_one_use() and yielded.has_one_use()):
        return None
    if op.name == "math.fma":
        return op if op.operands[2] is total else None
    sides = op.operands[:1] if op.name.startswith("arith.sub") else op.operands
    return op if op.name in KINDS and total in sides else None


def _axes_of(emitter: Emitter, value: Value, axes: Sequence[int]) -> Value:
    """With only these axes. The others have an extent of 1."""
    here = dict(zip(axes, extents.axis_symbols(len(axes))))
    at = [here.get(axis, 0) for axis in range(len(value.shape))]
    return emitter.view(value, at, tuple(value.shape[axis] for axis in axes))


def with_axes(emitter: Emitter, value: Value, axes: Sequence[int], rank: int) -> Value:
    """Undoes `_axes_of`."""
    here, lengths = extents.axis_symbols(rank), dict(zip(axes, value.shape))
    shape = tuple(lengths.get(axis, 1) for axis in range(rank))
    return emitter.view(value, [here[axis] for axis in axes], shape)


def _factors(emitter: Emitter, term: Value, summed: Sequence[int]) -> list[Value]:
    """The two factors of `term`, if it is a product and both vary along each summed axis."""
    if not isinstance(op := term.ssa.owner, array.OP_CLASSES["multiply"]):
        return []
    sources = (x.owner.source if isinstance(x.owner, array.BroadcastOp) else x for x in op.operands)
    factors = [Value(emitter, each) for each in sources]
    vary = all(x.shape and x.shape[axis] != 1 for x in factors for axis in summed)
    return factors if vary else []


def _contracted(
    emitter: Emitter, factors: Sequence[Value], kept: Sequence[int], summed: Sequence[int]
) -> Value:
    order, sides = [*kept, *summed], []
    for factor in factors:
        axes = [axis for axis, extent in enumerate(factor.shape) if extent != 1]
        wide = _axes_of(emitter, factor, axes).astype(dtypes.wide(factor.dtype))
        sides.append((wide, [order.index(axis) for axis in axes]))
    return emitter.contract(*sides[0], *sides[1], len(kept))


def reduced(
    emitter: Emitter, name: str, start: Value, term: Value, shape: Shape, axes: Sequence[int]
) -> Value:
    """`start`, joined by the op `name` with `term` at all the points of `shape` along `axes`.

    `start` and the result have an extent of 1 there. 16-bit floats are joined in float32.
    """
    dtype, rank = start.dtype, len(shape)
    kind = (_KINDS_ON_BITS if dtype == BOOL else KINDS)[name]
    summed = [axis for axis in axes if shape[axis] != 1]
    kept = [axis for axis in range(rank) if axis not in axes and shape[axis] != 1]
    factors = _factors(emitter, term, summed) if kind == "add" and summed else []
    if factors and term.shape == shape:
        total = _contracted(emitter, factors, kept, summed)
    else:
        terms = _axes_of(emitter, emitter.broadcast(term, shape), sorted([*kept, *summed]))
        if dtypes.is_float(dtype):
            terms = terms.astype(dtypes.wide(dtype))
        elif dtype != BOOL:
            terms = unsigned(terms) if name.endswith("ui") else terms
        along = [k for k, axis in enumerate(sorted([*kept, *summed])) if axis in summed]
        total = emitter.reduce(kind, terms, along)
        if name in ("arith.maximumf", "arith.minimumf"):
            total = _with_zeros_ordered(emitter, kind, total, terms, along)
        total = total if dtypes.is_float(dtype) else total.astype(dtype)
    first = emitter.broadcast(start, tuple(1 if k in axes else n for k, n in enumerate(shape)))
    first = _axes_of(emitter, first, kept).astype(total.dtype)
    return with_axes(emitter, FORMULAS[name](first, total).astype(dtype), kept, rank)


def _with_zeros_ordered(
    emitter: Emitter, kind: str, total: Value, terms: Value, axes: Sequence[int]
) -> Value:
    """`array.reduce` may give either zero, but to MLIR -0.0 is the lesser."""
    quantifier = "logical_and" if kind == "maximum" else "logical_or"
    negative = emitter.reduce(quantifier, fn.signbit(terms), axes)
    return fn.where(total == 0, fn.where(negative, total.like(-0.0), 0.0), total)
