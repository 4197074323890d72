"""The sum of products of two tensors: a matrix product, with any batch, free and summed axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def

from castwise.dialects.array.base import ArrayOp
from castwise.ir import dtypes, extents
from castwise.ir.attributes import IntegersAttr, TensorType
from castwise.ir.dtypes import BOOL, F64
from castwise.ir.extents import Index, Shape
from castwise.ir.interfaces import Evaluable, Evaluator
from castwise.ir.traits import RemovedBy


@irdl_op_definition
class ContractOp(ArrayOp, Evaluable):
    """Sums products as einsum does, in any order, and with `fma` where the device has it.

    `left` and `right` give each axis of an operand a number. The result's axes are 0, 1, ...; each
    higher number is in both operands, and is summed over. Narrow floats must be widened first.
    """

    name = "array.contract"
    first = operand_def(TensorType)
    second = operand_def(TensorType)
    left = prop_def(IntegersAttr)
    right = prop_def(IntegersAttr)
    result = result_def(TensorType)
    traits = traits_def(RemovedBy("expand-reductions"))

    @property
    def labels(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return self.left.data, self.right.data

    @property
    def term_shape(self) -> Shape:
        """That of all the products: the result's axes, and then the summed ones."""
        lengths: dict[int, Index] = {}
        for labels, tensor in zip(self.labels, self.inputs):
            lengths.update(zip(labels, tensor.shape))
        return tuple(lengths[label] for label in sorted(lengths))

    @property
    def summed(self) -> tuple[int, ...]:
        return tuple(range(len(self.type.shape), len(self.term_shape)))

    @property
    def kind(self) -> str:
        """The elementwise op that joins two products."""
        return "logical_or" if self.type.dtype == BOOL else "add"

    def spread(self, operand: int) -> Shape:
        """The index map of a view that shows this operand's factor of each product."""
        position = extents.axis_symbols(len(self.term_shape))
        return tuple(position[label] for label in self.labels[operand])

    def check(self) -> None:
        dtype, shape, (left, right) = self.type.dtype, self.type.shape, self.labels
        self.expect(all(t.dtype == dtype for t in self.inputs), "needs one dtype")
        self.expect(dtypes.wide(dtype) == dtype, f"cannot sum in {dtype.name}; widen it first")
        for labels, tensor in zip(self.labels, self.inputs):
            distinct = len(set(labels)) == len(labels) == len(tensor.shape)
            self.expect(distinct, "needs a number of its own for each axis of an operand")
        used = {*left, *right}
        self.expect(used == set(range(len(used))), "needs axes that are numbered without a gap")
        terms = self.term_shape
        equal = self.inputs[0].shape == tuple(terms[label] for label in left)
        self.expect(equal, "needs equal extents for equal numbers")
        self.expect(terms[: len(shape)] == shape, f"cannot give the shape {list(shape)}")
        shared = self.summed and {*left} & {*right} >= {*self.summed}
        self.expect(shared, "needs an axis to sum over, and each such axis in both operands")

    def evaluate(self, on: Evaluator, *operands: Any) -> Sequence[Any]:
        dtype, (left, right) = self.type.dtype, self.labels
        exact = np.result_type(dtype, F64) if dtypes.is_inexact(dtype) else dtype
        first, second = (np.asarray(operand, exact) for operand in operands)
        total = np.einsum(first, left, second, right, tuple(range(len(self.type.shape))))
        return [dtypes.cast(np.asarray(total), dtype)]
