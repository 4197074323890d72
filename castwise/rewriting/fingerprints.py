"""Tells when two launches, or two `ocl.kernel`s, are the same code."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from xdsl.ir import Operation, SSAValue

from castwise.ir.op import place_of


def fingerprint(
    root: Operation,
    outer: Sequence[SSAValue] = (),
    ignores: Callable[[Operation, str], bool] = lambda op, name: False,
    places: bool = True,
) -> Hashable:
    """Equal for ops that differ only in their symbol, and in the fields that it `ignores`.

    `outer` lists the values that `root` uses and does not define.
    """
    numbers = {value: number for number, value in enumerate(outer)}
    parts: list[Hashable] = []
    for op in root.walk():
        defined = [*op.results, *(a for region in op.regions for a in region.block.args)]
        numbers.update((value, len(numbers)) for value in defined)
        fields = tuple(
            (name, None if (op is root and name == "symbol") or ignores(op, name) else value)
            for name, value in op.properties.items()
        )
        operands = tuple(numbers[operand] for operand in op.operands)
        regions = tuple(len(region.block.ops) for region in op.regions)
        types = tuple(value.type for value in defined)
        parts.append((op.name, fields, operands, regions, types, places and place_of(op)))
    return tuple(parts)
