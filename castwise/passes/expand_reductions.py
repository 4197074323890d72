"""`expand-reductions`: states reductions, products and scans as folds, whose region is plain code.

The legalization passes then treat a complex product or an emulated sum like any other arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects.func import FuncOp

from castwise.dialects import array
from castwise.dialects.array import extreme_of, identity_of
from castwise.dialects.function import set_sizes, sizes_of
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import F32, I32, I64, Number
from castwise.ir.extents import Shape
from castwise.ir.op import Op
from castwise.ir.types import Tensor
from castwise.rewriting import needs
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.function_pass import FunctionPass
from castwise.rewriting.rewriter import Rewriter

Join: TypeAlias = Callable[..., Sequence[Value]]

_CACHED_ROW, _CACHED_COLUMN = 1024, 64


def _join_positions(largest: bool) -> Join:
    def join(a: Value, at_a: Value, b: Value, at_b: Value) -> list[Value]:
        take = ((b > a) if largest else (b < a)) | ((a == b) & (at_b < at_a))
        if dtypes.is_inexact(a.dtype):  # the first NaN wins, as in NumPy
            take = fn.where(fn.isnan(b), ~fn.isnan(a) | (at_b < at_a), take & ~fn.isnan(a))
        return [fn.where(take, b, a), fn.where(take, at_b, at_a)]

    return join


def _join_moments(
    count_a: Value, mean_a: Value, sum_a: Value, count_b: Value, mean_b: Value, sum_b: Value
) -> list[Value]:
    """The pairwise update of Chan, Golub and LeVeque."""
    count = count_a + count_b
    share = count_b / fn.where(count == 0, 1, count)
    gap = mean_b - mean_a
    step = gap * share
    return [count, mean_a + step, sum_a + sum_b + step * count_a * gap]


class _Expander(Rewriter):
    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        self.sizes = sizes_of(function)

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, array.ContractOp):
            return [self._contraction(op, operands)]
        if not isinstance(op, array.ReduceOp | array.ScanOp):
            return super().rewrite(op, operands)
        value = operands[0].astype(dtypes.wide(operands[0].dtype))
        if isinstance(op, array.ScanOp):
            result = self._scan(op.kind.data, value, op.axis.data)
        elif op.kind.data == "deviation":
            result = self._deviation(value, op.axes.data)
        elif op.kind.data in ("argmax", "argmin"):
            result = self._position(op.kind.data == "argmax", value, op.axes.data[0])
        else:
            result = self._combine(
                op.kind.data, value, op.axes.data, identity_of(op.kind.data, value.dtype)
            )
        return [result.astype(op.type.dtype)]

    def _fold(
        self,
        values: Sequence[Value],
        identities: Sequence[Number],
        join: Join,
        axes: tuple[int, ...],
        running: bool = False,
        contracts: bool = False,
    ) -> list[Value]:
        starts = [self.constant(number, v.dtype) for number, v in zip(identities, values)]
        shape = tuple(e for axis, e in enumerate(values[0].shape) if running or axis not in axes)
        body = self.region([start.type for start in starts] * 2, join, closed=True)
        types = [Tensor(value.dtype, shape) for value in values]
        operands = [*values, *starts]
        fields = {"axes": axes, "running": running, "unordered": running, "contracts": contracts}
        return self.emit(array.FoldOp, operands, types, (body,), **fields)

    def _contraction(self, op: array.ContractOp, operands: list[Value]) -> Value:
        def factor(k: int) -> Value:
            narrow = self._narrow(operands[k])
            source = operands[k] if narrow is None else narrow
            return self.view(source, op.spread(k), op.term_shape).astype(op.type.dtype)

        x, y = factor(0), factor(1)
        # A factor of 1 is folded away, and would leave the user's own product to be contracted.
        contracts = dtypes.is_inexact(x.dtype) and 1 not in (x.constant, y.constant)

        def join(a: Value, b: Value) -> list[Value]:
            return [self.apply(op.kind, a, b)]

        return self._fold([x * y], [0], join, op.summed, contracts=contracts)[0]

    def _narrow(self, value: Value) -> Value | None:
        """What `value` is a widening of, in 16 bits: matrix units take that, and it is smaller."""
        op = value.ssa.owner
        if not isinstance(op, array.CastOp | array.AliasOp):
            return None
        source = Value(self, op.source)
        if isinstance(op, array.CastOp):
            return source if dtypes.is_half(source.dtype) and value.dtype == F32 else None
        if (narrow := self._narrow(source)) is None:
            return None
        return self.one(type(op), [narrow], Tensor(narrow.dtype, value.shape), **op.settings)

    def _combine(
        self, kind: str, value: Value, axes: tuple[int, ...], start: Number, running: bool = False
    ) -> Value:
        return self._fold([value], [start], lambda a, b: [self.apply(kind, a, b)], axes, running)[0]

    def _position(self, largest: bool, value: Value, axis: int) -> Value:
        dtype = I32 if self.sizes.fits_int32(value.shape[axis]) else I64
        positions = self.index(extents.symbol(f"d{axis}"), dtype, value.shape)
        starts = [extreme_of(value.dtype, highest=not largest), extreme_of(dtype, highest=True)]
        return self._fold([value, positions], starts, _join_positions(largest), (axis,))[1]

    def _deviation(self, value: Value, axes: tuple[int, ...]) -> Value:
        if not self.sizes.is_empty(value.shape):
            # Measured from the first element, a running mean keeps its digits however large it is.
            value = value - self._first(value, axes)
        if self._is_read_twice(value.shape, axes):
            return self._two_passes(value, axes)
        moments = [value.like(1), value, value.like(-0.0)]
        _, mean, total = self._fold(moments, [0] * 3, _join_moments, axes)
        return total + (mean - mean)  # NaN if an element is infinite, wherever it stands

    def _is_read_twice(self, shape: Shape, axes: tuple[int, ...]) -> bool:
        """A short run stays in a cache. Joining its moments would cost more than reading it."""
        count, sizes = extents.product(shape[axis] for axis in axes), self.sizes
        if sizes.moves(count) or not sizes.is_large(extents.product(shape)):
            return False
        last = axes == tuple(range(len(shape) - len(axes), len(shape)))
        return sizes.at_most(count, _CACHED_ROW if last else _CACHED_COLUMN)

    def _two_passes(self, value: Value, axes: tuple[int, ...]) -> Value:
        kept = tuple(1 if axis in axes else n for axis, n in enumerate(value.shape))
        total = self.reshape(self._combine("add", value, axes, 0), kept)
        count = self.index(extents.product(value.shape[axis] for axis in axes), I32, kept)
        distance = value - self.broadcast(total / count.astype(value.dtype), value.shape)
        return self._combine("add", distance * distance, axes, 0)

    def _first(self, value: Value, axes: tuple[int, ...]) -> Value:
        """The first element along `axes`, in the place of each."""
        shape, position = value.shape, extents.axis_symbols(len(value.shape))
        first = [0 if axis in axes else index for axis, index in enumerate(position)]
        if self.sizes.moves(*(shape[axis] for axis in axes)):  # at some steps there may be none
            head = tuple(extents.minimum(n, 1) if k in axes else n for k, n in enumerate(shape))
            room = tuple(1 if axis in axes else n for axis, n in enumerate(shape))
            zeros = self.constant(0, value.dtype, room)
            value = self.update(zeros, self.view(value, position, head), position)
        return self.view(value, first, shape)

    def _scan(self, kind: str, value: Value, axis: int) -> Value:
        start = array.neutral_of(kind, value.dtype)
        return self._combine(kind, value, (axis,), start, running=True)


@dataclass(frozen=True)
class ExpandReductions(FunctionPass):
    """Turns `array.reduce`, `array.contract` and `array.scan` into `array.fold`s of wide floats.

    Before: `array.reduce add %x axes [0] : f16`
    After:  a cast to f32, an `array.fold` whose region adds, and one cast back
    """

    name = "expand-reductions"

    def has_work(self, function: FuncOp) -> bool:
        return needs.FOLDS.offender(function) is not None

    def run(self, function: FuncOp) -> None:
        expander = _Expander(function)
        expander.run()
        set_sizes(function, expander.sizes)
