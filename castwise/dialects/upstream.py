"""MLIR's own dialects, as xDSL has them: which functions are in them, and whether those are valid.

Nothing here imports those dialects. The parser loads each when it first meets it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.utils.type import get_element_type_or_self

from castwise.dialects.function import functions
from castwise.errors import IRError
from castwise.ir.attributes import TensorType
from castwise.ir.op import Op, place_of

DIALECTS = ("arith", "math", "tensor", "scf", "linalg", "affine", "cf")
"""Those that the parser knows, beside `builtin` and `func`."""
ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
"""In the order of MLIR's numbers for them. The first is the default."""


def refusal(name: str) -> str:
    return (
        f"cannot convert '{name}': castwise takes the ops that xDSL has in func, arith, math, "
        "tensor, scf and linalg"
    )


def rounding_of(op: Operation) -> str:
    mode = op.attributes.get("roundingmode", builtin.IntegerAttr(0, builtin.i32))
    number = mode.value.data if isinstance(mode, builtin.IntegerAttr) else -1
    return ROUNDING_MODES[number] if 0 <= number < len(ROUNDING_MODES) else str(mode)


def is_upstream(function: FuncOp) -> bool:
    """Whether nothing in its signature or its outermost ops is castwise's, and something is not."""
    if "array.level" in function.attributes:
        return False
    types = [*function.function_type.inputs, *function.function_type.outputs]
    if any(isinstance(each, TensorType) for each in types):
        return False
    ops = [op for block in function.body.blocks for op in block.ops]
    foreign = bool(types) or not ops or not all(isinstance(op, ReturnOp) for op in ops)
    return foreign and not any(isinstance(op, Op) for op in ops)


def entry_points(module: ModuleOp) -> list[FuncOp]:
    """The functions with a body, but for private ones in MLIR's dialects, unless all are such."""
    defined = [each for each in functions(module) if each.body.blocks]
    public = [each for each in defined if not (is_upstream(each) and _is_private(each))]
    return public or uncalled(defined) or defined


def _is_private(function: FuncOp) -> bool:
    return function.sym_visibility is not None and function.sym_visibility.data == "private"


def uncalled(among: list[FuncOp]) -> list[FuncOp]:
    calls = (op for each in among for op in each.walk() if isinstance(op, CallOp))
    called = {op.callee.root_reference.data for op in calls}
    return [each for each in among if each.sym_name.data not in called]


def _written_regions(op: Operation) -> tuple[Region, ...]:
    """A named op of `linalg` has a region too, but its name says what it computes."""
    named = op.dialect_name() == "linalg" and op.name not in ("linalg.generic", "linalg.reduce")
    return () if named else op.regions


def written_ops(block: Block) -> Iterator[Operation]:
    """In order, with those in its ops' regions."""
    for op in block.ops:
        yield op
        for region in _written_regions(op):
            for inner in region.blocks:
                yield from written_ops(inner)


def verify_function(function: FuncOp) -> None:
    """xDSL's checks, each at its op's line, and that each value is defined before it is used."""
    _verify(function, set())


def _verify(op: Operation, visible: set[SSAValue]) -> None:
    if not visible.issuperset(op.operands):
        raise IRError(f"'{op.name}' uses a value that is not in scope", place_of(op))
    for region in _written_regions(op):
        # Jumps decide what each of several blocks may see. The conversion refuses those.
        defined = [value for block in region.blocks for value in block.args]
        if len(region.blocks) > 1:
            defined += [x for block in region.blocks for each in block.ops for x in each.results]
        visible.update(defined)
        for inner in (each for block in region.blocks for each in block.ops):
            _verify(inner, visible)
            defined += inner.results
            visible.update(inner.results)
        visible.difference_update(defined)
    try:
        if op.dialect_name() == "linalg" or op.name in ("tensor.pad", "tensor.reshape"):
            _verify_form(op)
        else:
            _on_scalars(op).verify(verify_nested_ops=False)
    except Exception as error:  # xDSL's checks raise assorted classes
        cause = " ".join(str(error).split()) or "xDSL cannot verify it"
        raise IRError(f"'{op.name}' is malformed: {cause}", place_of(op)) from None


def _verify_form(op: Any) -> None:
    """For ops whose valid shapes, types or places xDSL refuses. The conversion checks those."""
    dataclasses.replace(op.get_irdl_definition(), traits=traits_def()).verify(op)
    if any(not block.ops for region in op.regions for block in region.blocks):
        raise ValueError("its region is empty")
    if hasattr(op, "get_indexing_maps"):
        maps, loops = [each.data for each in op.get_indexing_maps()], len(op.get_iterator_types())
        if [(each.num_dims, each.num_symbols) for each in maps] != [(loops, 0)] * len(op.operands):
            raise ValueError(f"each operand needs a map of {loops} loops, without symbols")


def _on_scalars(op: Operation) -> Operation:
    """An `arith` op on tensors as its twin on their elements, for which alone xDSL has checks."""
    types = [*op.operand_types, *op.result_types]
    tensors = [each for each in types if isinstance(each, builtin.TensorType)]
    if op.dialect_name() != "arith" or not op.operands or not tensors:
        return op
    count, elements = len(op.operands), [*map(get_element_type_or_self, types)]
    loose = {"arith.select": 0, "arith.cmpi": 2, "arith.cmpf": 2}.get(op.name)
    shapes = {
        each.get_shape() if isinstance(each, builtin.TensorType) else None
        for k, each in enumerate(types)
        if k != loose or each in tensors
    }
    if len(shapes) > 1 or op.regions:
        raise ValueError("its operands and results must have one shape")
    operands = Block(arg_types=elements[:count]).args
    return op.create(operands=operands, result_types=elements[count:], properties=op.properties)
