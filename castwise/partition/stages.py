"""Runs a program in stages: one for each op that looks across pieces, and then its results.

Where the pieces lie, and how they are run, is up to a `Stager`. Streaming and Dask each have one.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import array, function
from castwise.dialects.array.shortcuts import COLUMNS, PANELS
from castwise.ir import dtypes, extents
from castwise.ir.op import Op, ops_of
from castwise.passes import pipeline
from castwise.passes.expand_reductions import ExpandReductions
from castwise.rewriting.builder import Value
from castwise.rewriting.rewriter import Rewriter


class Stager(Protocol):
    def is_split(self, op: array.FoldOp) -> bool:
        """Whether the elements that `op` reduces or scans lie in several pieces."""

    def reduce(self, op: array.FoldOp) -> None:
        """Reduces each piece and joins the states. Later stages take the results as inputs."""

    def scan(self, op: array.FoldOp) -> None:
        """Scans each piece from the state before it. Later stages take the results."""

    def loop(self, op: array.LoopOp | array.BranchOp) -> None:
        """Runs an op that was not unrolled, on windows. Later stages take the results."""

    def has_split_items(self, op: array.ScatterOp) -> bool:
        """Whether to cut its items along its axis, and not its result."""

    def scatter(self, op: array.ScatterOp) -> None:
        """Scatters one piece of the items after the other. Later stages take the result."""

    def follow(self, op: Op) -> None:
        """Notes how the results of `op` are split. Each stage that needs them computes them."""

    def layout(self, value: SSAValue) -> Hashable:
        """Values of equal layouts are computed in one stage."""

    def compute(self, values: Sequence[SSAValue]) -> Sequence[Any]: ...


class _ForPieces(Rewriter):
    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if isinstance(op, array.ShortcutOp) and op.kind.data in (*PANELS, *COLUMNS):
            return operands[:1]  # the other way needs the whole panel
        if not isinstance(op, array.ScatterOp):
            return super().rewrite(op, operands)
        # What goes from one piece to the next must not be rounded to a narrow float.
        dtype = op.type.dtype if op.kind.data == array.REPLACE else dtypes.wide(op.type.dtype)
        base, values = (each.astype(dtype) for each in operands[:2])
        # Only a permutation is worth keeping whole. Each piece can look through a few items.
        sizes, axis = function.stated_sizes(self.function).values, op.axis.data
        spare = extents.substitute(base.shape[axis] - 2 * values.shape[axis], sizes)
        fields = op.settings | ({"unique": False} if isinstance(spare, int) and spare >= 0 else {})
        wide = self.one(type(op), [base, values, operands[2]], base.type, **fields)
        return [wide.astype(op.type.dtype)]


def prepare(module: ModuleOp) -> FuncOp:
    """The module's function, with only such ops as can be cut: explicit casts, and folds."""
    pipeline.lower(module, "array")
    pipeline.run(module, [ExpandReductions()])
    func = function.first_function(module)
    _ForPieces(func).run()
    return func


def counter_of(op: array.IndexOp) -> Any:
    """What an unrolled loop's counter is at this step, if `op` gives that, and else None.

    As an input, it lets the steps share their programs.
    """
    is_number = isinstance(op.value.data, int) and not op.type.shape
    return np.array(op.value.data, op.type.dtype) if is_number else None


def run(func: FuncOp, stager: Stager, wanted: Sequence[SSAValue]) -> list[Any]:
    """What the stager makes of each of the `wanted` values."""
    for op in ops_of(func.body.block):
        if isinstance(op, array.FoldOp) and stager.is_split(op):
            (stager.scan if op.running.data else stager.reduce)(op)
        elif isinstance(op, array.LoopOp | array.BranchOp):
            stager.loop(op)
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
