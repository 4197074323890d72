"""`expand-scatters`: states each scatter in puts whose result is the same in any order of work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp

from castwise.dialects import array, function
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import I64
from castwise.ir.index_maps import replaced
from castwise.ir.op import Op
from castwise.passes.expand_scatters import atomics, parts, runs
from castwise.passes.expand_scatters.scatter import Scatter
from castwise.rewriting import needs
from castwise.rewriting.builder import Value
from castwise.rewriting.function_pass import TargetedPass
from castwise.rewriting.rewriter import Rewriter

_FEW_ITEMS = 32
_SHORT_LINE, _MANY_LINES = 1024, 2**14
"""So many lines keep a GPU busy, although a work-item takes all of one."""
_SPARSE, _SMALL_ON_CPU, _SMALL_ON_GPU = 16, 2**10, 2**18
"""A larger base with so many places for each item must not cost a pass."""


def _repeats(values: Value, axis: int) -> bool:
    """Whether they are the same all along the axis."""
    value, position = values.ssa, extents.axis_symbols(len(values.shape))
    while isinstance(op := value.owner, array.AliasOp):
        value, position = op.source, op.source_of(position).position
    return array.constant_of(value) is not None or f"d{axis}" not in extents.names(*position)


class _Expander(Rewriter):
    def __init__(self, func: FuncOp) -> None:
        super().__init__(func)
        self.sizes, self.target = function.sizes_of(func), function.target_of(func)
        self.has_double = self.target.double and function.float64_form(func) == "native"

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.ScatterOp):
            return super().rewrite(op, operands)
        (base, values, indices), kind, axis = operands, op.kind.data, op.axis.data
        if self.sizes.is_empty(base.shape) or self.sizes.is_empty(values.shape):
            return [base]
        if op.first.data != 0:
            indices = indices.astype(I64) - self.index(op.first.data, I64, indices.shape)
        scatter = Scatter(self, self.sizes, kind, base, values, indices, axis)
        alike = kind == array.REPLACE and _repeats(values, axis)
        if op.unique.data or alike or scatter.count == 1:
            return [scatter.at_once()]
        return [self._on_cpu(scatter) if self.target.cpu else self._on_gpu(scatter)]

    def _is_sparse(self, scatter: Scatter) -> bool:
        sizes, elements = self.sizes, extents.product(scatter.base.shape)
        small = _SMALL_ON_CPU if self.target.cpu else _SMALL_ON_GPU
        if scatter.base.constant is not None or not sizes.exceeds(elements, small):
            return False
        return sizes.exceeds(scatter.length - _SPARSE * scatter.count, 0)

    def _widens(self, scatter: Scatter) -> bool:
        dtype = scatter.base.dtype
        return scatter.kind != array.REPLACE and dtypes.wide(dtype) != dtype

    def _on_cpu(self, scatter: Scatter) -> Value:
        if not self._is_sparse(scatter):
            return parts.expand(scatter)
        return runs.expand(scatter) if self._widens(scatter) else scatter.in_order()

    def _on_gpu(self, scatter: Scatter) -> Value:
        sizes, sparse = self.sizes, self._is_sparse(scatter)
        lines = extents.product(replaced(scatter.values.shape, scatter.axis))
        short = sizes.at_most(scatter.count, _FEW_ITEMS) or (
            sizes.exceeds(lines, _MANY_LINES) and sizes.at_most(scatter.count, _SHORT_LINE)
        )
        if short and not (sparse and self._widens(scatter)):
            return scatter.in_order()
        found = None if sparse else atomics.counts(scatter)
        if found is None:
            found = atomics.in_place(scatter)
        if found is None and not sparse:
            found = atomics.by_totals(scatter, self.has_double)
        return runs.expand(scatter) if found is None else found


@dataclass(frozen=True)
class ExpandScatters(TargetedPass):
    """Turns each `array.scatter` into `array.put`s, which the legalization passes can rewrite.

    Before: `array.scatter add %base, %values, %indices axis 0 : f32[m]`
    CPU:    a put in order, for each of a fixed number of parts
    GPU:    an atomic put for each place's largest exponent, and one that adds in fixed point
    """

    name = "expand-scatters"

    def has_work(self, func: FuncOp) -> bool:
        return needs.PUTS.offender(func) is not None

    def run(self, func: FuncOp) -> None:
        expander = _Expander(func)
        expander.run()
        function.set_sizes(func, expander.sizes)
