"""How much work the host's ops hold, as expressions of the sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from castwise.dialects import kernel
from castwise.ir import extents, ranges
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index
from castwise.ir.op import Op, ops_of
from castwise.ir.types import type_of

_IN_A_KERNEL = (kernel.LaunchOp, kernel.LoopOp, kernel.ForOp)
_COUNTING = (*_IN_A_KERNEL, kernel.StepsOp)
_TYPICAL_STEPS = 64
"""Of a loop without a count."""


def amount(
    ops: Iterable[Op], bound: Callable[[Index], Index], weight: int = 0, inside: Bounds = ()
) -> Index:
    """The iterations of all the loops, if `bound` gives each extent. Each op adds `weight`.

    The variables of a kernel, of which `inside` are in scope, count as the most that they can be.
    """

    def outside(extent: Index) -> Index:
        most = ranges.greatest(extent, dict(inside))
        return ranges.UNBOUNDED if most is None else most

    total: Index = 0
    for op in ops:
        inside += op.over.data if isinstance(op, kernel.LetOp) else ()
        own = op.over.data if isinstance(op, _IN_A_KERNEL) else ()
        bodies = (ops_of(region.block) for region in op.regions)
        inner: Index = sum(amount(body, bound, weight, inside + own) for body in bodies)
        if isinstance(op, _COUNTING):
            counts = [bound(outside(n)) for _, n in op.over.data]
            typical = isinstance(op, kernel.StepsOp) and not counts
            inner = extents.product(counts or [_TYPICAL_STEPS] * typical) * (inner + 1)
        elif isinstance(op, kernel.MoveOp):
            inner = extents.product(map(bound, type_of(op.source).shape)) * (weight + 1)
        total += inner + weight
    return total


def parallel_parts(ops: Iterable[Op]) -> Iterator[Op]:
    """The outermost ops whose work can be shared out."""
    for op in ops:
        is_loop = isinstance(op, kernel.StepsOp) and op.independent.data
        if is_loop or isinstance(op, kernel.LaunchOp | kernel.MoveOp):
            yield op
        else:
            for region in op.regions:
                yield from parallel_parts(ops_of(region.block))


def is_open(op: Op) -> bool:
    """Whether it holds a loop whose number of steps has no bound."""
    return any(isinstance(each, kernel.StepsOp) and not each.over.data for each in op.walk())
