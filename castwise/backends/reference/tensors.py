"""The meaning of each `array` op, on NumPy arrays."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Block, SSAValue

from castwise.dialects import array
from castwise.dialects.elementwise import OPS, ElementwiseOp
from castwise.ir import dtypes, extents
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op, ops_of, yielded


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
        if isinstance(op, array.FoldOp):
            return self.fold(op, operands)
        if isinstance(op, array.RepeatOp):
            shape = np.shape(operands[0])
            for count in range(op.times):
                operands = self.block(op.body(), [np.array(count, dtypes.I32), *operands])
            return [np.broadcast_to(state, shape) for state in operands]
        return [self._single(op, operands)]

    def _single(self, op: Op, operands: list[Any]) -> Any:
        dtype = op.type.dtype
        match op:
            case ElementwiseOp():
                return op.row.evaluate(operands, dtype)
            case array.CastOp():
                return dtypes.cast(operands[0], dtype)
            case array.BitcastOp():
                return np.asarray(operands[0]).view(dtype)
            case array.WatchOp():
                return operands[0]
            case array.InterleaveOp():
                return np.stack(operands, axis=-1)
            case array.ReduceOp():
                return dtypes.cast(_reduce(op.kind, _widen(operands[0]), op.axes), dtype)
            case array.ScanOp():
                ufunc = getattr(np, op.kind)
                wide = _widen(operands[0])
                return dtypes.cast(ufunc.accumulate(wide, op.axis, wide.dtype), dtype)
            case array.UpdateOp():
                if not op.at:
                    return operands[1].reshape(()) if operands[1].size else operands[0]
                result = np.array(operands[0])
                result[self.positions(op.at, operands[1].shape)] = operands[1]
                return result
        shape = self.shape(op.type.shape)
        match op:
            case array.ConstantOp():
                return np.broadcast_to(np.array(array.constant_of(op.results[0]), dtype), shape)
            case array.IndexOp():
                return self.positions([op.value], shape)[0].astype(dtype)
            case array.BroadcastOp():
                return np.broadcast_to(operands[0], shape)
            case array.ReshapeOp():
                return np.reshape(operands[0], shape)
            case array.ViewOp():
                return np.broadcast_to(operands[0][self.positions(op.at, shape)], shape)
            case array.GatherOp():
                source, index = operands
                if not source.size:
                    return np.zeros(shape, dtype)
                clamped = np.clip(index, 0, source.shape[op.axis] - 1)
                return np.take_along_axis(source, clamped, op.axis)
        raise op.error("cannot be evaluated; run differentiate first")

    def fold(self, op: array.FoldOp, operands: list[Any]) -> Sequence[Any]:
        count, rank = len(op.results), len(op.axes)
        moved = [np.moveaxis(value, op.axes, range(rank)) for value in operands[:count]]
        length, kept = int(np.prod(moved[0].shape[:rank])), moved[0].shape[rank:]
        items = [value.reshape(length, *kept) for value in moved]
        start = [np.broadcast_to(identity, (1, *kept)) for identity in operands[count:]]

        def join(left: Sequence[Any], right: Sequence[Any]) -> list[Any]:
            joined = self.block(op.body(), [*left, *right])
            return [np.broadcast_to(value, left[0].shape) for value in joined]

        if op.running:
            states = [start]
            for k in range(length):
                states.append(join(states[-1], [item[k : k + 1] for item in items]))
            return [np.moveaxis(np.concatenate(part)[1:], 0, op.axes[0]) for part in zip(*states)]
        items = [np.concatenate(pair) for pair in zip(start, items)]
        while (length := len(items[0])) > 1:
            even = length - length % 2
            joined = join([item[0:even:2] for item in items], [item[1:even:2] for item in items])
            items = [np.concatenate([pairs, item[even:]]) for pairs, item in zip(joined, items)]
        return [item[0, ...] for item in items]


def _widen(values: Any) -> Any:
    return dtypes.cast(values, dtypes.wide(values.dtype))


def _reduce(kind: str, values: Any, axes: tuple[int, ...]) -> Any:
    if kind in ("argmax", "argmin"):
        return getattr(np, kind)(values, axes[0])
    if kind == "deviation":
        exact = values.astype(dtypes.F64)
        count = max(1, np.prod([values.shape[axis] for axis in axes]))
        return np.sum((exact - np.sum(exact, axes, keepdims=True) / count) ** 2, axes)
    if kind == "add" and dtypes.is_inexact(values.dtype):
        # NumPy sums pairwise only along the last axis; along others it needs the extra digits.
        return np.add.reduce(values, axes, np.result_type(values, dtypes.F64))
    ufunc = OPS[kind].reference
    assert isinstance(ufunc, np.ufunc)
    along = functools.partial(ufunc.reduce, dtype=values.dtype)
    return functools.reduce(lambda total, axis: along(np.asarray(total), axis), axes[::-1], values)
