"""The fuel that a kernel's loops use up: about one unit for each op that a work-item runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from castwise.dialects import kernel
from castwise.ir import extents, ranges
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.sizes import Sizes
from castwise.passes.map_loops.amounts import amount, is_open
from castwise.passes.map_loops.copying import HostCopier, body_of
from castwise.passes.map_loops.dependence import names_defined
from castwise.passes.map_loops.outline import Outline
from castwise.rewriting.builder import Value

_BATCH_FUEL = 2**13
_MODERATE = np.float64(50)
_GUESS = 2**16
"""For an extent without a bound."""


def _is_bounded(index: Index) -> bool:
    """Whether it is moderate at moderate sizes, which `ranges.UNBOUNDED` would not let it be."""
    with np.errstate(all="ignore"):  # a divisor may be 0 at these sizes
        found = extents.evaluate_on_arrays(index, dict.fromkeys(extents.names(index), _MODERATE))
    return bool(abs(found) < ranges.UNBOUNDED // 2**20)


def _counted(index: Index) -> Index:
    return index if extents.is_nonnegative(index) else extents.maximum(0, index)


def _unpaid(ops: Sequence[Op], outline: Outline) -> Iterator[Op]:
    """The ops that lie in no inner loop which pays for itself."""
    for op in ops:
        if op not in outline.holds:
            yield op
        elif op not in outline.stops:
            for region in range(len(op.regions)):
                yield from _unpaid(body_of(op, region), outline)


def of_step(loop: kernel.StepsOp, out: HostCopier, outline: Outline, team: int) -> Value:
    """At the end of a step, where only the names of the loop's own block are known."""
    body = body_of(loop)
    hidden = {name for op in body if op.regions for name in names_defined(op)}
    inner = {name: limit for name, limit in out.sizes.moving.items() if name in hidden}

    def bound(extent: Index) -> Index:
        most = ranges.greatest(extent, inner)
        return _counted(most) if most is not None and _is_bounded(most) else _GUESS

    ops = list(_unpaid(body, outline))
    total = out.index(out.renamed(amount(ops, bound, 1) + 1), I64)
    if team == 1 or out.target.max_iterations:  # one member may have all the work
        return total
    scalar = amount(ops, lambda extent: 1, 1)
    return (total >> team.bit_length() - 1) + out.index(scalar, I64)


def batch(loop: kernel.StepsOp, outline: Outline) -> int:
    """How many steps run between two looks at the fuel. Drivers optimize a plain loop best."""
    if loop.flag or len(outline.holds[loop]) > 1:
        return 1
    cost = amount(body_of(loop), lambda extent: extent, 1) + 1
    return max(1, _BATCH_FUEL // cost) if isinstance(cost, int) and cost > 0 else 1


def enough(ops: Sequence[Op], sizes: Sizes, team: int) -> Index:
    """Fuel that is sure to do for all of `ops`, or -1."""
    bounded = not any(map(is_open, ops))

    def bound(extent: Index) -> Index:
        nonlocal bounded
        bounded &= _is_bounded(most := sizes.most(extent))
        return _counted(most) if team == 1 else extents.maximum(1, most)

    total = amount(ops, bound, 1) * (1 if team == 1 else 2)
    return total if bounded else -1
