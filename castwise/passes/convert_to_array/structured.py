"""The rules for `linalg`: each op as a nest, with its maps and its body.

A named op gets the body that MLIR defines for it. The region that xDSL hides in one is not read:
it lacks MLIR's casts to the output's type, and that of the pooling op ignores the running maximum.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from castwise.errors import IRError
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, DType
from castwise.passes.convert_to_array.arithmetic import compute
from castwise.passes.convert_to_array.control import needs_single_points
from castwise.passes.convert_to_array.converter import Converter, Rule
from castwise.passes.convert_to_array.emitter import Emitter
from castwise.passes.convert_to_array.formulas import CASTS
from castwise.passes.convert_to_array.nests import Body, Map, Nest, Outcome, convert_nest
from castwise.passes.convert_to_array.reductions import combiner_of
from castwise.passes.convert_to_array.selections import selection_of
from castwise.passes.convert_to_array.types import dimensions_of, dtype_of
from castwise.rewriting.builder import Value

_ARITHMETIC = {
    "add": ("arith.addf", "arith.addi", "arith.ori"),
    "sub": ("arith.subf", "arith.subi", ""),
    "mul": ("arith.mulf", "arith.muli", "arith.andi"),
    "max": ("arith.maximumf", "arith.maxsi", "arith.maxsi"),
    "min": ("arith.minimumf", "arith.minsi", "arith.minsi"),
    **{name: (f"math.{name}", "", "") for name in ("exp", "log", "sqrt")},
}
"""The op behind each of linalg's functions: on floats, on integers, and on i1."""
_CONVOLUTIONS = "nchw_fchw nhwc_hwcf nhwc_fhwc ngchw_fgchw ngchw_gfchw nhwgc_gfhwc"


def _written(converter: Converter, block: Block, outputs: int) -> Body:
    assert block.last_op is not None
    totals, yielded = block.args[len(block.args) - outputs :], block.last_op.operands
    if len(yielded) != outputs or len(totals) != outputs:
        raise IRError("its region must take and yield an element of each output")
    joins = [combiner_of(block, total, value) for total, value in zip(totals, yielded)]
    selection = selection_of(block, totals)

    def term(join: Operation, total: SSAValue) -> Value:
        others = [converter.values[each] for each in join.operands if each is not total]
        return compute(converter.emitter, "arith.mulf", *others) if others[1:] else others[0]

    def run(elements: list[Value]) -> list[Outcome]:
        values = converter.block(block, elements)
        if selection is not None:
            return [*map(Outcome, values, converter.each(selection.terms))]
        terms = [None if join is None else term(join, x) for join, x in zip(joins, totals)]
        return [*map(Outcome, values, terms)]

    names = ["" if op is None else op.name.replace("math.fma", "arith.addf") for op in joins]
    return Body(run, names, needs_single_points(converter, block), selection)


def _op_for(function: str, dtype: DType) -> str:
    name = _ARITHMETIC[function][2 if dtype == BOOL else dtypes.kind(dtype) != "f"]
    if not name or dtypes.kind(dtype) in "uc":
        raise IRError(f"cannot take {dtype.name} operands")
    return name


def _converted(value: Value, dtype: DType) -> Value:
    """linalg's `cast_signed`."""
    if value.dtype == dtype:
        return value
    if {dtypes.kind(value.dtype), dtypes.kind(dtype)} & {"u", "c"}:
        raise IRError(f"cannot convert {value.dtype.name} to {dtype.name}")
    from_float = "arith.extf" if dtypes.is_float(dtype) else "arith.fptosi"
    from_integer = "arith.sitofp" if dtypes.is_float(dtype) else "arith.index_cast"
    return CASTS[from_float if dtypes.is_float(value.dtype) else from_integer](value, dtype)


def _applied(emitter: Emitter, function: str, dtype: DType, *operands: Value) -> Value:
    return compute(emitter, _op_for(function, dtype), *(_converted(x, dtype) for x in operands))


def _moving(elements: list[Value]) -> list[Outcome]:
    source, output = elements
    return [Outcome(_converted(source, output.dtype))]


_COPY = Body(_moving, [""])


def _nest(
    converter: Converter, op: Operation, maps: Sequence[Map], depth: int, body: Body
) -> list[Value]:
    operands, count = converter.each(op.operands), len(op.operands) - len(body.combiners)
    return convert_nest(converter, Nest(operands[:count], operands[count:], maps, depth, body))


def _structured(converter: Converter, op: LinalgStructuredOperation, body: Body) -> list[Value]:
    maps = [each.data.results for each in op.get_indexing_maps()]
    return _nest(converter, op, maps, len(op.get_iterator_types()), body)


def _generic(converter: Converter, op: linalg.GenericOp) -> list[Value]:
    return _structured(converter, op, _written(converter, op.body.block, len(op.outputs)))


