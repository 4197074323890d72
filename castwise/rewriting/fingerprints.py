"""Tells when two `ocl.kernel`s are the same code."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from xdsl.ir import Operation, SSAValue

from castwise.dialects import ocl
from castwise.ir.op import place_of


def fingerprint(
    root: ocl.KernelOp, ignores: Callable[[Operation, str], bool] = lambda op, name: False
) -> Hashable:
    """Equal for kernels that differ only in name, and in the fields that it `ignores`."""
    numbers: dict[SSAValue, int] = {}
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
        parts.append((op.name, fields, operands, regions, types, place_of(op)))
    return tuple(parts)
