"""The rules for `arith`, `math` and affine maps. Arithmetic on indices also stays an expression."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from xdsl.dialects import affine, arith
from xdsl.ir import Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from castwise.errors import IRError
from castwise.ir import extents
from castwise.ir.dtypes import I64, DType
from castwise.ir.extents import Index
from castwise.passes.convert_to_array import formulas
from castwise.passes.convert_to_array.converter import Converter, Rule
from castwise.passes.convert_to_array.emitter import Emitter, plainest
from castwise.passes.convert_to_array.formulas import CASTS, FORMULAS, PREDICATES
from castwise.passes.convert_to_array.types import array_of, dtype_of, is_tensor
from castwise.rewriting.builder import Value

_POLYNOMIAL: dict[str, Callable[[Index, Index], Index]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
}
_AS_SIGNED = {
    f"arith.{name}ui": f"arith.{name}si" for name in ("min", "max", "div", "ceildiv", "rem")
}
"""The same, for operands that are not negative."""
_AFFINE = {
    AffineBinaryOpKind.Add: "arith.addi",
    AffineBinaryOpKind.Mul: "arith.muli",
    AffineBinaryOpKind.FloorDiv: "arith.floordivsi",
    AffineBinaryOpKind.CeilDiv: "arith.ceildivsi",
}


def _on_indices(emitter: Emitter, name: str, a: Index, b: Index) -> Index | None:
    if name in _POLYNOMIAL:
        return _POLYNOMIAL[name](a, b)
    if not (emitter.is_modest(a) and emitter.is_modest(b)):
        return None
    if name in _AS_SIGNED and emitter.is_nonnegative(a) and emitter.is_nonnegative(b):
        name = _AS_SIGNED[name]
    if name in ("arith.minsi", "arith.maxsi"):
        return (extents.minimum if name == "arith.minsi" else extents.maximum)(a, b)
    if not isinstance(b, int) or b < 1:
        return None
    # An index expression divides only what is not negative.
    above, below = a, extents.maximum(-a, 0)
    if emitter.is_nonnegative(a):
        below = 0
    else:
        above = extents.maximum(a, 0)
    return {
        "arith.divsi": above // b - below // b,
        "arith.remsi": above % b - below % b,
        "arith.floordivsi": above // b - extents.ceil_div(below, b),
        "arith.ceildivsi": extents.ceil_div(above, b) - below // b,
    }.get(name)


def compute(emitter: Emitter, name: str, *operands: Value) -> Value:
    """The op of that name in `FORMULAS`, on operands that are broadcast to one shape."""
    result = FORMULAS[name](*emitter.together(*operands))
    if len(operands) == 2 and result.dtype == I64 and result.constant is None:
        a, b = map(emitter.known, operands)
        if a is not None and b is not None:
            return emitter.noting(result, _on_indices(emitter, name, a, b))
    return result


def cast(emitter: Emitter, name: str, value: Value, dtype: DType) -> Value:
    result = CASTS[name](value, dtype)
    keeps = name in ("arith.index_cast", "arith.extsi") and dtype == I64
    return emitter.noting(result, emitter.known(value)) if keeps else result


def affine_value(
    emitter: Emitter, expression: AffineExpr, dims: Sequence[Value], symbols: Sequence[Value] = ()
) -> Value:
    if isinstance(expression, AffineConstantExpr):
        return emitter.constant(expression.value, I64)
    if isinstance(expression, AffineDimExpr | AffineSymExpr):
        return (dims if isinstance(expression, AffineDimExpr) else symbols)[expression.position]
    assert isinstance(expression, AffineBinaryOpExpr)
    a, b = (affine_value(emitter, x, dims, symbols) for x in (expression.lhs, expression.rhs))
    if expression.kind != AffineBinaryOpKind.Mod:
        return compute(emitter, _AFFINE[expression.kind], a, b)
    multiple = compute(emitter, "arith.muli", compute(emitter, "arith.floordivsi", a, b), b)
    return compute(emitter, "arith.subi", a, multiple)


def _operands(converter: Converter, op: Operation) -> list[Value]:
    """Tensors are given one shape. Scalars are left to be broadcast."""
    emitter, values = converter.emitter, [converter.values[each] for each in op.operands]
    if not any(is_tensor(each.type) for each in op.operands):
        return converter.each(op.operands)
    # xDSL gives a comparison of tensors the type i1, and so a "scalar" may have axes.
    whole = [bool(value.shape) or is_tensor(each.type) for value, each in zip(values, op.operands)]
    shapes = [value.shape for value, is_whole in zip(values, whole) if is_whole]
    shape = tuple(map(plainest, zip(*shapes)))
    return [
        emitter.conform(value, shape, "the operands' shapes differ") if is_whole else value
        for value, is_whole in zip(values, whole)
    ]


def _constant(converter: Converter, op: arith.ConstantOp) -> list[Value]:
    return [converter.emitter.dense(array_of(op.value))]


def _formula(converter: Converter, op: Operation) -> list[Value]:
    return [compute(converter.emitter, op.name, *_operands(converter, op))]


def _cast(converter: Converter, op: Operation) -> list[Value]:
    (value,), dtype = _operands(converter, op), dtype_of(op.results[0].type)
    widths = value.dtype.itemsize, dtype.itemsize
    fits = {"arith.bitcast": operator.eq, "arith.extf": operator.lt, "arith.truncf": operator.gt}
    if op.name in fits and not fits[op.name](*widths):
        raise IRError(f"cannot make {op.results[0].type} of {op.operands[0].type}")
    return [cast(converter.emitter, op.name, value, dtype)]


def _compare(converter: Converter, op: arith.CmpiOp | arith.CmpfOp) -> list[Value]:
    predicates, number = PREDICATES[op.name], op.predicate.value.data
    if not 0 <= number < len(predicates):
        raise IRError(f"there is no predicate {number}")
    if dtype_of(op.lhs.type) != dtype_of(op.rhs.type):
        raise IRError(f"cannot compare {op.lhs.type} with {op.rhs.type}")
    return [predicates[number](*converter.emitter.together(*_operands(converter, op)))]


def _two_results(formula: Callable[[Value, Value], list[Value]]) -> Rule:
    return lambda converter, op: formula(*converter.emitter.together(*_operands(converter, op)))


def _affine(converter: Converter, op: affine.ApplyOp | affine.MinOp) -> list[Value]:
    emitter, mapping, operands = converter.emitter, op.map.data, converter.each(op.operands)
    dims, symbols = operands[: mapping.num_dims], operands[mapping.num_dims :]
    if not mapping.results or len(operands) != mapping.num_dims + mapping.num_symbols:
        raise IRError(f"the map {mapping} does not fit the operands")
    values = (affine_value(emitter, each, dims, symbols) for each in mapping.results)
    return [functools.reduce(functools.partial(compute, emitter, "arith.minsi"), values)]


RULES: dict[str, Rule] = {
    **dict.fromkeys(FORMULAS, _formula),
    **dict.fromkeys(CASTS, _cast),
    **dict.fromkeys(PREDICATES, _compare),
    "arith.constant": _constant,
    "arith.addui_extended": _two_results(formulas.carrying_sum),
    "arith.mulsi_extended": _two_results(
        lambda a, b: formulas.whole_product(a, b, formulas.signed)
    ),
    "arith.mului_extended": _two_results(
        lambda a, b: formulas.whole_product(a, b, formulas.unsigned)
    ),
    "affine.apply": _affine,
    "affine.min": _affine,
}
