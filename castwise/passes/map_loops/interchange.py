"""Finds the axes along which a loop never mixes elements, so that each point can loop alone."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import Op
from castwise.ir.types import type_of
from castwise.passes.map_loops.dependence import (
    Analysis,
    Touch,
    names_defined,
    touches,
    written,
)
from castwise.passes.map_loops.policy import Policy

_POINT = "point'"


class Axis(NamedTuple):
    extent: Index
    variables: dict[Op, str | int]
    """For each launch its variable, and for each `kernel.move` the axis of its buffers."""


class Interchange(NamedTuple):
    axes: list[Axis]
    repeated: list[SSAValue]
    """The few scalars that the loop writes beside its arrays. Each point computes them too."""


def _candidates(op: Op) -> list[tuple[str | int, Index]]:
    if isinstance(op, kernel.LaunchOp):
        return list(op.over.data)
    return list(enumerate(type_of(op.operands[0]).shape))


def _touches_along(op: Op, variable: str | int, inner: dict[str, Index]) -> list[Touch]:
    around = tuple(inner.items())
    if isinstance(variable, str):
        return [t.renamed({variable: extents.symbol(_POINT)}) for t in touches([op], around)]
    shape = type_of(op.operands[0]).shape
    names = [_POINT if axis == variable else f"axis{axis}'" for axis in range(len(shape))]
    others = tuple(bound for bound in zip(names, shape) if bound[0] != _POINT)
    position = tuple(map(extents.symbol, names))
    return [Touch(buffer, True, position, others) for buffer in op.operands]


def find_interchange(loop: kernel.StepsOp, policy: Policy) -> Interchange | None:
    ops, sizes = list(host_ops(loop.block())), policy.sizes
    writers = [op for op in ops if isinstance(op, kernel.LaunchOp | kernel.MoveOp)]
    scalar = [
        op for op in writers if all(policy.private_shape(b) is not None for b in written([op]))
    ]
    wide = [op for op in writers if op not in scalar]
    arrays, repeated = written(wide), written(scalar)
    tests = [op for op in (loop, *ops) if isinstance(op, Control) and op not in writers]
    read = [*(touch.buffer for touch in touches(scalar)), *(b for op in tests for b in op.operands)]
    if not wide or not arrays.keys().isdisjoint(read) or not policy.is_scalar(scalar):
        return None

    inside = names_defined(loop)
    inner = {name: limit for name, limit in sizes.moving.items() if name in inside}
    analysis, axes = Analysis(loop, sizes), list[Axis]()
    for first, extent in _candidates(wide[0]):
        if not inside.isdisjoint(extents.names(extent)):
            continue
        found: list[Touch] = []
        chosen: dict[Op, str | int] = {}
        for op in wide:
            taken = [axis.variables[op] for axis in axes]
            fitting = [v for v, n in _candidates(op) if n == extent and v not in taken]
            for variable in [first] if op is wide[0] else fitting:
                more = [t for t in _touches_along(op, variable, inner) if t.buffer in arrays]
                if analysis.points_are_apart(found + more, (_POINT, extent)):
                    found, chosen[op] = found + more, variable
                    break
            else:
                break
        else:
            axes.append(Axis(extent, chosen))
    return Interchange(axes, list(repeated)) if axes else None
