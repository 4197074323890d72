"""Runs a program in stages: one for each reduction or scatter across pieces, then its results.

Where the pieces lie, and how they are run, is up to a `Stager`. Streaming and Dask each have one.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import array, function
from castwise.ir import dtypes
from castwise.ir.op import Op, ops_of
from castwise.passes import pipeline
from castwise.passes.expand_reductions import ExpandReductions
from castwise.rewriting.builder import Value
from castwise.rewriting.rewriter import Rewriter


class Stager(Protocol):
    def is_split(self, op: array.FoldOp) -> bool:
        """Whether the elements that `op` reduces lie in several pieces."""

    def reduce(self, op: array.FoldOp) -> None:
        """Reduces each piece and joins the states. Later stages take the results as inputs."""

    def has_split_items(self, op: array.ScatterOp) -> bool:
        """Whether to cut its items along its axis, and not its result."""

    def scatter(self, op: array.ScatterOp) -> None:
        """Scatters one piece of the items after the other. Later stages take the result."""

    def follow(self, op: Op) -> None:
        """Notes how the results of `op` are split. Each stage that needs them computes them."""

    def layout(self, value: SSAValue) -> Hashable:
        """Values of equal layouts are computed in one stage."""

    def compute(self, values: Sequence[SSAValue]) -> Sequence[Any]: ...


class _WideScatters(Rewriter):
    """So that what goes from one piece to the next is not rounded to a narrow float."""

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(op, array.ScatterOp) or op.kind.data == array.REPLACE:
            return super().rewrite(op, operands)
        base, values = (each.astype(dtypes.wide(each.dtype)) for each in operands[:2])
        wide = self.one(type(op), [base, values, operands[2]], base.type, **op.settings)
        return [wide.astype(op.type.dtype)]


def prepare(module: ModuleOp) -> FuncOp:
    """The module's function, with only such ops as can be cut: explicit casts, and folds."""
    pipeline.lower(module, "array")
    pipeline.run(module, [ExpandReductions()])
    func = function.first_function(module)
    _WideScatters(func).run()
    return func


def run(func: FuncOp, stager: Stager, wanted: Sequence[SSAValue]) -> list[Any]:
    """What the stager makes of each of the `wanted` values."""
    for op in ops_of(func.body.block):
        if isinstance(op, array.FoldOp) and not op.running.data and stager.is_split(op):
            stager.reduce(op)
        elif isinstance(op, array.ScatterOp) and stager.has_split_items(op):
            stager.scatter(op)
        else:
            stager.follow(op)
    groups: dict[Hashable, list[int]] = {}
    for position, value in enumerate(wanted):
        groups.setdefault(stager.layout(value), []).append(position)
    results: dict[int, Any] = {}
    for positions in groups.values():
        results.update(zip(positions, stager.compute([wanted[k] for k in positions])))
    return [results[position] for position in range(len(wanted))]