def _named(inputs: int, body: Callable[[Emitter, DType], Body]) -> Rule:
    """For an op with so many inputs, and one output, from whose dtype `body` is made."""

    def rule(converter: Converter, op: LinalgStructuredOperation) -> list[Value]:
        if (len(op.inputs), len(op.outputs)) != (inputs, 1):
            raise IRError(f"needs {inputs} inputs and one output")
        return _structured(converter, op, body(converter.emitter, dtype_of(op.outputs[0].type)))

    return rule


def _elementwise(function: str) -> Callable[[Emitter, DType], Body]:
    def body(emitter: Emitter, dtype: DType) -> Body:
        return Body(lambda given: [Outcome(_applied(emitter, function, dtype, *given[:-1]))], [""])

    return body


def _selecting(emitter: Emitter, dtype: DType) -> Body:
    def run(elements: list[Value]) -> list[Outcome]:
        if [each.dtype for each in elements] != [BOOL, dtype, dtype, dtype]:
            raise IRError("needs i1 conditions, and values of the output's type")
        return [Outcome(compute(emitter, "arith.select", *elements[:-1]))]

    return Body(run, [""])


def _accumulating(function: str, term_of: Callable[..., Value]) -> Callable[[Emitter, DType], Body]:
    def body(emitter: Emitter, dtype: DType) -> Body:
        def run(elements: list[Value]) -> list[Outcome]:
            term = term_of(emitter, dtype, *elements[:-1])
            return [Outcome(_applied(emitter, function, dtype, elements[-1], term), term)]

        return Body(run, [_op_for(function, dtype)])

    return body


def _product(emitter: Emitter, dtype: DType, a: Value, b: Value) -> Value:
    return _applied(emitter, "mul", dtype, a, b)


def _quantized_product(emitter: Emitter, dtype: DType, *operands: Value) -> Value:
    a, b = (_applied(emitter, "sub", dtype, x, zero) for x, zero in zip(operands, operands[2:]))
    return _product(emitter, dtype, a, b)


def _pooled(emitter: Emitter, dtype: DType, element: Value, window: Value) -> Value:
    return _converted(element, dtype)


def _with_and_without(whole: SSAValue, dimensions: Sequence[int]) -> tuple[Map, Map]:
    """The maps of `whole`, and of a tensor that lacks those of its axes."""
    axes = range(len(dimensions_of(whole.type)))
    if len(set(dimensions) & set(axes)) != len(dimensions):
        raise IRError(f"{list(dimensions)} are not different axes of {whole.type}")
    return [*map(AffineDimExpr, axes)], [AffineDimExpr(k) for k in axes if k not in dimensions]


def _broadcast(converter: Converter, op: linalg.BroadcastOp) -> list[Value]:
    whole, part = _with_and_without(op.init, op.dimensions.get_values())
    return _nest(converter, op, [part, whole], len(whole), _COPY)


def _reduce(converter: Converter, op: linalg.ReduceOp) -> list[Value]:
    whole, part = _with_and_without(op.input, op.dimensions.get_values())
    return _nest(converter, op, [whole, part], len(whole), _written(converter, op.region.block, 1))


def _transpose(converter: Converter, op: linalg.TransposeOp) -> list[Value]:
    order = op.permutation.get_values()
    if sorted(order) != list(range(len(order))):
        raise IRError(f"{list(order)} is no permutation")
    return list(_named(1, lambda *_: _COPY)(converter, op))


def _index(converter: Converter, op: linalg.IndexOp) -> list[Value]:
    if not 0 <= (loop := op.dim.value.data) < len(converter.counters):
        raise IRError(f"there is no loop {loop}")
    return [converter.counters[loop]]


_PRODUCTS = _named(2, _accumulating("add", _product))

RULES: dict[str, Rule] = {
    **{
        f"linalg.{name}": _named(1 if on_floats.startswith("math") else 2, _elementwise(name))
        for name, (on_floats, _, _) in _ARITHMETIC.items()
    },
    **{f"linalg.conv_2d_{layout}": _PRODUCTS for layout in _CONVOLUTIONS.split()},
    "linalg.broadcast": _broadcast,
    "linalg.copy": _named(1, lambda *_: _COPY),
    "linalg.fill": _named(1, lambda *_: _COPY),
    "linalg.generic": _generic,
    "linalg.index": _index,
    "linalg.matmul": _PRODUCTS,
    "linalg.pooling_nchw_max": _named(2, _accumulating("max", _pooled)),
    "linalg.quantized_matmul": _named(4, _accumulating("add", _quantized_product)),
    "linalg.reduce": _reduce,
    "linalg.select": _named(3, _selecting),
    "linalg.transpose": _transpose,
}
