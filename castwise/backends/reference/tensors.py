"""Evaluates `array` ops on NumPy arrays. Each op's meaning is its own `evaluate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Block, SSAValue

from castwise.ir import extents
from castwise.ir.extents import Index, Shape
from castwise.ir.interfaces import Evaluable
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.traits import remover_of


class TensorEvaluator:
    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.names: dict[str, Any] = dict(sizes)
        self.values: dict[SSAValue, Any] = {}

    def block(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        self.values.update(zip(block.args, arguments, strict=True))
        for op in ops_of(block):
            with np.errstate(all="ignore"):
                results = self.op(op, [self.values[operand] for operand in op.operands])
            self.values.update(zip(op.results, results, strict=True))
        return [self.values[value] for value in yielded(block)]

    def shape(self, shape: Shape) -> tuple[int, ...]:
        return tuple(extents.evaluate(extent, self.names) for extent in shape)

    def positions(self, at: Sequence[Index], shape: tuple[int, ...]) -> tuple[Any, ...]:
        """An index map as a NumPy index."""
        grid = {f"d{axis}": line for axis, line in enumerate(np.indices(shape, sparse=True))}
        values = (extents.evaluate_on_arrays(index, self.names | grid) for index in at)
        return tuple(np.broadcast_to(value, shape) for value in values)

    def op(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if not isinstance(op, Evaluable):
            remover = remover_of(type(op))
            raise op.error("cannot be evaluated" + f"; run {remover} first" * bool(remover))
        return op.evaluate(self, *operands)
