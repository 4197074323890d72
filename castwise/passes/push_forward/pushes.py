"""Takes tangents forward through one op that has no region.

No slope is stated here. An elementwise op's comes from the table that reverse mode uses. An op that
is linear in an operand is applied to its tangent. Any other gets the transpose of its own adjoint.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, TypeAlias

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import I32, I64
from castwise.ir.interfaces import Copying
from castwise.ir.op import Op
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Builder, Value, fn
from castwise.rewriting.derivatives import slopes
from castwise.rewriting.derivatives.elementwise import (
    DERIVATIVES,
    has_finite_slopes,
    is_sinc,
    keeping_zeros,
    widened,
)

Tangents: TypeAlias = Sequence[Value | None]
"""One for each operand, or None if that stands still."""

_ONLY_LINEAR_OVER_REALS = ("real", "imag", "complex", "conjugate", "where")
_NOT_HOLOMORPHIC = ("absolute", "sign")


def _sum(terms: Iterable[Value | None]) -> Value | None:
    found = [term for term in terms if term is not None]
    return functools.reduce(operator.add, found) if found else None


def _or_zeros(values: Sequence[Value], tangents: Tangents) -> list[Value]:
    """The tangent for each float, and each index or condition as it is."""
    return [
        value if not dtypes.is_inexact(value.dtype) else value.like(0) if t is None else t
        for value, t in zip(values, tangents)
    ]


def _again(op: Op, operands: Sequence[Value]) -> Value:
    tensor = Tensor(dtypes.wide(op.type.dtype), op.type.shape)
    return operands[0].builder.one(type(op), operands, tensor, **op.settings)


def _linear(op: Op, values: Sequence[Value], tangents: Tangents) -> Value:
    return _again(op, _or_zeros(values, tangents))


def _bilinear(op: Op, values: Sequence[Value], tangents: Tangents) -> Value | None:
    moving = ((k, t) for k, t in enumerate(tangents) if t is not None)
    return _sum(_again(op, [*values[:k], t, *values[k + 1 :]]) for k, t in moving)


def _watched(value: Value, tag: int) -> Value:
    return value.builder.one(array.WatchOp, [value], value.type, tag=tag)


def transposed(
    builder: Builder,
    adjoint: Callable[[Sequence[Value]], Sequence[Value]],
    results: Sequence[Tensor],
    tangents: Tangents,
) -> list[Value]:
    """An adjoint is linear in the results' cotangents, so its own adjoint is the derivative."""
    ones = [_watched(builder.constant(1, t.dtype, t.shape), k) for k, t in enumerate(results)]
    pairs = [(g, t.astype(g.dtype)) for g, t in zip(adjoint(ones), tangents) if t is not None]
    operands = [*(g for g, _ in pairs), *(t for _, t in pairs), *ones]
    return list(map(widened, builder.emit(array.VjpOp, operands, results)))


def _by_adjoint(op: Op, values: Sequence[Value], tangents: Tangents) -> Value:
    moving = {k: t for k, t in enumerate(tangents) if t is not None}
    variables = {k: _watched(values[k], k + 1) for k in moving}
    result = _again(op, [variables.get(k, value) for k, value in enumerate(values)])

    def adjoint(cotangents: Sequence[Value]) -> list[Value]:
        operands, types = (
            [result, *cotangents, *variables.values()],
            [t.type for t in moving.values()],
        )
        return result.builder.emit(array.VjpOp, operands, types)

    return transposed(result.builder, adjoint, [result.type], list(moving.values()))[0]


def _combining(op: Any, values: Sequence[Value], tangents: Tangents) -> Value:
    is_linear = op.kind.data in ("add", array.REPLACE)
    return (_linear if is_linear else _by_adjoint)(op, values, tangents)


def _scan(op: array.ScanOp, values: Sequence[Value], tangents: Tangents) -> Value:
    """A running extreme moves with its latest record. The adjoint's transpose would round that."""
    if op.kind.data not in slopes.EXTREMES:
        return _combining(op, values, tangents)
    (x,), (t,), axis = values, _or_zeros(values, tangents), op.axis.data
    places = x.builder.index(extents.symbol(f"d{axis}"), I64, x.shape)
    records = fn.where(x == _again(op, values), places, 0)
    latest = x.builder.one(array.ScanOp, [records], records.type, kind="maximum", axis=axis)
    return x.builder.gather(t, latest, axis)


def _sort(op: array.SortOp, values: Sequence[Value], tangents: Tangents) -> Value:
    builder, axis, tensor = values[0].builder, op.axis.data, Tensor(I32, op.type.shape)
    order = builder.one(array.SortOp, values, tensor, axis=axis, positions=True)
    return builder.gather(_or_zeros(values, tangents)[0], order, axis)


def _cast(op: array.CastOp, values: Sequence[Value], tangents: Tangents) -> Value:
    return _or_zeros(values, tangents)[0].astype(dtypes.wide(op.type.dtype))


PUSHES: dict[type[Op], Callable[[Any, Sequence[Value], Tangents], Value | None]] = {
    array.WatchOp: lambda op, values, tangents: tangents[0],
    array.AttachOp: lambda op, values, tangents: _sum(tangents[1:]),
    array.ShortcutOp: lambda op, values, tangents: tangents[0],
    array.CastOp: _cast,
    array.BitcastOp: lambda op, values, tangents: None,
    array.FftOp: _linear,
    array.ContractOp: _bilinear,
    array.SparseProductOp: _bilinear,
    array.ReduceOp: _combining,
    array.ScatterOp: _combining,
    array.ScanOp: _scan,
    array.SortOp: _sort,
}


def _by_parts(rule: Callable[..., Any], t: Value, result: Value, x: Value) -> Value:
    """For a function of a complex `x` that is not holomorphic: `Re(g dy) = Re(rule(g) t)`."""
    real = fn.real(rule(result.like(1), result, x) * t)
    if not dtypes.is_complex(result.dtype):
        return real
    return fn.complex(real, -fn.real(rule(result.like(1j), result, x) * t))


def _elementwise(op: ElementwiseOp, values: Sequence[Value], tangents: Tangents) -> Value | None:
    builder, name = values[0].builder, op.row.name
    if name in _ONLY_LINEAR_OVER_REALS:
        return builder.apply(name, *_or_zeros(values, tangents))
    op.expect(name in DERIVATIVES, "has no derivative")
    result = widened(Value(builder, op.result))

    def term(rule: Callable[..., Value | None] | None, t: Value | None) -> Value | None:
        if rule is None or t is None:
            return None
        if name in _NOT_HOLOMORPHIC and dtypes.is_complex(t.dtype):
            return _by_parts(rule, t, result, *values)
        found = rule(t, result, *values)
        return found if found is None or has_finite_slopes(op) else keeping_zeros(t, found)

    return _sum(map(term, DERIVATIVES[name], tangents))


def push(
    builder: Builder, op: Op, tangents: Tangents, variables: Container[SSAValue]
) -> Value | None:
    """The tangent of the one result of `op`, in float32 at least. None stands for zeros."""
    values = [widened(Value(builder, operand)) for operand in op.operands]
    if is_sinc(op, variables) and (t := tangents[1]) is not None:
        return keeping_zeros(t, t * slopes.sinc(values[1]))
    if isinstance(op, ElementwiseOp):
        return _elementwise(op, values, tangents)
    usual = _linear if isinstance(op, Copying) else _by_adjoint
    return PUSHES.get(type(op), usual)(op, values, tangents)
