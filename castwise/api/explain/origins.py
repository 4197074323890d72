"""Answers "where did this float64 come from?"."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.api.explain.carried import carried_values, carrier, dataflow, is_double
from castwise.api.explain.lines import signature
from castwise.api.explain.report import label_of
from castwise.api.explain.rules import conversions
from castwise.dialects import array, function
from castwise.dialects.array import mode_of
from castwise.dialects.promotion import Mode
from castwise.ir import dtypes
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import Op, place_of, yielded
from castwise.ir.types import type_of


class _Origin(NamedTuple):
    """Where a double comes from. An op with several blames the one that sorts first."""

    incidental: bool
    """A constant or a count. It sorts last: it is usually double only to match another operand."""
    order: int
    text: str


def _cause(op: Op, mode: Mode) -> str | None:
    """Why `op` computes in double although none of its operands is."""
    made = [each for each in conversions(op, mode) if dtypes.is_double(each.result)]
    if made:
        return f"{signature(op)}: {min(made, key=lambda each: each.source.weak).rule}"
    if not any(map(is_double, op.results)):
        return None
    asked = signature(op) if op.operands else f"a new {op.type.dtype.name} array"
    if mode.name != "numpy" and not dtypes.is_double(mode.working):
        return f"{asked}, which the code asks for by dtype"
    return f"{asked}, by a dtype in the code or as the default float"


def float64_origins(func: FuncOp) -> list[str]:
    """A line for each place where a double enters that something then depends on."""
    block, mode = func.body.block, mode_of(func)
    carried = carried_values(func)
    origins: dict[SSAValue, _Origin] = {}
    for k, (value, port) in enumerate(zip(block.args, function.argument_ports(func))):
        if is_double(value) and value not in carried:
            first = next((op for op in host_ops(block) if value in op.operands), func)
            name = f"the {type_of(value).dtype.name} argument {port.name or k}"
            if port.name.startswith("captured") and port.name[8:].isdigit():
                name = f"a {type_of(value).dtype.name} array from outside the function"
            origins[value] = _Origin(
                False, k - len(block.args), f"{label_of(place_of(first))}: {name}"
            )
    blamed: set[_Origin] = set()
    for order, (op, sources, made) in enumerate(dataflow(func)):
        if carried.intersection(made):
            continue
        found = min((origins[each] for each in sources if each in origins), default=None)
        if found is None and not isinstance(op, Control) and (cause := _cause(op, mode)):
            incidental = isinstance(op, array.ConstantOp) or not op.type.shape
            found = _Origin(incidental, order, f"{label_of(place_of(op))}: {cause}")
        if found is not None:
            doubles = list(filter(is_double, made))
            origins.update(dict.fromkeys(doubles, found))
            if not doubles:
                blamed.add(found)
    blamed.update(origins[value] for value in yielded(block) if value in origins)
    texts = dict.fromkeys(origin.text for origin in sorted(blamed))
    lines = [f"float64 comes from {text}" for text in texts]
    users = (op for op in host_ops(block) if carried.intersection(op.operands))
    if labels := ", ".join(dict.fromkeys(label_of(place_of(op)) for op in users)):
        lines.append(f"Values of type float32 are carried wide, in {carrier(func)}, at {labels}")
    return lines or ["Nothing is float64."]
